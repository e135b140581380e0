//! Making up for rare classes: drawing their images more often, and raising their logits.

use std::collections::{BTreeMap, BTreeSet};

use railkit_vision::{Category, Dataset};

/// A class is rare if the mean class is in this many times as many images.
const RARE: f64 = 2.0;
/// Past this, an image is only learnt by heart. It also bounds the harm of a mistyped class name.
const MAX_REPEATS: f64 = 20.0;

/// Each image's weight, or `None` if no class is rare, so that a plain shuffle will do.
///
/// As with LVIS's repeat factors, an image counts as its rarest class does: the mean class's number of
/// images over its own, to the power of `strength`, and at least 1.
pub(super) fn weights(dataset: &Dataset, strength: f64) -> Option<Vec<f64>> {
    let classes: Vec<BTreeSet<usize>> =
        dataset.records().iter().map(|record| record.classes().collect()).collect();
    let mut images = BTreeMap::<usize, f64>::new();
    classes.iter().flatten().for_each(|&class| *images.entry(class).or_default() += 1.0);
    let mean = images.values().sum::<f64>() / images.len() as f64;
    let repeats = |class: &usize| (mean / images[class]).powf(strength).min(MAX_REPEATS);
    let weight = |own: &BTreeSet<usize>| own.iter().map(repeats).fold(1.0, f64::max);
    let has_rare = strength > 0.0 && images.values().any(|count| count * RARE <= mean);
    has_rare.then(|| classes.iter().map(weight).collect())
}

/// For each of a classifier's `classes`, the logarithm of its number of images over the mean class's if it
/// is rare, and else 0. Empty if none is rare.
///
/// Repeating a few images teaches a network those images, and it still leans to the common classes on
/// new ones. Training with these offsets takes that back (Menon et al., 2021).
pub(crate) fn logit_offsets(dataset: &Dataset, classes: &[Category]) -> Vec<f64> {
    let mut images = BTreeMap::<usize, f64>::new();
    let labels = dataset.records().iter().filter_map(|record| record.class);
    labels.for_each(|class| *images.entry(class).or_default() += 1.0);
    let mean = images.values().sum::<f64>() / images.len() as f64;
    let offset = |class: Option<usize>| match class.and_then(|class| images.get(&class)) {
        Some(count) if count * RARE <= mean => {
            -((mean / count).min(MAX_REPEATS).ln() * 100.0).round() / 100.0
        }
        _ => 0.0,
    };
    let offsets =
        Vec::from_iter(Category::join(classes, dataset.categories()).into_iter().map(offset));
    if offsets.iter().all(|&it| it == 0.0) { Vec::new() } else { offsets }
}

#[cfg(test)]
mod tests {
    use railkit_vision::Category;
    use railkit_vision::dataset::{Annotation, Record};

    use super::*;

    fn dataset(images: &[&[usize]]) -> Dataset {
        let record = |(classes, id): (&&[usize], i64)| {
            let mut record = Record::new(id, format!("{id}.png").into());
            record.annotations =
                classes.iter().map(|&it| Annotation::new([0., 0., 9., 9.], it)).collect();
            record
        };
        let categories = (0..3).map(|id| Category { id, name: id.to_string() }).collect();
        Dataset::new("test", categories, images.iter().zip(0..).map(record).collect()).unwrap()
    }

    #[test]
    fn offsets_follow_the_models_order_of_classes() {
        let record = |id: i64| {
            let mut record = Record::new(id, format!("{id}.png").into());
            record.class = Some(usize::from(id > 0));
            record
        };
        let classes = |names: &[&str]| {
            Vec::from_iter(
                names.iter().zip(0..).map(|(&name, id)| Category { id, name: name.into() }),
            )
        };
        let with = |count| {
            Dataset::new("test", classes(&["rare", "usual"]), (0..count).map(record).collect())
        };
        let of_model = classes(&["usual", "absent", "rare"]);
        assert_eq!(logit_offsets(&with(20).unwrap(), &of_model), [0.0, 0.0, -2.3]);
        assert!(logit_offsets(&with(3).unwrap(), &of_model).is_empty());
    }

    #[test]
    fn an_image_counts_as_its_rarest_class_and_an_empty_one_stays() {
        let images = [&[&[0, 1, 1][..], &[]][..], &[&[0][..]; 6]].concat();
        assert_eq!(weights(&dataset(&images), 0.5).unwrap(), [2., 1., 1., 1., 1., 1., 1., 1.]);
        assert_eq!(weights(&dataset(&images), 0.0), None);
        assert_eq!(weights(&dataset(&[&[0], &[0], &[1]]), 1.0), None);
    }
}
