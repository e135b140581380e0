//! Which training images are held out.

use std::collections::BTreeSet;

use railkit_vision::dataset::{Annotation, HoldOut, Record, Side};
use railkit_vision::{Category, Dataset};

use crate::folder::Folder;

/// An image for each `(name, content, class)`. Only the files' bytes matter here.
fn dataset(images: impl IntoIterator<Item = (String, usize, usize)>) -> Dataset {
    let folder = Folder::new();
    let records = images.into_iter().zip(1..).map(|((name, content, class), id)| {
        let mut record = Record::new(id, folder.write(&name, content.to_string()));
        record.annotations.push(Annotation::new([0.0, 0.0, 4.0, 4.0], class));
        record
    });
    let categories = (0..40).map(|id| Category { id, name: format!("c{id}") }).collect();
    let mut dataset = Dataset::new("set", categories, records.collect()).unwrap();
    dataset.hash_images();
    dataset
}

fn numbered(numbers: impl IntoIterator<Item = usize>) -> Dataset {
    dataset(numbers.into_iter().map(|number| (format!("{number}.png"), number, 0)))
}

fn held(rule: HoldOut, dataset: &Dataset) -> BTreeSet<String> {
    let held = dataset.records().iter().zip(rule.choose(dataset, |_| None));
    let name = |record: &Record| record.path.file_stem().unwrap().to_string_lossy().into_owned();
    held.filter(|(_, held)| *held).map(|(record, _)| name(record)).collect()
}

#[test]
fn an_images_side_depends_on_its_own_bytes_alone() {
    let all = held(HoldOut::default(), &numbered(0..500));
    assert!((80..=120).contains(&all.len()), "{}", all.len());
    let mut kept = all.clone();
    kept.retain(|name| name.parse::<usize>().unwrap() % 3 == 0);
    assert_eq!(held(HoldOut::default(), &numbered((0..500).step_by(3).rev())), kept);
    let renamed = dataset((0..500).map(|number| (format!("x{number}.png"), number, 1)));
    assert_eq!(held(HoldOut::default(), &renamed), all.iter().map(|n| format!("x{n}")).collect());

    let mut reseeded = HoldOut::default();
    reseeded.seed = 1;
    assert_ne!(held(reseeded, &numbered(0..500)), all);
}

#[test]
fn the_rule_and_its_hash_are_those_that_stored_runs_rely_on() {
    let dataset = numbered(0..20);
    // From Python's `xxhash` package.
    assert_eq!(dataset.records()[0].digest(), Some(0xce8f15881282a4001982e3a7bb241055));
    assert_eq!(
        held(HoldOut::default(), &dataset),
        BTreeSet::from(["2", "12", "16"].map(String::from))
    );
}

#[test]
fn folds_hold_each_image_out_once() {
    let (dataset, mut seen) = (numbered(0..60), Vec::new());
    for fold in 0..4 {
        let mut rule = HoldOut::default();
        rule.fold = Some((fold, 4));
        seen.extend(held(rule, &dataset));
    }
    assert_eq!((seen.len(), BTreeSet::from_iter(seen).len()), (60, 60));
}

#[test]
fn copies_and_roboflows_versions_stay_together() {
    let copies = (0..120).map(|n| (format!("{}-{n}.png", n / 3), n / 3, 0));
    let versions = (0..120).map(|n| (format!("{}-frame_jpg.rf.{n:032x}.jpg", n / 3), n, 0));
    for dataset in [dataset(copies), dataset(versions)] {
        let held = HoldOut::default().choose(&dataset, |_| None);
        assert!(held.contains(&true));
        assert!(held.chunks(3).all(|copies| copies == [copies[0]; 3]));
    }
    let one_name = dataset((0..20).map(|n| (format!("image_jpg.rf.{n:032x}.jpg"), n, 0)));
    assert!(!held(HoldOut::default(), &one_name).is_empty());
}

#[test]
fn every_class_is_trained_on_and_some_image_is_held_out_if_it_can_be() {
    let singles = dataset((0..40).map(|n| (format!("{n}.png"), n, n)));
    assert_eq!(held(HoldOut::default(), &singles), BTreeSet::new());
    let one_pair = dataset((0..41).map(|n| (format!("{n}.png"), n, n % 40)));
    let of_pair = Vec::from_iter(held(HoldOut::default(), &one_pair));
    assert!(of_pair == ["0"] || of_pair == ["40"], "{of_pair:?}");
    for start in 0..30 {
        assert_eq!(held(HoldOut::default(), &numbered(start..start + 2)).len(), 1);
    }
}

#[test]
fn known_sides_go_before_the_rule() {
    let dataset = numbered(0..20);
    let side = |record: &Record| Some(if record.id <= 2 { Side::Val } else { Side::Train });
    assert_eq!(HoldOut::default().choose(&dataset, side), Vec::from_iter((0..20).map(|n| n < 2)));
    let held = HoldOut::default().choose(&dataset, |_| Some(Side::RatherVal));
    assert_eq!(held.iter().filter(|held| !**held).count(), 1);
}

#[test]
fn format_1_runs_get_the_split_that_they_had() {
    let records = (1..=20).map(|id| {
        let mut record = Record::new(id, format!("{id}.jpg").into());
        record.class = Some(usize::from(id > 15));
        record
    });
    let categories = (0..2).map(|id| Category { id, name: format!("c{id}") }).collect();
    let dataset = Dataset::new("set", categories, records.collect()).unwrap();
    let held = HoldOut::default().dealt_by_format_1(&dataset).into_iter().zip(1..);
    assert_eq!(Vec::from_iter(held.filter_map(|(held, id)| held.then_some(id))), [8, 12, 13, 20]);
}
