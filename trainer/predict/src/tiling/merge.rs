//! From the boxes of many views to one box for each object.

use std::collections::HashMap;

use railkit_vision::{Detection, Mapping};

use super::grid::Grid;

/// Boxes of one class that overlap this much are the same object.
const SAME_OBJECT_IOU: f32 = 0.5;
/// A box lies within another if this share of it does.
const WITHIN: f32 = 0.7;
/// The factor on the score of a box that its tile's edge cuts, so that a view of all of the object wins.
const CUT_PENALTY: f32 = 0.5;

/// A detection in the picture's pixels.
pub(super) struct Candidate {
    found: Detection,
    /// Its grid, from 0 for the whole picture, and its tile there.
    view: [usize; 2],
    is_cut: bool,
}

impl Candidate {
    /// `None` for a box that a neighbouring tile sees better.
    pub fn new(found: Detection, grid: &Grid, view: [usize; 2]) -> Option<Self> {
        let shift = Mapping { scale: [1.0; 2], offset: grid.origin(view[1]).map(|at| at as f32) };
        let (bbox, place) = (shift.bbox(found.bbox).clamp_to(grid.picture()), grid.place(view[1]));
        let spans = [[bbox.x0, bbox.x1], [bbox.y0, bbox.y1]];
        let is_central = (0..2).all(|at| grid.axes[at].is_central(place[at], bbox.center()[at]));
        let is_cut = (0..2).any(|at| grid.axes[at].cuts(place[at], spans[at]));
        let score = if is_cut { found.score * CUT_PENALTY } else { found.score };
        let found = Detection::new(bbox, found.class, score);
        (is_central && bbox.area() > 0.0).then_some(Self { found, view, is_cut })
    }

    /// Whether this is no object of its own, given that the `better` one is.
    fn is_explained_by(&self, better: &Self, nested: bool) -> bool {
        let (own, other) = (self.found.bbox, better.found.bbox);
        let is_alike = own.iou(other) > SAME_OBJECT_IOU;
        let is_within = own.clamp_to(other).area() >= WITHIN * own.area();
        let is_detail = is_within && better.view[0] < self.view[0];
        if self.found.class == better.found.class {
            is_alike || is_detail || (is_within && self.is_cut)
        } else {
            is_detail && !is_alike && !nested
        }
    }
}

/// Non-maximum suppression between views. The boxes of one view never suppress each other, since the
/// model has told them apart.
pub(super) fn merge(
    mut candidates: Vec<Candidate>,
    grids: &[Grid],
    nested: bool,
) -> Vec<Detection> {
    candidates.sort_by(|a, b| b.found.score.total_cmp(&a.found.score));
    let (mut by_view, mut kept) = (HashMap::<_, Vec<&Candidate>>::new(), Vec::new());
    for candidate in &candidates {
        let views = grids.iter().enumerate().flat_map(|(level, grid)| {
            grid.meeting(candidate.found.bbox).map(move |index| [level, index])
        });
        let others = views.filter(|&view| view != candidate.view);
        let mut rivals = others.filter_map(|view| by_view.get(&view)).flatten();
        if !rivals.any(|better| candidate.is_explained_by(better, nested)) {
            drop(rivals);
            by_view.entry(candidate.view).or_default().push(candidate);
            kept.push(candidate.found);
        }
    }
    kept
}
