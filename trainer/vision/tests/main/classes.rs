//! Which names are one class.

use railkit_vision::dataset::{Annotation, ProblemKind, Record};
use railkit_vision::{Category, Dataset};

fn categories(names: &[&str]) -> Vec<Category> {
    (0..).zip(names).map(|(id, &name)| Category { id, name: name.into() }).collect()
}

/// One image with a box of each of `classes`.
fn dataset(names: &[&str], classes: &[usize]) -> Dataset {
    let mut record = Record::new(1, "a.png".into());
    let boxed = |(&class, x)| Annotation::new([f64::from(x), 0.0, 1.0, 1.0], class);
    record.annotations = classes.iter().zip(0..).map(boxed).collect();
    Dataset::new("labels", categories(names), vec![record]).unwrap()
}

fn listed(dataset: &Dataset) -> Vec<(i64, &str)> {
    dataset.categories().iter().map(|class| (class.id, class.name.as_str())).collect()
}

fn labels(dataset: &Dataset) -> Vec<usize> {
    dataset.records().iter().flat_map(|record| &record.annotations).map(|one| one.class).collect()
}

#[test]
fn spellings_of_one_name_are_one_class_and_are_reported() {
    let dataset = dataset(&["big dog", "cat", "Big  Dog"], &[0, 0, 1, 2]);
    assert_eq!(
        (listed(&dataset), labels(&dataset)),
        (vec![(0, "big dog"), (1, "cat")], vec![0, 0, 1, 0])
    );
    let merged: Vec<_> = dataset.merged_categories().map(|(one, class)| (one.id, class)).collect();
    assert_eq!(merged, [(2, 0)]);
    let kinds: Vec<_> = dataset.problems().iter().map(|problem| problem.kind).collect();
    assert_eq!(kinds, [ProblemKind::SimilarClasses]);
}

#[test]
fn the_case_of_a_letter_is_its_meaning() {
    for names in [["a", "A"], ["letter_a", "letter_A"]] {
        assert_eq!(labels(&dataset(&names, &[0, 1])), [0, 1]);
    }
    assert_eq!(labels(&dataset(&["t-shirt", "T-shirt"], &[0, 1])), [0, 0]);
    let join = |own, known| Category::join(&categories(own), &categories(known));
    assert_eq!(join(&["A", "B"], &["a", "A", "b"]), [Some(1), None]);
    assert_eq!(join(&["A", "B"], &["b", "a"]), [Some(1), Some(0)]);
}

#[test]
fn an_unused_duplicate_yields_to_the_used_one() {
    for (used, id) in [(1, 1), (0, 0)] {
        let dataset = dataset(&["bolt", "bolt"], &[used]);
        assert_eq!((listed(&dataset), dataset.problems()), (vec![(id, "bolt")], vec![]));
    }
}

#[test]
fn a_model_with_duplicates_keeps_its_outputs() {
    let aligned = |mut dataset: Dataset, model: &[&str]| {
        assert_eq!(dataset.align_classes(&categories(model)), []);
        (labels(&dataset), dataset.categories().iter().map(|class| class.id).collect::<Vec<_>>())
    };
    let roboflow = ["bolt", "nut", "bolt"];
    assert_eq!(aligned(dataset(&roboflow, &[2, 1]), &roboflow), (vec![2, 1], vec![0, 1, 2]));
    assert_eq!(aligned(dataset(&["Bolt"], &[0]), &roboflow), (vec![2], vec![3, 1, 0]));
    assert_eq!(aligned(dataset(&roboflow, &[2]), &["BOLT", "nut"]), (vec![0], vec![2, 1]));
    let apart = ["Cat", "cat", "dog"];
    assert_eq!(aligned(dataset(&apart, &[0, 1, 1, 2]), &apart), (vec![0, 1, 1, 2], vec![0, 1, 2]));
}

#[test]
fn appended_classes_are_joined_and_get_free_ids() {
    let mut joined = dataset(&["cat", "Cat"], &[0, 0, 1]);
    joined.append(dataset(&["CAT", "owl", "Owl"], &[0, 1, 1, 2]));
    assert_eq!(labels(&joined), [0, 0, 0, 0, 1, 1, 1]);
    assert_eq!(listed(&joined), [(0, "cat"), (2, "owl")]);
}
