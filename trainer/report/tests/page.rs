//! The page, from scores that were made by hand or by chance.

use std::path::Path;

use railkit_report::{Error, Predictions, Report, Row};
use railkit_vision::dataset::{Annotation, Record};
use railkit_vision::eval::{Accuracy, BoxScores, Guess, ResultRow};
use railkit_vision::{Category, Dataset, Image, Size};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::Value;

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
fn pages_full_of(text: &str) -> [String; 2] {
    let folder = tempfile::tempdir().unwrap();
    let mut records = records(folder.path(), text, 1);
    (records[0].annotations, records[0].class) = (vec![Annotation::new(BOX, 0)], Some(0));
    let dataset = dataset(text, records);
    let wrong = ResultRow { image_id: 0, category_id: 1, bbox: BOX, score: 0.9 };
    let scores = BoxScores::new(&dataset, &[wrong]).unwrap();

    let mut report = Report::new(text);
    (report.summary, report.config) = (text.into(), text.into());
    (report.generator, report.predicted_split) = (text.into(), text.into());
    report.evaluations = vec![Row::new(text, 1, [(text, 0.5), ("other", 0.25)])];
    report.log = [1, 2].map(|step| Row::new("train", step, [(text, 2.0)])).into();
    report.log.extend([1, 2].map(|step| Row::new(text, step, [(text, 0.5)])));
    let pages = [Predictions::Boxes(&scores), Predictions::Classes(&[Some((1, 0.9))])];
    pages.map(|predictions| {
        report.predictions = Some((&dataset, predictions));
        report.to_html().unwrap()
    })
}

/// The page without its script's data, and that data.
fn parted(page: &str) -> (String, Value) {
    let (before, rest) = page.split_once("<script type=application/json id=data>").unwrap();
    let (data, after) = rest.split_once('<').unwrap();
    ([before, after].concat(), serde_json::from_str(data).unwrap())
}

/// Windows allows no such file names.
#[cfg(unix)]
#[test]
fn markup_in_class_file_split_and_metric_names_stays_text() {
    let markup = r#""'><!--<script><img src=x onerror=f()>&amp;{{x}}"#;
    let escaped =
        "&#34;&#39;&#62;&#60;!--&#60;script&#62;&#60;img src=x onerror=f()&#62;&#38;amp;{{x}}";
    for (plain, marked) in pages_full_of("NAME").iter().zip(pages_full_of(markup)) {
        let ((plain, _), (marked, data)) = (parted(plain), parted(&marked));
        for place in ["<td>NAME 0<td>", "title=\"NAME 0 as NAME 1", "<option value=1>NAME 1"] {
            assert!(plain.contains(place), "{place} is not in {plain}");
        }
        assert_eq!(marked, plain.replace("NAME", escaped));
        assert_eq!(data["classes"][1], format!("{markup} 1"));
        assert_eq!(data["images"][0]["name"], format!("{markup}-0.png"));
    }
}

/// How many of the page's detections reach its threshold and count as one of `kinds`.
fn kept(page: &str, kinds: &[&str]) -> f64 {
    let (_, data) = parted(page);
    let all = data["images"].as_array().unwrap().iter();
    let all = all.flat_map(|image| image["detections"].as_array().unwrap());
    let kept = all.filter(|one| one[2].as_f64() >= data["threshold"].as_f64());
    kept.filter(|one| kinds.contains(&one[3].as_str().unwrap())).count() as f64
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

        let wrong = kept(&page, &["class", "place", "both", "duplicate", "background"]);
        let boxes = scores.classes.iter().map(|class| class.boxes).sum::<usize>() as f64;
        let (hits, point) = (kept(&page, &["right"]), scores.suggested.unwrap());
        let shown = (hits / (hits + wrong), hits / boxes);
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
    assert_eq!(kept(&page, &["ignored"]), 2.0);
    assert!(!page.contains("class=confused"));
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
    let row = r#"<td>class 0<td>4<td class=bar style="--share:25.0%">0.250"#;
    assert!(page.contains(row) && page.contains("<td>0.400<td class=words>class 1 (2)"), "{page}");
    assert!(page.contains("title=\"class 0 as no answer: 25%\">1"), "{page}");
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

#[test]
fn only_a_confident_contradiction_is_a_possible_labelling_mistake() {
    let folder = tempfile::tempdir().unwrap();
    let mut records = records(folder.path(), "image", 5);
    records[..3].iter_mut().for_each(|record| record.annotations = vec![Annotation::new(BOX, 0)]);
    let dataset = dataset("class", records);
    // Right; right with a second class; another class; and twice where there is no label.
    let found = [(0, 0, 0.7), (1, 0, 0.7), (1, 1, 0.8), (2, 1, 0.8), (3, 0, 0.9), (4, 0, 0.6)];
    let found = found.map(|(image_id, category_id, score)| ResultRow {
        image_id,
        category_id,
        bbox: BOX,
        score,
    });
    let scores = BoxScores::new(&dataset, &found).unwrap();
    let page = page(&dataset, Predictions::Boxes(&scores)).unwrap();
    let listed = page.split("data-image=").skip(1).map(|row| row.split("<td>0.").next().unwrap());
    let wanted = [
        "3>image-3.png</button><td class=words><i>no label</i><td class=words>class 0",
        "2>image-2.png</button><td class=words>class 0<td class=words>class 1",
    ];
    assert_eq!(Vec::from_iter(listed), wanted);
}

#[test]
fn a_matrix_of_a_thousand_classes_keeps_those_with_errors() {
    let folder = tempfile::tempdir().unwrap();
    let path = records(folder.path(), "image", 1).remove(0).path;
    let categories = (0..1000).map(|id| Category { id, name: format!("class {id}") }).collect();
    let mut records: Vec<_> = (0..1000).map(|id| Record::new(id, path.clone())).collect();
    records.iter_mut().zip(0..).for_each(|(record, class)| record.class = Some(class));
    let dataset = Dataset::new("labels", categories, records).unwrap();
    let answers: Vec<_> = (0..1000).map(|class| Some((class.min(998), 0.9))).collect();
    let page = page(&dataset, Predictions::Classes(&answers)).unwrap();
    assert_eq!(page.matches("<th scope=row").count(), 101);
    assert!(page.contains("class 999 as class 998") && page.contains("other classes: 100%\">900"));
}
