//! A sample's parts as arrays under PaddleDetection's names, for the sampler's `Fields`.

use railkit_sampler::{Outline, Record, Value};

use crate::sample::padded;
use crate::{Object, Sample, Size};

impl Sample {
    /// The objects that the fields hold: all, or the first `format.rows`.
    pub(crate) fn listed_objects(&self) -> &[Object] {
        let objects = &self.target.objects;
        &objects[..objects.len().min(self.format.rows.unwrap_or(usize::MAX))]
    }

    /// The normalised and padded pixels.
    fn image_field(&self) -> Value {
        let size = self.padded_size();
        let (height, width) = (size.height as usize, size.width as usize);
        let normalize = |s: &Self, values: &mut _, row: &_| s.normalization.extend(values, row);
        let values = padded(std::slice::from_ref(self), size, normalize);
        if !self.format.channels_first {
            return Value::F32(vec![height, width, 3], values);
        }
        let planes = (0..3).flat_map(|channel| values.iter().skip(channel).step_by(3).copied());
        Value::F32(vec![3, height, width], planes.collect())
    }

    /// The present height and width, and the scale from the original.
    fn info_field(&self) -> Value {
        let Size { width, height } =
            if self.format.padded_info { self.padded_size() } else { self.size() };
        Value::F32(vec![3], vec![height as f32, width as f32, self.info.mapping.scale[1].abs()])
    }

    fn view(&self, name: &str) -> Option<Self> {
        let (_, view) = self.views.iter().find(|(own, _)| own == name)?;
        Some(Self { normalization: self.normalization, format: self.format, ..view.clone() })
    }

    /// `N` values for each object, and rows of zeros up to `format.rows`.
    fn table<T: Copy + Default, const N: usize>(
        &self,
        row: impl Fn(&Object) -> [T; N],
    ) -> (Vec<usize>, Vec<T>) {
        let rows = self.format.rows.unwrap_or(self.target.objects.len());
        let mut values: Vec<T> = self.listed_objects().iter().flat_map(row).collect();
        values.resize(rows * N, T::default());
        // `PadBox` flattens the single columns, as the original does.
        (if N == 1 && self.format.rows.is_some() { vec![rows] } else { vec![rows, N] }, values)
    }
}

impl Record for Sample {
    fn field(&self, name: &str) -> Option<Value> {
        let floats = |(shape, values)| Value::F32(shape, values);
        let integers = |(shape, values)| Value::I32(shape, values);
        let first_class = i32::from(self.format.background);
        // Shares are of the image, not of its padding.
        let size = Self::size(self);
        Some(match name {
            _ if self.extras.contains_key(name) => self.extras[name].clone(),
            "image" => self.image_field(),
            "im_info" => self.info_field(),
            "im_id" => Value::I64(vec![1], vec![self.info.id]),
            "gt_bbox" => floats(self.table(|object| self.format.bbox(object.bbox, size))),
            "gt_score" => floats(self.table(|object| [object.weight])),
            "gt_class" => integers(self.table(|object| [object.class as i32 + first_class])),
            "is_crowd" => integers(self.table(|object| [object.crowd.into()])),
            "difficult" => integers(self.table(|object| [object.difficult.into()])),
            "label" => Value::I64(vec![1], vec![self.target.classes.first()?.0 as i64]),
            _ => match name.strip_prefix("im_info_") {
                Some(image) => self.view(image)?.info_field(),
                None => self.view(name)?.image_field(),
            },
        })
    }

    fn size(&self) -> Option<[u32; 2]> {
        Some([self.info.original_size.height, self.info.original_size.width])
    }

    fn outlines(&self) -> Option<Vec<Outline>> {
        let outline = |object: &Object| match object.crowd {
            true => Outline::Crowd,
            false => {
                Outline::Polygons(object.polygons.iter().map(|corners| corners.concat()).collect())
            }
        };
        Some(self.listed_objects().iter().map(outline).collect())
    }
}
