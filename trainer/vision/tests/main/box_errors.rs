//! The kinds of errors, what they cost, the confusion matrix and the curves.

use hotcoco::{COCO, COCOeval, IouType};
use railkit_vision::dataset::{Annotation, Record};
use railkit_vision::eval::{BoxErrors, BoxScores, ClassCurves, ErrorKind, ResultRow};
use railkit_vision::{Category, Dataset};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::json;

fn dataset(records: Vec<Record>) -> Dataset {
    let categories = [0, 1, 2].map(|id| Category { id, name: format!("class {id}") });
    Dataset::new("truth", categories.into(), records).unwrap()
}

/// Eight images of overlapping boxes, and detections that stray from them in place and class.
fn by_chance(seed: u64) -> (Dataset, Vec<ResultRow>) {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let (mut records, mut results) = (Vec::new(), Vec::new());
    for image_id in (1..=8).rev() {
        let mut record = Record::new(image_id, format!("{image_id}.jpg").into());
        for _ in 0..rng.random_range(0..9) {
            let bbox =
                [0.0..150.0, 0.0..150.0, 20.0..60.0, 20.0..60.0].map(|r| rng.random_range(r));
            let class = rng.random_range(0..3);
            record.annotations.push(Annotation::new(bbox, class));
            for _ in 0..rng.random_range(0..4) {
                let stray = [2.0, 15.0, 60.0][rng.random_range(0..3usize)];
                let mut bbox: [f64; 4] = bbox;
                (0..2).for_each(|axis| bbox[axis] += rng.random_range(-stray..stray));
                let category_id = (class as i64 + i64::from(rng.random_bool(0.3))) % 3;
                results.push(ResultRow { image_id, category_id, bbox, score: rng.random() });
            }
        }
        records.push(record);
    }
    (dataset(records), results)
}

fn tide(truth: &Dataset, results: &[ResultRow]) -> hotcoco::TideErrors {
    let labels = truth.records().iter().flat_map(|r| r.annotations.iter().map(|a| (r.id, a)));
    let labels = (1..).zip(labels).map(|(id, (image, label))| {
        json!({"id": id, "image_id": image, "category_id": label.class, "bbox": label.bbox, "area": label.area})
    });
    let file = json!({
        "images": Vec::from_iter(truth.records().iter().map(|record| json!({"id": record.id}))),
        "categories": truth.categories(),
        "annotations": Vec::from_iter(labels),
    });
    let labels = COCO::from_dataset(serde_json::from_value(file).unwrap());
    let found = labels.load_res_anns(serde_json::from_value(json!(results)).unwrap()).unwrap();
    let mut evaluation = COCOeval::new(labels, found, IouType::Bbox);
    evaluation.evaluate().unwrap();
    evaluation.tide_errors(0.5, 0.1).unwrap()
}

#[test]
fn the_counts_and_costs_of_the_errors_are_those_of_hotcocos_tide() {
    let mut seen = [0; 6];
    for seed in 0..24 {
        let (truth, results) = by_chance(seed);
        let scores = BoxScores::new(&truth, &results).unwrap();
        let (errors, theirs) = (BoxErrors::new(&truth, &scores).unwrap(), tide(&truth, &results));
        let mistakes: Vec<_> = (0..truth.len()).flat_map(|at| errors.mistakes(at, 0.0)).collect();
        let names = ["Cls", "Loc", "Both", "Dupe", "Bkg", "Miss"];
        for (((kind, lost), name), seen) in errors.ap50_lost().into_iter().zip(names).zip(&mut seen)
        {
            let count = mistakes.iter().filter(|mistake| mistake.kind == kind).count();
            assert_eq!(count as u64, theirs.counts[name], "seed {seed}, {name}");
            assert!((lost - theirs.delta_ap[name]).abs() < 1e-12, "seed {seed}, {name}");
            *seen += usize::from(lost > 0.0);
        }
    }
    assert!(seen.iter().all(|&seeds| seeds > 0), "{seen:?}");
}

#[test]
fn the_curves_and_the_matrix_agree_with_ap50_precision_and_recall() {
    for seed in 0..8 {
        let (truth, results) = by_chance(seed);
        let scores = BoxScores::new(&truth, &results).unwrap();
        let threshold = scores.suggested.unwrap().threshold;
        let confusion = BoxErrors::new(&truth, &scores).unwrap().confusion(threshold);
        let curves = ClassCurves::of_classes(&truth, &scores);
        for (index, (class, curves)) in scores.classes.iter().zip(curves).enumerate() {
            let area = curves.precision_recall().iter().map(|[_, p]| p / 101.0).sum::<f64>();
            assert!((area - class.ap50).abs() < 1e-12, "seed {seed}");

            let (own, point) = (Some(index), class.suggested.unwrap());
            let row: usize = confusion.cells().filter(|c| c.0 == own).map(|c| c.2).sum();
            let column: usize = confusion.cells().filter(|c| c.1 == own).map(|c| c.2).sum();
            let hits = confusion.count(own, own) as f64;
            assert_eq!((row, hits / row as f64), (class.boxes, point.recall));
            assert_eq!(hits / column.max(1) as f64, point.precision);
            assert_eq!(curves.f1(&[threshold]), [[threshold, 2.0 * hits / (row + column) as f64]]);
        }
    }
}

#[test]
fn a_box_under_a_wrong_class_is_confused_and_not_missed() {
    let at = |left: f64| [left, 0.0, 50.0, 50.0];
    let mut record = Record::new(0, "a.jpg".into());
    record.annotations = [0.0, 100.0, 200.0, 300.0].map(|left| Annotation::new(at(left), 0)).into();
    (record.annotations[2].crowd, record.annotations[3].difficult) = (true, true);
    let truth = dataset(vec![record]);
    let found = [(0.0, 1, 0.9), (200.0, 0, 0.9), (300.0, 0, 0.9), (500.0, 2, 0.4)];
    let results = found.map(|(left, category_id, score)| ResultRow {
        image_id: 0,
        category_id,
        bbox: at(left),
        score,
    });
    let scores = BoxScores::new(&truth, &results).unwrap();
    let errors = BoxErrors::new(&truth, &scores).unwrap();
    let kinds = |threshold| Vec::from_iter(errors.mistakes(0, threshold).iter().map(|m| m.kind));
    assert_eq!(kinds(0.3), [ErrorKind::Class, ErrorKind::Background, ErrorKind::Missed]);
    assert_eq!(kinds(0.95), [ErrorKind::Missed; 2]);
    assert_eq!(
        Vec::from_iter(errors.confusion(0.3).cells()),
        [(None, Some(2), 1), (Some(0), None, 1), (Some(0), Some(1), 1)]
    );
    assert_eq!(Vec::from_iter(errors.wrong_classes(0.3).cells()), [(Some(0), Some(1), 1)]);
    assert!(BoxErrors::new(&dataset(Vec::new()), &scores).is_none());
}
