//! Which of a model's answers are wanted.

use std::collections::BTreeMap;

use railkit_vision::{BBox, Detection};

/// Chooses among detections or classes. The default keeps everything.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Filter {
    /// The least score.
    pub threshold: f32,
    /// The indices of the wanted classes; empty for all.
    pub classes: Vec<usize>,
    /// A box goes if it overlaps a better one of any class by more than this IoU.
    pub nms_iou: Option<f32>,
    /// The most boxes or classes that are kept for an image.
    pub limit: Option<usize>,
}

impl Filter {
    /// The wanted boxes, the most confident first.
    ///
    /// Suppression comes before the choice of classes, so that an object of an unwanted class does not
    /// come back under its second-best label.
    pub fn objects(&self, mut found: Vec<Detection>) -> Vec<Detection> {
        found.retain(|one| one.score >= self.threshold);
        found.sort_by(|a, b| b.score.total_cmp(&a.score));
        if let Some(max_iou) = self.nms_iou {
            suppress_overlaps(&mut found, max_iou);
        }
        found.retain(|one| self.wants(one.class));
        found.truncate(self.limit.unwrap_or(usize::MAX));
        found
    }

    /// The wanted classes with their probabilities, the most likely first. The threshold applies to
    /// the first alone: below it, there is no answer.
    pub fn top_classes(&self, probabilities: &[f32]) -> Vec<(usize, f32)> {
        let mut ranked: Vec<_> = probabilities.iter().copied().enumerate().collect();
        ranked.retain(|&(class, score)| score.is_finite() && self.wants(class));
        ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
        let is_sure = ranked.first().is_some_and(|&(_, best)| best >= self.threshold);
        ranked.truncate(if is_sure { self.limit.unwrap_or(usize::MAX) } else { 0 });
        ranked
    }

    fn wants(&self, class: usize) -> bool {
        self.classes.is_empty() || self.classes.contains(&class)
    }
}

/// A tiled picture can have very many boxes, so each is compared only with those near its columns.
fn suppress_overlaps(best_first: &mut Vec<Detection>, max_iou: f32) {
    let mut by_left_edge = BTreeMap::<i64, Vec<BBox>>::new();
    best_first.retain(|&Detection { bbox, .. }| {
        // A box that starts further left is too wide, or too far off, to overlap that much.
        let reach = bbox.width().max(0.0) / max_iou.max(f32::MIN_POSITIVE);
        let (first, last) = ((bbox.x0 - reach).floor() as i64, bbox.x1.ceil() as i64);
        let mut near = by_left_edge.range(first.min(last)..=last).flat_map(|(_, boxes)| boxes);
        let stays = near.all(|better| better.iou(bbox) <= max_iou);
        if stays {
            by_left_edge.entry(bbox.x0.floor() as i64).or_default().push(bbox);
        }
        stays
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at([x0, x1]: [f32; 2], class: usize, score: f32) -> Detection {
        Detection::new(BBox::new(x0, 0.0, x1, 10.0), class, score)
    }

    #[test]
    fn one_object_keeps_one_label_even_if_that_is_unwanted() {
        let [cat, dog, other_dog, faint] = [
            at([0., 10.], 0, 0.9),
            at([1., 10.], 1, 0.8),
            at([8., 18.], 1, 0.7),
            at([40., 50.], 1, 0.1),
        ];
        let found = vec![faint, dog, other_dog, cat];
        let mut filter = Filter { threshold: 0.2, nms_iou: Some(0.5), ..Filter::default() };
        assert_eq!(filter.objects(found.clone()), [cat, other_dog]);
        filter.classes = vec![1];
        assert_eq!(filter.objects(found.clone()), [other_dog]);
        assert_eq!(Filter { limit: Some(2), ..Filter::default() }.objects(found), [cat, dog]);
    }

    #[test]
    fn suppression_is_that_of_comparing_all_pairs() {
        let span = |i: u32| [i * 37 % 200, i * 37 % 200 + 3 + i * i % 90].map(|edge| edge as f32);
        let found = Vec::from_iter((0..300).map(|i| at(span(i), 0, 1.0 / (1 + i) as f32)));
        for max_iou in [0.0, 0.1, 0.5, 1.0] {
            let mut expected: Vec<Detection> = Vec::new();
            for one in &found {
                if expected.iter().all(|better| better.bbox.iou(one.bbox) <= max_iou) {
                    expected.push(*one);
                }
            }
            let filter = Filter { nms_iou: Some(max_iou), ..Filter::default() };
            assert_eq!(filter.objects(found.clone()), expected);
        }
    }

    #[test]
    fn the_threshold_judges_the_best_class_alone() {
        let filter = Filter { threshold: 0.5, limit: Some(2), ..Filter::default() };
        assert_eq!(filter.top_classes(&[0.1, 0.6, f32::NAN, 0.3]), [(1, 0.6), (3, 0.3)]);
        assert_eq!(filter.top_classes(&[0.3, 0.3, 0.4]), []);
    }
}
