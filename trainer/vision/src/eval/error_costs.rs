//! The AP that each kind of error costs, as TIDE measures it.

use std::collections::HashMap;

use super::boxes::mean;
use super::curves::Ranked;
use super::{BoxErrors, ClassCurves, ErrorKind, must_be_found};

impl BoxErrors<'_> {
    /// For each of [`ErrorKind::ALL`], how much AP50 would rise if that kind alone were mended.
    ///
    /// A mended error of class or place finds its box, unless another detection has. Other false
    /// positives are dropped, and so are missed boxes. The figures do not add up to `1 - AP50`.
    pub fn ap50_lost(&self) -> [(ErrorKind, f64); 6] {
        let classes = ClassCurves::of_classes(self.truth, self.scores);
        let ap50 = |mended: &[ClassCurves]| {
            let labelled = mended.iter().zip(&classes).filter(|(_, class)| class.boxes > 0);
            mean(labelled.map(|(mended, _)| mended.ap50()))
        };
        let (before, finders) = (ap50(&classes), self.finders_if_mended());
        ErrorKind::ALL.map(|kind| (kind, ap50(&self.mended(&classes, kind, &finders)) - before))
    }

    fn mended(
        &self,
        classes: &[ClassCurves],
        kind: ErrorKind,
        finders: &Finders,
    ) -> Vec<ClassCurves> {
        let mut mended = classes.to_vec();
        if kind == ErrorKind::Missed {
            let images = 0..self.truth.len();
            for mistake in images.flat_map(|image| self.mistakes(image, f64::NEG_INFINITY)) {
                let boxes = &mut mended[mistake.class].boxes;
                *boxes = boxes.saturating_sub(usize::from(mistake.kind == kind));
            }
            return mended;
        }
        let mut moved = Vec::new();
        for class in &mut mended {
            class.ranked.retain_mut(|one| {
                let (image, index) = one.place;
                if self.false_positives(image)[index].is_none_or(|error| error.kind != kind) {
                    return true;
                }
                let Some(&class) = finders.get(&one.place) else { return false };
                one.is_hit = true;
                moved.extend((kind == ErrorKind::Class).then_some((class, *one)));
                kind == ErrorKind::Place
            });
        }
        moved.into_iter().for_each(|(class, one): (usize, Ranked)| mended[class].ranked.push(one));
        mended.iter_mut().for_each(ClassCurves::rank);
        mended
    }

    /// Of the errors that aim at one box that was not found, the most confident would find it.
    fn finders_if_mended(&self) -> Finders {
        let mut finders = Finders::new();
        for (image, record) in self.truth.records().iter().enumerate() {
            let detections = &self.scores.images[image].detections;
            let mut is_open: Vec<bool> = record.annotations.iter().map(must_be_found).collect();
            detections.iter().filter_map(|one| one.label).for_each(|label| is_open[label] = false);
            let errors = self.false_positives(image).iter().enumerate();
            let mut aimed: Vec<_> =
                errors.filter_map(|(index, error)| Some((index, (*error)?.target?))).collect();
            aimed.sort_by(|a, b| detections[b.0].score.total_cmp(&detections[a.0].score));
            for (index, label) in aimed {
                if std::mem::take(&mut is_open[label]) {
                    finders.insert((image, index), record.annotations[label].class);
                }
            }
        }
        finders
    }
}

/// From a detection's image and index to the class of the box that it would find.
type Finders = HashMap<(usize, usize), usize>;
