//! One image on its way through the transforms, and the moves that keep its labels on it.

mod batch;
mod format;
mod normalization;
mod target;

use std::collections::BTreeMap;

use railkit_sampler::Value;

pub(crate) use self::batch::padded;
pub use self::batch::{Batch, Pixels};
pub use self::format::Format;
pub use self::normalization::Normalization;
pub use self::target::{ImageInfo, Target};
use crate::image::colours;
use crate::{BBox, Image, Interpolation, Mapping, Result, Size};

/// An image with its labels. Change its geometry through the methods, which move all three together.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Sample {
    /// The pixels, before normalisation.
    pub image: Image,
    /// Its identity, and the way from its original pixels.
    pub info: ImageInfo,
    /// Its labels.
    pub target: Target,
    /// What will be done to the pixels' values at the very end.
    pub normalization: Normalization,
    /// The form in which its arrays are wanted.
    pub format: Format,
    /// The least size to which it will be padded with normalised zeros.
    pub(crate) padding: Size,
    /// Further fields by name, such as a loss's targets. Geometry does not move them.
    pub extras: BTreeMap<String, Value>,
    /// Copies at other scales, under their fields' names. They take this sample's normalisation.
    pub(crate) views: Vec<(String, Self)>,
}

impl Sample {
    /// An untouched sample.
    pub fn new(image: Image, id: i64, index: usize, target: Target) -> Self {
        let info = ImageInfo::new(id, index, image.size());
        let (normalization, format) = (Normalization::IDENTITY, Format::default());
        Self {
            image,
            info,
            target,
            normalization,
            format,
            padding: Size::default(),
            extras: BTreeMap::new(),
            views: Vec::new(),
        }
    }

    /// The image's present size.
    pub fn size(&self) -> Size {
        self.image.size()
    }

    pub(crate) fn padded_size(&self) -> Size {
        Size::enclosing([self.size(), self.padding])
    }

    /// Stretches it to `size`.
    pub fn resize(&mut self, size: Size, interpolation: Interpolation) -> Result<()> {
        let mapping = Mapping::stretching(self.size(), size);
        self.image = self.image.resized(size, interpolation)?;
        self.move_labels(mapping);
        self.keep_visible(size.into(), 0.0);
        Ok(())
    }

    /// Swaps left and right.
    pub fn flip_horizontally(&mut self) {
        self.image = self.image.mirrored();
        self.move_labels(Mapping { scale: [-1.0, 1.0], offset: [self.size().width as f32, 0.0] });
    }

    /// Swaps top and bottom.
    pub fn flip_vertically(&mut self) {
        self.image = self.image.upside_down();
        self.move_labels(Mapping { scale: [1.0, -1.0], offset: [0.0, self.size().height as f32] });
    }

    /// Swaps rows and columns. From then on, the original counts as transposed too.
    pub(crate) fn transpose(&mut self) {
        self.image = self.image.transposed();
        let ImageInfo { original_size, mapping, .. } = &mut self.info;
        *original_size = original_size.transposed();
        mapping.scale.reverse();
        mapping.offset.reverse();
        for object in &mut self.target.objects {
            let BBox { x0, y0, x1, y1 } = object.bbox;
            object.bbox = BBox::new(y0, x0, y1, x1);
            object.polygons.iter_mut().flatten().for_each(|corner| corner.reverse());
        }
    }

    /// Takes on an image that is made of several. All of it counts as the [picture](Self::picture).
    pub(crate) fn replace(&mut self, image: Image, target: Target) {
        self.info.mapping = Mapping::stretching(self.info.original_size, image.size());
        (self.image, self.target) = (image, target);
    }

    /// The part of the image that shows the original, and no border.
    pub(crate) fn picture(&self) -> BBox {
        self.info.mapping.bbox(self.info.original_size.into()).clamp_to(self.size().into())
    }

    /// Crops and pads at once: shows `size` pixels from `[x, y]` on, with `fill` beyond the image.
    ///
    /// Objects are cut to the window, and go if less than the share `min_visible` of them remains.
    pub fn window(
        &mut self,
        [x, y]: [i64; 2],
        size: Size,
        fill: [u8; 3],
        min_visible: f32,
    ) -> Result<()> {
        if [x, y] != [0, 0] || size != self.size() {
            self.image = self.image.window([x, y], size, fill)?;
            self.move_labels(Mapping::shifting([-(x as f32), -(y as f32)]));
            self.keep_visible(size.into(), min_visible);
        }
        Ok(())
    }

    pub(crate) fn move_labels(&mut self, mapping: Mapping) {
        self.info.mapping = self.info.mapping.then(mapping);
        for object in &mut self.target.objects {
            object.bbox = mapping.bbox(object.bbox);
            object
                .polygons
                .iter_mut()
                .flatten()
                .for_each(|corner| *corner = mapping.point(*corner));
        }
    }

    pub(crate) fn keep_visible(&mut self, frame: BBox, min_visible: f32) {
        self.target.objects.retain_mut(|object| {
            let whole = object.bbox.area();
            object.bbox = object.bbox.clamp_to(frame);
            object.polygons.retain_mut(|polygon| {
                clip_polygon(polygon, frame);
                polygon.len() >= 3
            });
            object.bbox.area() > 0.0 && object.bbox.area() >= min_visible * whole
        });
    }

    /// Channel `c` becomes what `order[c]` was, in the pixels and in their normalisation.
    pub(crate) fn reorder_channels(&mut self, order: [usize; 3]) {
        colours::reorder_channels(&mut self.image, order);
        self.views.iter_mut().for_each(|(_, view)| view.reorder_channels(order));
        let Normalization { scale, shift } = self.normalization;
        self.normalization =
            Normalization { scale: order.map(|c| scale[c]), shift: order.map(|c| shift[c]) };
    }
}

/// Sutherland and Hodgman's clipping, one edge of the frame at a time.
fn clip_polygon(polygon: &mut Vec<[f32; 2]>, frame: BBox) {
    let edges = [(0, frame.x0, 1.0), (1, frame.y0, 1.0), (0, frame.x1, -1.0), (1, frame.y1, -1.0)];
    for (axis, edge, inwards) in edges {
        let depth = |corner: [f32; 2]| (corner[axis] - edge) * inwards;
        let corners = std::mem::take(polygon);
        for (&from, &to) in corners.iter().zip(corners.iter().cycle().skip(1)) {
            if depth(from) >= 0.0 {
                polygon.push(from);
            }
            if depth(from) * depth(to) < 0.0 {
                let along = depth(from) / (depth(from) - depth(to));
                polygon.push([0, 1].map(|i| from[i] + along * (to[i] - from[i])));
            }
        }
    }
}
