//! The page, from scores that were made by hand or by chance.

use std::path::Path;

use railkit_report::{Error, Predictions, Report, Row};
use railkit_vision::dataset::{Annotation, Record};
use railkit_vision::eval::{Accuracy, BoxScores, Guess, ResultRow};
use railkit_vision::{Category, Dataset, Image, Size};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

const BOX: [f64; 4] = [0.0, 0.0, 16.0, 16.0];

/// Unlabelled pictures in `folder`, named `STEM-0.png` and so on.
fn records(folder: &Path, stem: &str, count: i64) -> Vec<Record> {
    let record = |id| {
        let record = Record::new(id, folder.join(format!("{stem}-{id}.png")));
        Image::filled(Size::new(8, 8), [9; 3]).unwrap().save(&record.path).unwrap();
        record
    };
    (0..count).map(record).collect()
}

/// Its two classes are `CLASS 0` and `CLASS 1`.
fn dataset(class: &str, records: Vec<Record>) -> Dataset {
    let categories = [0, 1].map(|id| Category { id, name: format!("{class} {id}") });
    Dataset::new("labels", categories.into(), records).unwrap()
}

fn page(dataset: &Dataset, predictions: Predictions) -> Result<String, Error> {
    let mut report = Report::new("run");
    report.predictions = Some((dataset, predictions));
    report.to_html()
}

/// A detector's page and a classifier's, with `text` in every name and text that a caller gives.
fn pages_full_of(text: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    let mut records = records(folder.path(), text, 1);
    (records[0].annotations, records[0].class) = (vec![Annotation::new(BOX, 0)], Some(0));
    let dataset = dataset(text, records);
    let wrong = ResultRow { image_id: 0, category_id: 1, bbox: BOX, score: 0.9 };
    let scores = BoxScores::new(&dataset, &[wrong]).unwrap();

    let mut report = Report::new(text);
    (report.summary, report.config) = (text.into(), text.into());
    report.evaluations = vec![Row::new(text, 1, [(text, 0.5), ("other", 0.25)])];
    report.log = vec![report.evaluations[0].clone(), Row::new("train", 1, [(text, 2.0)])];
    let pages = [Predictions::Boxes(&scores), Predictions::Classes(&[Some((1, 0.9))])];
    pages
        .map(|predictions| {
            report.predictions = Some((&dataset, predictions));
            report.to_html().unwrap()
        })
        .concat()
}

/// Windows allows no such file names.
#[cfg(unix)]
#[test]
fn markup_in_class_file_split_and_metric_names_stays_text() {
    let markup = r#""'><img src=x onerror=f()>&amp;{{x}}"#;
    let escaped = "&#34;&#39;&#62;&#60;img src=x onerror=f()&#62;&#38;amp;{{x}}";
    let plain = pages_full_of("NAME");
    for place in ["<title>NAME 1 0.90<", "alt=\"NAME-0.png\"", "<figcaption>NAME-0.png: 1 missed"] {
        assert!(plain.contains(place), "{place} is not in {plain}");
    }
    assert_eq!(pages_full_of(markup), plain.replace("NAME", escaped));
}

/// The missed and false boxes that the page gives for `image-INDEX.png`.
fn mistakes(page: &str, index: usize) -> [usize; 2] {
    let (_, caption) = page.split_once(&format!("image-{index}.png: ")).unwrap();
    let words: Vec<_> = caption.split(' ').take(3).collect();
    [words[0].parse().unwrap(), words[2].parse().unwrap()]
}

#[test]
fn the_pictures_mistakes_add_up_to_aps_precision_and_recall() {
    let folder = tempfile::tempdir().unwrap();
    let unlabelled = records(folder.path(), "image", 4);
    for seed in 0..16 {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        // Coarse boxes and scores make ties, and many overlaps of exactly one half.
        let mut draw = || {
            let bbox = [0..3, 0..3, 1..5, 1..5].map(|steps| f64::from(8 * rng.random_range(steps)));
            (bbox, rng.random_range(0..2), rng.random_range(0..10))
        };
        let mut records = unlabelled.clone();
        for at in 0..48 {
            let (bbox, class, lot) = draw();
            let mut label = Annotation::new(bbox, class);
            (label.crowd, label.difficult) = (lot == 0, lot == 1);
            records[at % 4].annotations.push(label);
        }
        let detection = |at: i64| {
            let (bbox, class, lot) = draw();
            ResultRow {
                image_id: at % 4,
                category_id: class as i64,
                bbox,
                score: f64::from(lot) / 10.0,
            }
        };
        let (dataset, results) =
            (dataset("class", records), Vec::from_iter((0..80).map(detection)));
        let scores = BoxScores::new(&dataset, &results).unwrap();
        let page = page(&dataset, Predictions::Boxes(&scores)).unwrap();

        let total = |kind: usize| (0..4).map(|at| mistakes(&page, at)[kind]).sum::<usize>() as f64;
        let boxes = scores.classes.iter().map(|class| class.boxes).sum::<usize>() as f64;
        let (hits, point) = (boxes - total(0), scores.suggested.unwrap());
        let shown = (hits / (hits + total(1)), hits / boxes);
        assert_eq!(shown, (point.precision, point.recall), "seed {seed}");
    }
}

#[test]
fn detections_inside_a_crowd_are_not_false() {
    let folder = tempfile::tempdir().unwrap();
    let mut records = records(folder.path(), "image", 1);
    records[0].annotations = vec![Annotation::new([0.0, 0.0, 99.0, 99.0], 0)];
    records[0].annotations[0].crowd = true;
    let dataset = dataset("class", records);
    let inside = ResultRow { image_id: 0, category_id: 0, bbox: BOX, score: 0.9 };
    let scores = BoxScores::new(&dataset, &[inside; 2]).unwrap();
    let page = page(&dataset, Predictions::Boxes(&scores)).unwrap();
    assert_eq!(mistakes(&page, 0), [0, 0]);
    assert!(!page.contains("the most mistakes"));
}

#[test]
fn a_classs_row_agrees_with_the_accuracy_and_names_its_confusion() {
    let folder = tempfile::tempdir().unwrap();
    let mut records = records(folder.path(), "image", 4);
    records.iter_mut().for_each(|record| record.class = Some(0));
    let dataset = dataset("class", records);
    let outputs = [[0.9, 0.1], [0.2, 0.8], [0.3, 0.7], [f32::NAN; 2]];
    let answers = [Some((0, 0.9)), Some((1, 0.8)), Some((1, 0.7)), None];
    let accuracy = Accuracy::new(dataset.categories(), &outputs.map(|one| Guess::new(0, &one)));
    assert_eq!((accuracy.classes[0].images, accuracy.top1), (4, 0.25));
    let page = page(&dataset, Predictions::Classes(&answers)).unwrap();
    let row = r#"<td>class 0<td>4<td class=bar style="--share:25.0%">0.250<td>class 1 (2)"#;
    assert!(page.contains(row), "{page}");
}

#[test]
fn a_lost_picture_is_left_out_and_another_sets_scores_are_refused() {
    let folder = tempfile::tempdir().unwrap();
    let records = records(folder.path(), "image", 2);
    std::fs::remove_file(&records[0].path).unwrap();
    let (smaller, dataset) = (dataset("class", records[1..].into()), dataset("class", records));
    let scores = BoxScores::new(&dataset, &[]).unwrap();
    let html = page(&dataset, Predictions::Boxes(&scores)).unwrap();
    assert!(!html.contains("image-0.png") && html.contains("image-1.png"));
    let refused = page(&smaller, Predictions::Boxes(&scores));
    assert!(matches!(refused, Err(Error::OtherImages { images: 1, predicted: 2, .. })));
}
