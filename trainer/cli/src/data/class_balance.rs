//! Drawing the images of rare classes more often.

use std::collections::{BTreeMap, BTreeSet};

use railkit_vision::Dataset;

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
    fn an_image_counts_as_its_rarest_class_and_an_empty_one_stays() {
        let images = [&[&[0, 1, 1][..], &[]][..], &[&[0][..]; 6]].concat();
        assert_eq!(weights(&dataset(&images), 0.5).unwrap(), [2., 1., 1., 1., 1., 1., 1., 1.]);
        assert_eq!(weights(&dataset(&images), 0.0), None);
        assert_eq!(weights(&dataset(&[&[0], &[0], &[1]]), 1.0), None);
    }
}
