//! Scores of small cases that can be worked out on paper.

use railkit_vision::dataset::{Annotation, Record};
use railkit_vision::eval::{Accuracy, BoxScores, Guess, Match, ResultRow, Results};
use railkit_vision::transform::Letterbox;
use railkit_vision::{BBox, Category, Dataset, Detection, Image, ImageInfo, Pipeline, Size};

use crate::folder::Folder;

const NEAR: [f64; 4] = [0.0, 0.0, 50.0, 50.0];
const FAR: [f64; 4] = [100.0, 0.0, 50.0, 50.0];
const NOWHERE: [f64; 4] = [300.0, 0.0, 50.0, 50.0];

/// Image 0 with two boxes of category 90, and an unused category 0.
fn truth(second_is_difficult: bool) -> Dataset {
    let mut record = Record::new(0, "a.jpg".into());
    record.annotations = vec![Annotation::new(NEAR, 1), Annotation::new(FAR, 1)];
    record.annotations[1].difficult = second_is_difficult;
    let categories = [0, 90].map(|id| Category { id, name: id.to_string() });
    Dataset::new("truth", categories.into(), vec![record]).unwrap()
}

fn rows(found: &[([f64; 4], f64)]) -> Vec<ResultRow> {
    found
        .iter()
        .map(|&(bbox, score)| ResultRow { image_id: 0, category_id: 90, bbox, score })
        .collect()
}

#[test]
fn a_false_positive_between_two_hits() {
    let mut results = rows(&[(NEAR, 0.9), (NOWHERE, 0.8), (FAR, 0.7), (NOWHERE, 0.1), (NEAR, 1.0)]);
    results[4].category_id = 5;
    let scores = BoxScores::new(&truth(false), &results).unwrap();
    let ap = (51.0 + 50.0 * 2.0 / 3.0) / 101.0;
    let wanted = [ap, ap, ap, -1.0, ap, -1.0, 0.5, 1.0, 1.0, -1.0, 1.0, -1.0];
    assert!(
        scores.stats.iter().zip(wanted).all(|(found, wanted)| (found.1 - wanted).abs() < 1e-12),
        "{scores:?}"
    );
    assert!(scores.classes[0].ap == -1.0 && (scores.classes[1].ap50 - ap).abs() < 1e-12);
    let at = scores.suggested.unwrap();
    assert_eq!((at.threshold, at.precision, at.recall), (0.7, 2.0 / 3.0, 1.0));
    assert_eq!(
        (scores.classes[1].boxes, scores.classes[1].suggested, scores.unknown_categories),
        (2, Some(at), 1)
    );
}

#[test]
fn a_difficult_box_is_neither_missed_nor_a_false_positive() {
    for results in [rows(&[(NEAR, 0.5)]), rows(&[(FAR, 0.9), (NEAR, 0.5)])] {
        let scores = BoxScores::new(&truth(true), &results).unwrap();
        assert!((scores.stats[0].1 - 1.0).abs() < 1e-12, "{scores:?}");
    }
}

#[test]
fn each_detection_keeps_the_match_that_ap_counted() {
    let results = rows(&[(NEAR, 0.4), (FAR, 0.9), (NEAR, 0.6), (NOWHERE, 0.7)]);
    let image = &BoxScores::new(&truth(true), &results).unwrap().images[0];
    let outcomes: Vec<_> = image.detections.iter().map(|one| one.outcome).collect();
    let (right, wrong) = (Match::TruePositive, Match::FalsePositive);
    assert_eq!(outcomes, [wrong, Match::Ignored, right, wrong]);
    assert_eq!(image.boxes, 1);
    assert_eq!([0.0, 0.6, 0.8].map(|threshold| image.kept(threshold).count()), [4, 3, 1]);
}

#[test]
fn no_results_score_zero_and_foreign_images_are_refused() {
    let scores = BoxScores::new(&truth(false), &[]).unwrap();
    assert_eq!((scores.stats[0], scores.suggested), (("AP", 0.0), None));
    let foreign = ResultRow { image_id: 4, ..rows(&[(NEAR, 1.0)])[0] };
    assert!(
        BoxScores::new(&truth(false), &[foreign]).unwrap_err().to_string().contains("no image 4")
    );
    let nothing = Dataset::new("nothing", Vec::new(), Vec::new()).unwrap();
    assert_eq!(BoxScores::new(&nothing, &[]).unwrap().stats[0].1, -1.0);
}

#[test]
fn detections_return_to_the_data_sets_ids_and_pixels() {
    let mut letterbox = Letterbox::new(Size::new(100, 100));
    letterbox.center = true;
    let image = Image::filled(Size::new(400, 200), [0; 3]).unwrap();
    let info = Pipeline::default().then(letterbox).apply_to([image]).unwrap().images[0];
    let row = |bbox, class| {
        ResultRow::new(&Detection::new(bbox, class, 0.5), &info, truth(false).categories())
    };
    assert_eq!(row(BBox::new(25.0, 20.0, 37.5, 37.5), 1), Some(rows(&[(FAR, 0.5)])[0]));
    assert_eq!(row(BBox::new(25.0, 0.0, 50.0, 20.0), 1), None, "wholly in the border");
    assert_eq!(row(BBox::new(25.0, 20.0, 37.5, 37.5), 2), None, "a spare output of the model");
}

#[test]
fn a_detection_whose_top_or_bottom_is_not_finite_gives_no_row() {
    let (info, truth) = (ImageInfo::new(0, 0, Size::new(100, 100)), truth(false));
    for bbox in [BBox::new(0.0, f32::NAN, 9.0, 9.0), BBox::new(0.0, 0.0, 9.0, f32::INFINITY)] {
        assert_eq!(ResultRow::new(&Detection::new(bbox, 1, 0.5), &info, truth.categories()), None);
    }
}

#[test]
fn a_classifiers_renamed_class_is_refused_and_not_scored_as_always_wrong() {
    let categories = [(0, "cat"), (1, "dog")].map(|(id, name)| Category { id, name: name.into() });
    let records = [0, 1].map(|class| {
        let mut record = Record::new(class as i64, format!("{class}.jpg").into());
        record.class = Some(class);
        record
    });
    let mut truth = Dataset::new("truth", categories.into(), records.into()).unwrap();
    let rows = r#"[{"image_id": 0, "category_id": 0, "category_name": "cat", "score": 1},
                   {"image_id": 1, "category_id": 1, "category_name": "hound", "score": 1}]"#;
    let results = Results::read(&Folder::new().write("found.json", rows)).unwrap();
    let refusal = results.score_classes(&mut truth, &[Some(0), Some(1)], None).unwrap_err();
    assert!(refusal.to_string().contains(r#"gives its id to "dog""#), "{refusal}");
}

#[test]
fn accuracy_counts_places_and_gives_ties_and_nans_no_credit() {
    let guesses = [
        Guess::new(0, &[0.9, 0.1]),
        Guess::new(1, &[0.5, 0.5]),
        Guess::new(1, &[f32::NAN, f32::NAN]),
        Guess::new(0, &[0.0, 1.0, 1.0, 1.0, 1.0, 1.0]),
    ];
    let accuracy = Accuracy::new(truth(false).categories(), &guesses);
    assert_eq!((accuracy.top1, accuracy.top5), (0.25, 0.5));
    assert_eq!(
        accuracy.classes.iter().map(|c| (c.images, c.right)).collect::<Vec<_>>(),
        [(2, 1), (2, 0)]
    );
}

#[test]
fn a_rare_class_that_is_never_found_costs_a_whole_share_of_the_balanced_accuracy() {
    let categories = [0, 1, 2, 3].map(|id| Category { id, name: id.to_string() });
    let pairs = [(0, 0); 8].into_iter().chain([(0, 2), (1, 0)]);
    let guesses: Vec<_> = pairs.map(|(class, said)| Guess::from_ranking(class, &[said])).collect();
    let accuracy = Accuracy::new(&categories, &guesses);
    // The mean recall is over classes 0 and 1; the mean F1 has class 2 too, which was predicted.
    assert_eq!((accuracy.top1, accuracy.balanced), (0.8, 8.0 / 9.0 / 2.0));
    assert_eq!(accuracy.macro_f1, 8.0 / 9.0 / 3.0);
    let figures: Vec<_> = accuracy.classes.iter().map(|c| (c.precision(), c.recall())).collect();
    assert_eq!(figures[1..], [(None, Some(0.0)), (Some(0.0), None), (None, None)]);
    assert_eq!(accuracy.confusion.count(Some(1), Some(0)), 1);
}
