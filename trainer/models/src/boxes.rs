//! Boxes as tensors whose last axis has four numbers. All other axes broadcast, so the same
//! function compares pairs of boxes, or every box with every other.

use railkit_nn::Tensor;
use railkit_vision::Size;

/// From centre, width and height to left, top, right and bottom.
pub fn to_corners(boxes: &Tensor) -> Tensor {
    let [centre, size] = boxes.chunk(-1);
    Tensor::cat(&[&centre - &size * 0.5, &centre + &size * 0.5], -1)
}

/// From left, top, right and bottom to centre, width and height.
pub fn to_centres(corners: &Tensor) -> Tensor {
    let [near, far] = corners.chunk(-1);
    Tensor::cat(&[(&near + &far) * 0.5, far - near], -1)
}

/// The intersection over the union of boxes given by their corners. The last axis goes.
pub fn iou(a: &Tensor, b: &Tensor) -> Tensor {
    let (shared, union) = intersection_and_union(a, b);
    shared / union
}

/// The generalised IoU, which also falls as boxes that do not touch move apart.
pub fn giou(a: &Tensor, b: &Tensor) -> Tensor {
    let (shared, union) = intersection_and_union(a, b);
    let ([a_near, a_far], [b_near, b_far]) = (a.chunk(-1), b.chunk(-1));
    let hull = area(&a_near.minimum(b_near), &a_far.maximum(b_far));
    shared / &union - (&hull - &union) / &hull
}

/// The L1 distance between centres and sizes, where the `targets` are given by their corners.
pub(crate) fn l1_distance(boxes: &Tensor, targets: &Tensor) -> Tensor {
    (boxes - to_centres(targets)).abs().sum(-1)
}

/// `[4]`: the width, height, width and height, which turn a box's shares of `size` into pixels.
pub(crate) fn extents(beside: &Tensor, Size { width, height }: Size) -> Tensor {
    beside.constant(&[4], [width, height, width, height].map(|side| side as f32))
}

fn intersection_and_union(a: &Tensor, b: &Tensor) -> (Tensor, Tensor) {
    let ([a_near, a_far], [b_near, b_far]) = (a.chunk(-1), b.chunk(-1));
    let shared = area(&a_near.maximum(&b_near), &a_far.minimum(&b_far));
    let union = area(&a_near, &a_far) + area(&b_near, &b_far) - &shared;
    (shared, union)
}

fn area(near: &Tensor, far: &Tensor) -> Tensor {
    let size = (far - near).clamp(0.0, f32::INFINITY);
    size.select(-1, 0) * size.select(-1, 1)
}
