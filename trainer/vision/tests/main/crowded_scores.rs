//! The evaluator where boxes crowd, overlap and tie, and the names that its rows carry.

use hotcoco::params::IouType;
use hotcoco::{COCO, COCOeval, types};
use railkit_sampler::Key;
use railkit_vision::dataset::{Annotation, Record};
use railkit_vision::eval::{BoxScores, ResultRow, detection_cap, named_rows};
use railkit_vision::{Category, Dataset};
use rand::RngExt;
use serde_json::json;

fn dataset(classes: i64, images: Vec<Vec<Annotation>>) -> Dataset {
    let record = |(annotations, id)| {
        let mut record = Record::new(id, format!("{id}.jpg").into());
        record.annotations = annotations;
        record
    };
    let categories = (1..=classes).map(|id| Category { id, name: format!("class {id}") });
    Dataset::new("truth", categories.collect(), images.into_iter().zip(1..).map(record).collect())
        .unwrap()
}

fn row(bbox: [f64; 4], score: f64) -> ResultRow {
    ResultRow { image_id: 1, category_id: 1, bbox, score }
}

fn grid(boxes: u32) -> impl Iterator<Item = [f64; 4]> + Clone {
    (0..boxes).map(|i| [f64::from(i % 200 * 20), f64::from(i / 200 * 20), 12.0, 12.0])
}

fn ap(truth: &Dataset, rows: &[ResultRow]) -> f64 {
    (BoxScores::new(truth, rows).unwrap().stats[0].1 * 1e9).round() / 1e9
}

#[test]
fn the_cap_is_cocos_up_to_100_objects_and_then_covers_the_image() {
    let cells =
        |count| dataset(5000, vec![grid(count).map(|bbox| Annotation::new(bbox, 0)).collect()]);
    let behind_wrong_ones = |count, wrong| -> Vec<_> {
        let wrong = std::iter::repeat_n(row([-50.0, 0.0, 12.0, 12.0], 0.9), wrong);
        wrong.chain(grid(count).map(|bbox| row(bbox, 0.5))).collect()
    };
    assert_eq!((detection_cap(&cells(100)), detection_cap(&cells(150))), (100, 300));
    assert_eq!(ap(&cells(100), &behind_wrong_ones(100, 100)), 0.0);
    assert_eq!(ap(&cells(150), &behind_wrong_ones(150, 50)), 0.75);
    // A table of all overlaps would take 12 GB.
    assert_eq!(ap(&cells(40_000), &behind_wrong_ones(40_000, 0)), 1.0);
}

#[test]
fn any_number_of_detections_on_a_difficult_box_count_neither_way() {
    let [plain, hard] = [4.0, 40.0].map(|x| [x, 4.0, 20.0, 20.0]);
    let mut labels = vec![Annotation::new(plain, 0), Annotation::new(hard, 0)];
    labels[1].difficult = true;
    let mut rows = vec![row([44.0, 4.0, 20.0, 20.0], 0.9); 150];
    rows.push(row(plain, 0.5));
    assert_eq!(ap(&dataset(1, vec![labels]), &rows), 1.0);
}

/// The figures of `hotcoco`, which keeps pycocotools' full tables.
fn reference(truth: &Dataset, rows: &[ResultRow]) -> Vec<f64> {
    let coco = |annotations: Vec<types::Annotation>| {
        let numbered =
            annotations.into_iter().zip(1..).map(|(a, id)| types::Annotation { id, ..a });
        let category = |id: u64| types::Category { id, name: id.to_string(), ..Default::default() };
        COCO::from_dataset(types::Dataset {
            images: (1..=truth.len() as u64)
                .map(|id| types::Image { id, ..Default::default() })
                .collect(),
            categories: (1..=truth.categories().len() as u64).map(category).collect(),
            annotations: numbered.collect(),
            ..Default::default()
        })
    };
    let entry = |image: i64, category: i64, bbox: [f64; 4]| types::Annotation {
        image_id: image as u64,
        category_id: category as u64,
        bbox: Some(bbox),
        area: Some(bbox[2] * bbox[3]),
        ..Default::default()
    };
    let labels = truth.records().iter().flat_map(|r| r.annotations.iter().map(|a| (r.id, a)));
    let labels = labels.map(|(id, a)| types::Annotation {
        iscrowd: a.crowd,
        ..entry(id, a.class as i64 + 1, a.bbox)
    });
    let found = rows.iter().map(|r| types::Annotation {
        score: Some(r.score),
        ..entry(r.image_id, r.category_id, r.bbox)
    });
    let mut scorer = COCOeval::new(coco(labels.collect()), coco(found.collect()), IouType::Bbox);
    scorer.evaluate().unwrap();
    scorer.accumulate();
    scorer.summarize_lines();
    scorer.stats().unwrap().to_vec()
}

#[test]
fn heaps_of_tied_boxes_score_as_with_full_tables() {
    for seed in 0..8 {
        let mut rng = Key::new(seed).rng();
        // Multiples of 16 put many overlaps and areas exactly on a threshold.
        let mut draw = || {
            let bbox =
                [0..4, 0..4, 1..8, 1..8].map(|steps| f64::from(16 * rng.random_range(steps)));
            (bbox, rng.random_range(0..2), rng.random_range(0..12))
        };
        let label = |(bbox, class, lot): (_, usize, i32)| {
            let mut label = Annotation::new(bbox, class);
            label.crowd = lot == 0;
            label
        };
        let truth = dataset(3, [0, 9, 60].map(|n| (0..n).map(|_| label(draw())).collect()).into());
        let detection = |number: i64| {
            let (bbox, class, lot) = draw();
            ResultRow {
                image_id: 1 + number % 3,
                category_id: class as i64 + 1,
                ..row(bbox, f64::from(lot) / 12.0)
            }
        };
        let rows: Vec<_> = (0..660).map(detection).collect();
        let stats = BoxScores::new(&truth, &rows).unwrap().stats;
        for ((name, found), wanted) in stats.into_iter().zip(reference(&truth, &rows)) {
            assert!((found - wanted).abs() < 1e-12, "seed {seed}, {name}: {found}, not {wanted}");
        }
    }
}

#[test]
fn rows_carry_names_that_tell_images_apart_and_hold_no_home() {
    let names = |paths: [&str; 2]| {
        let records = (1..).zip(paths).map(|(id, path)| Record::new(id, path.into())).collect();
        let truth =
            Dataset::new("truth", vec![Category { id: 1, name: "cat".into() }], records).unwrap();
        let rows = json!(named_rows(&truth, &[row([0.0; 4], 1.0)]));
        assert_eq!(rows[0]["category_name"], "cat");
        assert_eq!(truth.file_name(&truth.records()[1]), truth.file_names()[1]);
        rows[0]["file_name"].clone()
    };
    assert_eq!(names(["/home/me/a.jpg", "/data/b.jpg"]), "a.jpg");
    assert_eq!(names(["/home/me/day1/a.jpg", "/home/me/day2/a.jpg"]), "day1/a.jpg");
    assert_eq!(
        names(["../set/valid/images/a.jpg", "../set/valid/images/b.jpg"]),
        "valid/images/a.jpg"
    );
}
