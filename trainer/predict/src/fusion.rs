//! Joining the answers of an ensemble.

use railkit_vision::{BBox, Detection};

/// Boxes of one class that overlap this much are the same object.
const SAME_OBJECT_IOU: f32 = 0.55;

/// The boxes that stand for one object, at most one from each model.
struct Cluster {
    /// The score-weighted mean box, with the sum of the scores.
    fused: Detection,
    models: Vec<usize>,
}

/// Weighted box fusion, the most confident first. A model that misses an object counts as a score of zero.
///
/// A model's own boxes are never merged, since it has already told them apart; so one model's come back unchanged.
pub(super) fn boxes(by_model: Vec<Vec<Detection>>) -> Vec<Detection> {
    let models = by_model.len();
    let tagged =
        |(model, found): (usize, Vec<Detection>)| found.into_iter().map(move |one| (model, one));
    let mut all: Vec<_> = by_model.into_iter().enumerate().flat_map(tagged).collect();
    all.sort_by(|a, b| b.1.score.total_cmp(&a.1.score));
    if models == 1 {
        return all.into_iter().map(|(_, one)| one).collect();
    }

    let mut clusters: Vec<Cluster> = Vec::new();
    for (model, one) in all {
        let open = clusters
            .iter_mut()
            .filter(|cluster| cluster.fused.class == one.class && !cluster.models.contains(&model));
        let overlaps = open.map(|cluster| (cluster.fused.bbox.iou(one.bbox), cluster));
        match overlaps.filter(|(iou, _)| *iou > SAME_OBJECT_IOU).max_by(|a, b| a.0.total_cmp(&b.0))
        {
            Some((_, cluster)) => cluster.add(model, one),
            None => clusters.push(Cluster { fused: one, models: vec![model] }),
        }
    }
    let mean = |Cluster { fused, .. }| {
        Detection::new(fused.bbox, fused.class, fused.score / models as f32)
    };
    let mut fused: Vec<_> = clusters.into_iter().map(mean).collect();
    fused.sort_by(|a, b| b.score.total_cmp(&a.score));
    fused
}

impl Cluster {
    fn add(&mut self, model: usize, one: Detection) {
        self.models.push(model);
        self.fused.score += one.score;
        let share = one.score / self.fused.score.max(f32::MIN_POSITIVE);
        let (old, new) = (self.fused.bbox, one.bbox);
        let towards = |old: f32, new: f32| old + share * (new - old);
        self.fused.bbox = BBox::new(
            towards(old.x0, new.x0),
            towards(old.y0, new.y0),
            towards(old.x1, new.x1),
            towards(old.y1, new.y1),
        );
    }
}

/// The mean probability of each class.
pub(super) fn mean(by_model: &[Vec<f32>]) -> Vec<f32> {
    let classes = by_model.iter().map(Vec::len).min().unwrap_or(0);
    (0..classes)
        .map(|class| {
            by_model.iter().map(|scores| scores[class]).sum::<f32>() / by_model.len() as f32
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(x: f32, class: usize, score: f32) -> Detection {
        Detection::new(BBox::new(x, 0.0, x + 100.0, 100.0), class, score)
    }

    #[test]
    fn agreeing_boxes_are_averaged_by_score_and_lone_ones_lose_confidence() {
        let fused = boxes(vec![
            vec![at(0.0, 0, 0.75), at(500.0, 0, 0.5)],
            vec![at(8.0, 0, 0.25), at(0.0, 1, 0.25)],
        ]);
        assert_eq!(fused, [at(2.0, 0, 0.5), at(500.0, 0, 0.25), at(0.0, 1, 0.125)]);
    }

    #[test]
    fn overlapping_objects_stay_apart() {
        let pair = vec![at(0.0, 0, 0.75), at(10.0, 0, 0.5)];
        assert_eq!(boxes(vec![pair.clone()]), pair);
        assert_eq!(boxes(vec![pair.clone(); 3]), pair);
    }

    #[test]
    fn probabilities_are_averaged() {
        assert_eq!(mean(&[vec![1.0, 0.0], vec![0.5, 0.5]]), [0.75, 0.25]);
    }
}
