//! Starting from weights, and averaging them: what must fit, and how classes are joined.

use std::fs;
use std::path::Path;

use railkit_checkpoint::{Tensor, Weights};
use railkit_vision::{Image, Size};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::binary::{fails, succeeds};

/// One epoch that leaves the weights as they were loaded.
const STILL: &str = "-d cpu --threads 1 --epochs 1 --image-size 32x32 --batch-size 2 \
    -u optimizer.lr=1e-30 TinyNet.width=4";
const DETECTOR: &str = "train -c shapes -u CenterNet.neck=8 \
    train_dataloader.dataset.images=2 val_dataloader.dataset.images=2";

fn words(line: &str) -> Vec<&str> {
    line.split_whitespace().collect()
}

/// A folder with a detector's run in `donor`, and its weights.
fn donor() -> (TempDir, Weights) {
    let folder = tempfile::tempdir().unwrap();
    let weights = train(folder.path(), DETECTOR, "donor", &["--seed", "7"]);
    (folder, weights)
}

fn train(folder: &Path, start: &str, run: &str, flags: &[&str]) -> Weights {
    succeeds(folder, &[&words(start), &words(STILL), &["--output-dir", run][..], flags].concat());
    Weights::load(folder.join(run).join("model_last.safetensors")).unwrap()
}

fn refusal(folder: &Path, flags: &[&str]) -> String {
    fails(folder, &[&words(DETECTOR), &words(STILL), &["--output-dir", "no"][..], flags].concat())
}

/// The flags at the end of the line that has `start`, as a shell would pass them on.
fn advice<'a>(error: &'a str, start: &str) -> Vec<&'a str> {
    let line = error.lines().find(|line| line.contains(start)).expect(error);
    let line = &line[line.find(start).unwrap()..];
    line.split(' ').map(|word| word.trim_matches('\'')).collect()
}

fn renamed(weights: &Weights, rename: impl Fn(&str) -> Option<String>) -> Weights {
    let tensors = weights.tensors.iter().filter_map(|(name, t)| Some((rename(name)?, t.clone())));
    Weights { tensors: tensors.collect(), ..Weights::default() }
}

fn values(weights: &Weights, name: &str) -> Vec<f32> {
    weights.tensors[name].to_f32().unwrap()
}

fn class_names(weights: &Weights) -> Vec<String> {
    let classes: Vec<Value> = serde_json::from_str(&weights.metadata["categories"]).unwrap();
    classes.iter().map(|class| class["name"].as_str().unwrap().to_owned()).collect()
}

/// `weights` for these classes, where every value in a class's row of the head is its number.
fn with_classes(weights: &Weights, classes: &[(&str, f32)]) -> Weights {
    let mut weights = weights.clone();
    for name in ["heat.weight", "heat.bias"] {
        let mut shape = weights.tensors[name].shape().to_vec();
        shape[0] = classes.len();
        let rows =
            classes.iter().flat_map(|(_, number)| vec![*number; shape[1..].iter().product()]);
        weights
            .tensors
            .insert(name.into(), Tensor::from_f32(&shape, &rows.collect::<Vec<_>>()).unwrap());
    }
    let list = classes.iter().zip(1..).map(|((name, _), id)| json!({"id": id, "name": name}));
    weights.metadata.insert("categories".into(), list.collect::<Value>().to_string());
    weights
}

#[test]
fn a_known_class_keeps_its_row_and_a_new_one_starts_afresh() {
    let (folder, donor) = donor();
    let (names, here) = (class_names(&donor), folder.path());
    let (first, third) = (names[0].to_uppercase(), &*names[2]);
    let equally_many = [(third, 3.0), ("other", 9.0), (&first, 1.0)];
    let more = [(third, 8.0), (&first, 1.0), ("other", 9.0), (third, 3.0)];
    for (run, classes) in [("equal", &equally_many[..]), ("more", &more)] {
        with_classes(&donor, classes).save(here.join("w")).unwrap();
        let tuned = train(here, DETECTOR, run, &["-t", "w"]);
        assert_eq!(values(&tuned, "heat.bias"), [1.0, -4.0, 3.0]);
        let weight = values(&tuned, "heat.weight");
        assert!(weight[..8] == [1.0; 8] && weight[8] < 1.0 && weight[16..] == [3.0; 8]);
        assert_eq!(values(&tuned, "sides.weight"), values(&donor, "sides.weight"));
    }
}

#[test]
fn a_classifier_joins_its_classes_too_and_takes_a_detectors_backbone() {
    let (folder, detector) = donor();
    let here = folder.path();
    let mut shade = 0;
    for (data, classes) in [("first", ["b", "c"]), ("second", ["a", "b"])] {
        for place in ["train", "val"]
            .map(|split| classes.map(|class| format!("{data}/{split}/{class}")))
            .concat()
        {
            fs::create_dir_all(here.join(&place)).unwrap();
            shade += 20;
            Image::filled(Size::new(32, 32), [shade; 3])
                .unwrap()
                .save(here.join(place).join("1.png"))
                .unwrap();
        }
    }
    let start =
        "train -c classifier_small -u TinyNet.stages=3 TinyNet.stem_stride=2 TinyNet.blocks=1";
    let first =
        train(here, start, "one", &["--data", "first", "--seed", "1", "-u", "pretrained=donor"]);
    assert_eq!(values(&first, "stem.0.weight"), values(&detector, "backbone.stem.0.weight"));
    let second = train(here, start, "two", &["--data", "second", "-t", "one"]);
    let (before, after) = (values(&first, "fc.bias"), values(&second, "fc.bias"));
    assert!(after[1] == before[0] && !before.contains(&after[0]), "{before:?} {after:?}");
}

#[test]
fn weights_that_leave_a_part_random_are_refused_with_advice_that_works() {
    let (folder, donor) = donor();
    let here = folder.path();
    let moved =
        renamed(&donor, |name| Some(name.replace("stage2", "res3").replace("stage3", "res4")));
    moved.save(here.join("moved")).unwrap();
    renamed(&moved, |name| Some(name.strip_prefix("backbone.")?.into()))
        .save(here.join("part"))
        .unwrap();
    for (key, flags) in [("tuning", ["-t", "moved"]), ("pretrained", ["-u", "pretrained=part"])] {
        let error = refusal(here, &flags);
        assert!(error.contains("--allow-missing backbone.stage2 backbone.stage3"), "{error}");
        let rules = advice(&error, &format!("-u '{key}_rules="));
        let whole = train(here, DETECTOR, key, &[&flags[..], &rules].concat());
        assert_eq!(
            values(&whole, "backbone.stage3.0.0.weight"),
            values(&donor, "backbone.stage3.0.0.weight")
        );
    }

    let allowing = |patterns| ["-t", "moved", "-u", patterns];
    let partial =
        train(here, DETECTOR, "partial", &allowing("allow_missing=['*.stage2', backbone.stage3]"));
    assert_eq!(values(&partial, "tower.0.weight"), values(&donor, "tower.0.weight"));
    assert!(refusal(here, &allowing("allow_missing=[backbone.stage2]")).contains("random"));
    assert!(refusal(here, &allowing("allow_missing=[nekc]")).contains("matches no tensor"));

    let mut headless = donor.clone();
    headless.tensors.retain(|name, _| !name.starts_with("heat."));
    headless.save(here.join("headless")).unwrap();
    assert!(refusal(here, &["-t", "headless"]).contains("--allow-missing heat"));
}

#[test]
fn a_backbone_loads_from_under_any_one_prefix_and_without_its_counters() {
    let (folder, donor) = donor();
    let here = folder.path();
    let under = |prefix: &str| {
        renamed(&donor, |name| {
            let name = name.strip_prefix("backbone.").filter(|name| !name.ends_with("tracked"))?;
            Some(format!("{prefix}{name}"))
        })
    };
    under("model.backbone.body.").save(here.join("one.pth")).unwrap();
    let mut both = under("student.");
    both.tensors.append(&mut under("teacher.").tensors);
    both.save(here.join("two.pth")).unwrap();

    let (as_whole, ambiguous) =
        (refusal(here, &["-t", "one.pth"]), refusal(here, &["-u", "pretrained=two.pth"]));
    let chosen = [vec!["-u", "pretrained=two.pth"], advice(&ambiguous, "-u pretrained_rules")];
    for (run, flags) in [("a", advice(&as_whole, "-u pretrained=")), ("b", chosen.concat())] {
        let started = train(here, DETECTOR, run, &flags);
        assert_eq!(
            values(&started, "backbone.stem.0.weight"),
            values(&donor, "backbone.stem.0.weight")
        );
    }
}

#[test]
fn values_that_are_not_finite_are_refused_by_name() {
    let (folder, mut weights) = donor();
    let here = folder.path();
    weights.tensors.retain(|name, _| !name.ends_with("num_batches_tracked"));
    weights.save(here.join("sound")).unwrap();
    succeeds(here, &words("export sound sound.onnx"));
    for value in [f32::NAN, f32::INFINITY] {
        weights
            .tensors
            .insert("sides.bias".into(), Tensor::from_f32([4], &[0.0, value, 0.0, 0.0]).unwrap());
        weights.save(here.join("w")).unwrap();
        for error in [refusal(here, &["-t", "w"]), fails(here, &words("export w w.onnx"))] {
            assert!(error.contains("NaN or infinite values in `sides.bias`"), "{error}");
        }
    }
}

#[test]
fn an_average_joins_classes_by_name_and_refuses_other_classes_and_models() {
    let (folder, mut donor) = donor();
    let here = folder.path();
    donor.metadata.insert("threshold".into(), "0.4".into());
    with_classes(&donor, &[("x", 1.0), ("y", 2.0), ("z", 3.0)]).save(here.join("a")).unwrap();
    with_classes(&donor, &[("y", 4.0), ("z", 5.0), ("X", 3.0)]).save(here.join("b")).unwrap();
    with_classes(&donor, &[("x", 1.0), ("y", 2.0), ("w", 3.0)]).save(here.join("c")).unwrap();
    succeeds(here, &words("ckpt average a b -o mean"));
    let mean = Weights::load(here.join("mean")).unwrap();
    assert_eq!(
        (class_names(&mean).concat(), values(&mean, "heat.bias")),
        ("yzX".into(), vec![3.0, 4.0, 2.0])
    );
    assert!(!mean.metadata.contains_key("threshold"));
    assert!(fails(here, &words("ckpt average a c -o mean")).contains("different classes"));

    // The same tensors at half the strides.
    train(here, DETECTOR, "finer", &words("-u TinyNet.stem_stride=1 CenterNet.stride=2"));
    assert!(fails(here, &words("ckpt average donor finer -o mean")).contains("stem_stride"));
    train(here, DETECTOR, "alike", &words("-u CenterNet.box_size=9"));
    succeeds(here, &words("ckpt average donor alike -o mean"));
}
