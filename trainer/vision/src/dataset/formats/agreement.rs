//! Whether two label files say the same of an image, as far as a conversion can keep it.

use crate::dataset::{Annotation, Dataset, Record};
use crate::{Category, Size};

/// Converters round to whole pixels, and count them from 0 or from 1.
const TOLERANCE: f64 = 2.0;

/// A box by its class name and its edges.
type NamedBox<'a> = (&'a str, [f64; 4]);

/// What one label file says of an image.
pub struct ImageLabels<'a> {
    size: Option<Size>,
    /// Each box, and whether a conversion may drop it.
    boxes: Vec<(NamedBox<'a>, bool)>,
}

impl<'a> ImageLabels<'a> {
    pub fn new(
        size: Option<Size>,
        objects: impl Iterator<Item = (&'a str, &'a Annotation)>,
    ) -> Self {
        let boxes = objects.map(|(name, object)| {
            let [x, y, width, height] = object.bbox;
            let is_optional = object.crowd || object.difficult || width.min(height) <= 1.0;
            ((name, [x, y, x + width, y + height]), is_optional)
        });
        Self { size, boxes: boxes.collect() }
    }

    pub fn of(dataset: &'a Dataset, record: &'a Record) -> Self {
        let name = |class: usize| dataset.categories()[class].name.as_str();
        Self::new(record.size, record.annotations.iter().map(|object| (name(object.class), object)))
    }

    pub fn agrees_with(&self, other: &Self) -> bool {
        // In the smaller picture, where one was labelled before it was resized.
        let frame = self.size.into_iter().chain(other.size).min_by_key(|size| size.area());
        let (own, others) = (self.within(frame), other.within(frame));
        covers(&own, &others) && covers(&others, &own)
    }

    /// The boxes scaled and cut to `frame`, from left to right.
    fn within(&self, frame: Option<Size>) -> Vec<(NamedBox<'a>, bool)> {
        let mut boxes = self.boxes.clone();
        if let Some(frame) = frame {
            let sides = |size: Size| [size.width, size.height].map(f64::from);
            let (from, to) = (sides(self.size.unwrap_or(frame)), sides(frame));
            for ((_, edges), _) in &mut boxes {
                for (edge, axis) in edges.iter_mut().zip([0, 1, 0, 1]) {
                    *edge = (*edge * to[axis] / from[axis]).clamp(0.0, to[axis]);
                }
            }
        }
        boxes.sort_by(|((_, a), _), ((_, b), _)| a[0].total_cmp(&b[0]));
        boxes
    }
}

/// Whether each of the `wanted` boxes that a conversion must keep is among `boxes`.
fn covers(boxes: &[(NamedBox, bool)], wanted: &[(NamedBox, bool)]) -> bool {
    wanted.iter().filter(|(_, is_optional)| !is_optional).all(|&((name, edges), _)| {
        let first = boxes.partition_point(|((_, own), _)| own[0] < edges[0] - TOLERANCE);
        let mut near =
            boxes[first..].iter().take_while(|((_, own), _)| own[0] <= edges[0] + TOLERANCE);
        near.any(|&((own_name, own), _)| {
            own.iter().zip(edges).all(|(a, b)| (a - b).abs() <= TOLERANCE)
                && is_same_class(name, own_name)
        })
    })
}

/// A class that only has a number may be any class that has a name.
fn is_same_class(one: &str, other: &str) -> bool {
    let is_number = |name: &str| name.parse::<u32>().is_ok();
    one == other || Category::key(one) == Category::key(other) || is_number(one) != is_number(other)
}
