//! A batch's boxes as tensors.

use railkit_nn::Tensor;
use railkit_vision::{Batch, Object};

use crate::{Error, Result};

/// Each size of the tensors needs a plan of its own, so there are few sizes.
const LEAST_ROWS: usize = 8;

/// Each image's objects, padded to one number of rows. Crowds and boxes without an area are left out.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct BoxTargets {
    /// `[images, rows, 4]`: left, top, right and bottom in the input's pixels. Padding is a box of one pixel.
    pub corners: Tensor,
    /// `[images, rows]`: the class indices.
    pub labels: Tensor,
    /// `[images, rows]`: 1 for an object, less after mixup, and 0 for padding.
    pub weights: Tensor,
}

impl BoxTargets {
    /// The labels of `batch`, for a model of so many `classes`, in the trace of `beside`.
    pub fn new(beside: &Tensor, batch: &Batch, classes: usize) -> Result<Self> {
        let images = objects(batch, classes)?;
        let rows = images.iter().map(Vec::len).fold(LEAST_ROWS, usize::max).next_power_of_two();
        let padded = || images.iter().flat_map(|objects| (0..rows).map(|row| objects.get(row)));
        let corners = padded().flat_map(|object| {
            object.map_or([0.0, 0.0, 1.0, 1.0], |Object { bbox, .. }| {
                [bbox.x0, bbox.y0, bbox.x1, bbox.y1]
            })
        });
        let weights = padded().map(|it| it.map_or(0.0, |it| it.weight));
        let shape = [images.len(), rows];
        Ok(Self {
            corners: beside.constant(&[images.len(), rows, 4], Vec::from_iter(corners)),
            labels: beside.indices(&shape, padded().map(|it| it.map_or(0, |it| it.class))),
            weights: beside.constant(&shape, Vec::from_iter(weights)),
        })
    }

    /// What a box loss is divided by: the objects of an average rank, with at least one in all.
    pub fn count(&self) -> Tensor {
        average_count(&self.weights.sum_all())
    }
}

/// The mean of this rank's `count` and the other ranks'.
pub(crate) fn average_count(count: &Tensor) -> Tensor {
    // The least of one holds for all ranks together, so that several ranks follow one.
    count.sum_over_ranks().maximum(1.0) / count.ranks() as f32
}

/// Each image's objects that a loss learns from, in the order of their rows.
pub(crate) fn objects(batch: &Batch, classes: usize) -> Result<Vec<Vec<&Object>>> {
    require_boxes("a detector's criterion", batch)?;
    let counts =
        |object: &&Object| !object.crowd && object.weight > 0.0 && object.bbox.area() > 0.0;
    let images = batch.targets.iter().map(|it| Vec::from_iter(it.objects.iter().filter(counts)));
    let images = Vec::from_iter(images);
    match images.iter().flatten().find(|object| object.class >= classes) {
        Some(Object { class, .. }) => {
            Err(Error::Mismatch(format!("a box has class {class}, but `num_classes` is {classes}")))
        }
        None => Ok(images),
    }
}

pub(crate) fn require_boxes(part: &str, batch: &Batch) -> Result<()> {
    if batch.targets.iter().any(|target| target.objects.is_empty() && !target.classes.is_empty()) {
        return Err(Error::Mismatch(format!("{part} needs boxes, but the images have classes")));
    }
    Ok(())
}
