//! Folders that are classes, and those that only look like them.

use railkit_vision::dataset::LabelFormat;

use crate::sketch::{assert_read, sketched, summary};

const PETS: &str = "classes train: cat/a.jpg=cat dog/b.jpg=dog";

#[test]
fn unlabelled_images_and_results_are_no_class() {
    assert_read(&[
        ("cat/a.jpg dog/b.jpg _unlabeled/c.jpg", PETS),
        ("cat/a.jpg dog/b.jpg no_label/c.jpg", PETS),
        ("cat/a.jpg dog/b.jpg runs/predict-cls/exp2/c.jpg", PETS),
        (
            "train/cat/a.jpg train/dog/b.jpg train/no_label/c.jpg",
            "classes train: train/cat/a.jpg=cat train/dog/b.jpg=dog",
        ),
        (
            "data/cat/a.jpg data/dog/b.jpg docs/figure.png",
            "classes train: data/cat/a.jpg=cat data/dog/b.jpg=dog",
        ),
        (
            "no_label/a.jpg torn_label/b.jpg",
            "classes train: no_label/a.jpg=no_label torn_label/b.jpg=torn_label",
        ),
    ]);
}

#[test]
fn splits_lie_above_or_below_the_classes() {
    assert_read(&[
        (
            "cat/train/a.jpg cat/val/b.jpg dog/train/c.jpg dog/val/d.jpg",
            "classes train: cat/train/a.jpg=cat dog/train/c.jpg=dog val: cat/val/b.jpg=cat dog/val/d.jpg=dog",
        ),
        (
            "default/cat/a.jpg default/dog/b.jpg Validation/cat/c.jpg Validation/dog/d.jpg",
            "classes train: default/cat/a.jpg=cat default/dog/b.jpg=dog \
            val: Validation/cat/c.jpg=cat Validation/dog/d.jpg=dog",
        ),
        (
            "bus/city/a.jpg bus/school/b.jpg car/suv/c.jpg car/van/d.jpg train/diesel/e.jpg train/steam/f.jpg",
            "classes train: bus/city/a.jpg=bus bus/school/b.jpg=bus car/suv/c.jpg=car car/van/d.jpg=car \
            train/diesel/e.jpg=train train/steam/f.jpg=train",
        ),
        (
            "cat/day1/a.jpg cat/day2/b.jpg dog/day1/c.jpg dog/day2/d.jpg",
            "classes train: cat/day1/a.jpg=cat cat/day2/b.jpg=cat dog/day1/c.jpg=dog dog/day2/d.jpg=dog",
        ),
    ]);
}

#[test]
fn doubtful_classes_are_refused_until_the_format_is_named() {
    let two = "one/a.jpg one/b.jpg two/c.jpg";
    for (sketch, refusal, class) in [
        ("cat/a.jpg dog/b.jpg test/c.jpg", " !test", "=test"),
        ("images/a.jpg tables/b.jpg text/c.jpg", "--label-format classes", "=images"),
        ("day/cat/a.jpg day/dog/b.jpg night/cat/c.jpg", "\"day/cat\"", "=night"),
        (&format!("{two} | tags.csv = image,label\na.jpg,cat\nb.jpg,dog"), "tags.csv", "=one"),
        (
            &format!("{two} | train.txt = one/a.jpg 0\none/b.jpg 1\ntwo/c.jpg 1"),
            "train.txt",
            "=one",
        ),
        (
            &format!(r#"{two} | labels.json = {{"labels": {{"one/a": 0, "one/b": 1}}}}"#),
            "labels.json",
            "=one",
        ),
        (&format!("{two} | tags.csv = image,label\na.jpg,ill\nc.jpg,ill"), "tags.csv", "=one"),
    ] {
        let folder = sketched(sketch);
        let found = summary(&folder, "", None);
        assert!(found.contains(refusal) && !found.contains(class), "{found}");
        let found = summary(&folder, "", Some(LabelFormat::Classes));
        assert!(found.contains(class) && !found.contains('!'), "{found}");
    }
    assert_read(&[("cat/a.jpg dog/b.jpg | tags.csv = image,label\na.jpg,0\nb.jpg,1", PETS)]);
}
