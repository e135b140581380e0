//! COCO's greedy matching of one image's detections to its boxes of one class.
//!
//! No table of all overlaps is made: a detection is compared with the boxes near it only.

use std::ops::RangeInclusive;
use std::sync::LazyLock;

use hotcoco::params::{IouType, Params};
use hotcoco::primitives::sim::bbox_iou_pair;

use super::ResultRow;
use crate::dataset::Annotation;

/// COCO's thresholds of IoU and of recall, to the bit.
pub(super) static COCO: LazyLock<Params> = LazyLock::new(|| Params::new(IouType::Bbox));

/// All, small, medium and large objects.
pub(super) const AREAS: [RangeInclusive<f64>; 4] =
    [0.0..=1e10, 0.0..=1024.0, 1024.0..=9216.0, 9216.0..=1e10];

pub(super) const LEAST_IOU: f64 = 0.5;

/// A yes or no for each range of areas and each IoU threshold.
#[derive(Clone, Copy, Default)]
pub(super) struct Flags([u16; AREAS.len()]);

impl Flags {
    pub fn get(self, area: usize, iou: usize) -> bool {
        self.0[area] >> iou & 1 == 1
    }

    fn set(&mut self, area: usize, iou: usize, value: bool) {
        self.0[area] |= u16::from(value) << iou;
    }
}

/// What became of one detection.
pub(super) struct Outcome {
    /// Its place among all results.
    pub row: usize,
    pub score: f64,
    /// Its place among the detections of its class in its image.
    pub rank: usize,
    pub found: Flags,
    pub ignored: Flags,
    /// The place among the labels of the box that it found at IoU 0.5, over all areas.
    pub label: Option<usize>,
}

/// Whether leaving this box out is a mistake. A crowd and a `difficult` box need not be found.
pub fn must_be_found(label: &Annotation) -> bool {
    must_be_found_in(label, 0)
}

/// Whether a box must be found among the objects of this range of areas.
pub(super) fn must_be_found_in(label: &Annotation, area: usize) -> bool {
    !label.crowd && !label.difficult && AREAS[area].contains(&label.area)
}

/// The outcomes of the first `cap` of `detections`, which come with the most confident first.
pub(super) fn outcomes<'a>(
    labels: &[&Annotation],
    detections: impl Iterator<Item = (usize, &'a ResultRow)>,
    cap: usize,
) -> Vec<Outcome> {
    let neighbours = Neighbours::new(labels);
    let mut taken = vec![Flags::default(); labels.len()];
    let mut outcomes = Vec::new();
    for (index, row) in detections {
        if outcomes.len() == cap {
            break;
        }
        let mut overlaps = neighbours.overlaps(row.bbox);
        // Pascal VOC counts no detection whose best overlap is a difficult box.
        let best = |difficult: bool| {
            let of_kind = overlaps.iter().filter(|(_, at)| labels[*at].difficult == difficult);
            of_kind.map(|(iou, _)| *iou).fold(0.0, f64::max)
        };
        if best(true) > best(false) {
            continue;
        }
        overlaps.retain(|&(_, at)| !labels[at].difficult);
        // Of equal overlaps, pycocotools takes the later box.
        overlaps.sort_unstable_by(|a, b| b.0.total_cmp(&a.0).then(b.1.cmp(&a.1)));

        let (mut found, mut ignored, mut label) = (Flags::default(), Flags::default(), None);
        for (area, range) in AREAS.iter().enumerate() {
            for (iou, &least) in COCO.iou_thrs.iter().enumerate() {
                let free = (overlaps.iter().take_while(|(overlap, _)| *overlap >= least))
                    .map(|&(_, at)| at)
                    .filter(|&at| labels[at].crowd || !taken[at].get(area, iou));
                match free
                    .clone()
                    .find(|&at| must_be_found_in(labels[at], area))
                    .or(free.clone().next())
                {
                    Some(at) => {
                        taken[at].set(area, iou, true);
                        found.set(area, iou, must_be_found_in(labels[at], area));
                        ignored.set(area, iou, !must_be_found_in(labels[at], area));
                        label = label.or(found.get(0, 0).then_some(at));
                    }
                    None => ignored.set(area, iou, !range.contains(&(row.bbox[2] * row.bbox[3]))),
                }
            }
        }
        let rank = outcomes.len();
        outcomes.push(Outcome { row: index, score: row.score, rank, found, ignored, label });
    }
    outcomes
}

/// Boxes by their centres. One that overlaps a detection by half has its centre inside it.
struct Neighbours<'a> {
    labels: &'a [&'a Annotation],
    /// About √n upright strips from left to right, each with about √n boxes.
    strips: Vec<Strip>,
    /// A crowd's overlap is a share of the detection alone, so its centre may be anywhere.
    crowds: Vec<usize>,
}

struct Strip {
    left: f64,
    right: f64,
    /// Each centre's y and its box's index, from top to bottom.
    centres: Vec<(f64, usize)>,
}

impl<'a> Neighbours<'a> {
    fn new(labels: &'a [&'a Annotation]) -> Self {
        let centre = |at: usize, axis| labels[at].bbox[axis] + labels[at].bbox[axis + 2] / 2.0;
        let (crowds, mut others): (Vec<_>, Vec<_>) =
            (0..labels.len()).partition(|&at| labels[at].crowd);
        others.sort_unstable_by(|&a, &b| centre(a, 0).total_cmp(&centre(b, 0)));
        let strip = |members: &[usize]| {
            let mut centres: Vec<_> = members.iter().map(|&at| (centre(at, 1), at)).collect();
            centres.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
            let (left, right) = (centre(members[0], 0), centre(members[members.len() - 1], 0));
            Strip { left, right, centres }
        };
        Self {
            labels,
            strips: others.chunks(others.len().isqrt() + 1).map(strip).collect(),
            crowds,
        }
    }

    /// The IoU and index of each box that overlaps `bbox` enough to match at any threshold.
    fn overlaps(&self, bbox: [f64; 4]) -> Vec<(f64, usize)> {
        // The margin keeps rounding from losing a centre on the very edge.
        let [(left, right), (top, bottom)] = [0, 1]
            .map(|axis| (bbox[axis] - 0.01 * bbox[axis + 2], bbox[axis] + 1.01 * bbox[axis + 2]));
        let strips = &self.strips[self.strips.partition_point(|strip| strip.right < left)..];
        let near = strips.iter().take_while(|strip| strip.left <= right).flat_map(|strip| {
            let below = &strip.centres[strip.centres.partition_point(|&(y, _)| y < top)..];
            below.iter().take_while(|&&(y, _)| y <= bottom).map(|&(_, at)| at)
        });
        let overlap = |at: usize| {
            let iou = bbox_iou_pair(bbox, self.labels[at].bbox, self.labels[at].crowd);
            (iou >= LEAST_IOU).then_some((iou, at))
        };
        near.chain(self.crowds.iter().copied()).filter_map(overlap).collect()
    }
}
