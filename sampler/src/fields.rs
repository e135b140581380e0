//! Arranges each sample as a row of chosen fields, as PaddleDetection's `inputs_def` does.

use crate::{BoxError, Collate};

/// The value of one field. Arrays are a shape and its elements, last axis fastest.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value {
    /// Pixels, boxes, scores, targets.
    F32(Vec<usize>, Vec<f32>),
    /// Classes, flags, sizes.
    I32(Vec<usize>, Vec<i32>),
    /// Identifiers.
    I64(Vec<usize>, Vec<i64>),
    /// Pixels before normalisation.
    U8(Vec<usize>, Vec<u8>),
    /// For each object its polygons, and for each polygon its `[x, y]` points.
    Polygons(Vec<Vec<Vec<[f32; 2]>>>),
    /// A file's name, a caption.
    Text(String),
}

impl Value {
    fn bytes(&self) -> usize {
        match self {
            Self::F32(_, elements) => size_of_val(&elements[..]),
            Self::I32(_, elements) => size_of_val(&elements[..]),
            Self::I64(_, elements) => size_of_val(&elements[..]),
            Self::U8(_, elements) => elements.len(),
            Self::Polygons(objects) => {
                objects.iter().flatten().map(|points| size_of_val(&points[..])).sum()
            }
            Self::Text(text) => text.len(),
        }
    }
}

/// One object's segmentation.
#[derive(Clone, Debug, PartialEq)]
pub enum Outline {
    /// Polygons as COCO writes them: `x0, y0, x1, y1, ...`.
    Polygons(Vec<Vec<f32>>),
    /// A crowd, which has none.
    Crowd,
}

/// A sample whose parts have names.
pub trait Record {
    /// The part called `name`, if the sample has one.
    fn field(&self, name: &str) -> Option<Value>;

    /// The image's height and width before resizing, for `im_shape` and `im_size`.
    fn size(&self) -> Option<[u32; 2]> {
        None
    }

    /// One for each object, for `gt_mask`.
    fn outlines(&self) -> Option<Vec<Outline>> {
        None
    }
}

/// A [`Collate`] that gives, for each sample, the values of the chosen fields in their order.
///
/// | field | value |
/// |---|---|
/// | `im_shape` | `[height, width, 1]` as `f32` |
/// | `im_size` | `[height, width]` as `i32` |
/// | `is_difficult` | the record's `difficult` |
/// | `gt_mask` | [`Value::Polygons`], one entry for each object; a crowd is the point `[0, 0]` |
/// | any other | the record's field of that name |
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fields {
    names: Vec<String>,
}

impl Fields {
    /// The fields, in the order in which they are wanted.
    pub fn new(names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { names: names.into_iter().map(Into::into).collect() }
    }

    /// Appends the fields of multi-scale testing. With `use_flip`, `num_scales` counts the flipped
    /// images too. Each image comes with its `im_info_` field: `image_flip`, then
    /// `image_scale_0`, ..., then `image_flip_scale_0`, ...
    #[must_use]
    pub fn multi_scale(mut self, num_scales: u8, use_flip: bool) -> Self {
        let bases: &[&str] = if use_flip { &["image", "image_flip"] } else { &["image"] };
        let extra = (usize::from(num_scales) / bases.len()).saturating_sub(1);
        let scaled =
            bases.iter().flat_map(|base| (0..extra).map(move |i| format!("{base}_scale_{i}")));
        for image in bases[1..].iter().map(|&base| base.to_owned()).chain(scaled) {
            let info = format!("im_info_{image}");
            self.names.extend([image, info]);
        }
        self
    }

    /// The fields of a row.
    pub fn names(&self) -> &[String] {
        &self.names
    }
}

impl<S: Record> Collate<S> for Fields {
    type Output = Vec<Vec<Value>>;

    fn collate(&self, samples: Vec<S>) -> Result<Self::Output, BoxError> {
        let row = |sample: S| self.names.iter().map(|name| value(&sample, name)).collect();
        samples.into_iter().map(row).collect()
    }

    fn bytes(&self, batch: &Self::Output) -> usize {
        batch.iter().flatten().map(Value::bytes).sum()
    }
}

fn value(sample: &impl Record, name: &str) -> Result<Value, BoxError> {
    let value = match name {
        "im_shape" => {
            sample.size().map(|[h, w]| Value::F32(vec![3], vec![h as f32, w as f32, 1.0]))
        }
        "im_size" => match sample.size() {
            Some([h, w]) => Some(Value::I32(vec![2], vec![h.try_into()?, w.try_into()?])),
            None => None,
        },
        "is_difficult" => sample.field("difficult"),
        "gt_mask" => sample.outlines().map(|outlines| masks(&outlines)).transpose()?,
        _ => sample.field(name),
    };
    value.ok_or_else(|| format!("a sample has no field `{name}`").into())
}

/// An object without points keeps its empty place, so that masks and boxes stay paired.
fn masks(outlines: &[Outline]) -> Result<Value, BoxError> {
    let points = |polygon: &Vec<f32>| match polygon.as_chunks() {
        (points, []) => Ok(points.to_vec()),
        _ => Err(format!("a polygon has {} coordinates, which is odd", polygon.len())),
    };
    let mask = |outline: &Outline| match outline {
        Outline::Crowd => Ok(vec![vec![[0.0; 2]]]),
        Outline::Polygons(polygons) => {
            polygons.iter().filter(|p| !p.is_empty()).map(points).collect()
        }
    };
    Ok(Value::Polygons(outlines.iter().map(mask).collect::<Result<_, _>>()?))
}
