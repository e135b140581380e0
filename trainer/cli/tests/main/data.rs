//! `railkit data`, `railkit eval`, and loaders as configs describe them.

use std::path::Path;

use railkit::data::{Loader, LoaderOptions, LoaderSpec};
use railkit_registry::Arguments;
use railkit_trainer::{Ranks, TrainData};
use railkit_vision::dataset::Shapes;
use railkit_vision::{Batch, Image, Size};
use serde_json::{Value, json};

use crate::binary::{fails, railkit, succeeds};

/// A folder with a COCO set of six training images, and none for validation, in `set`.
fn with_shapes() -> tempfile::TempDir {
    let (folder, mut shapes) = (tempfile::tempdir().unwrap(), Shapes::default());
    (shapes.images, shapes.width, shapes.height) = (6, 64, 32);
    shapes.write(&folder.path().join("set"), "train").unwrap();
    folder
}

fn read_json(path: &Path) -> Value {
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

fn open(loader: Value, training: bool, ranks: Ranks) -> anyhow::Result<Loader> {
    let registry = railkit::components::builtin()?;
    let spec: LoaderSpec =
        registry.scope(&json!({"loader": loader}))?.build("loader", &Arguments::new())?;
    let mut options = LoaderOptions::new(training);
    options.ranks = ranks;
    Loader::new(&spec, railkit::data::read(&spec)?, &options)
}

fn batches(loader: Value, count: usize) -> Vec<Batch> {
    let mut loader = open(loader, true, Ranks::ALONE).unwrap();
    loader.batches_from(0).unwrap().take(count).map(Result::unwrap).collect()
}

#[test]
fn check_counts_a_sound_set_and_names_each_bad_file() {
    let folder = with_shapes();
    let here = folder.path();
    let report: Value =
        serde_json::from_str(&succeeds(here, &["data", "check", "set", "--json"])).unwrap();
    let train = &report["splits"]["train"];
    let boxes: u64 =
        train["classes"].as_array().unwrap().iter().map(|c| c["boxes"].as_u64().unwrap()).sum();
    assert_eq!(
        boxes as usize,
        read_json(&here.join("set/train.json"))["annotations"].as_array().unwrap().len()
    );
    assert_eq!((&train["images"], &train["problems"]), (&json!(6), &json!([])));

    let image = here.join("set/train/000002.png");
    std::fs::write(&image, &std::fs::read(&image).unwrap()[..500]).unwrap();
    assert!(fails(here, &["data", "check", "set", "--quick"]).contains("000002.png"));
    std::fs::remove_file(here.join("set/train/000005.png")).unwrap();
    let output = railkit(here, &["data", "check", "set"]).output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    assert_eq!(output.status.code(), Some(1));
    for words in ["COCO JSON", "4 usable images", "000002.png: the PNG is truncated", "000005.png"]
    {
        assert!(text.contains(words), "{text}");
    }
}

#[test]
fn a_class_name_cannot_steer_the_terminal() {
    let folder = with_shapes();
    let file = folder.path().join("set/train.json");
    let text = std::fs::read_to_string(&file).unwrap().replace("ellipse", r"\u001b[2Jell\nipse");
    std::fs::write(file, text).unwrap();
    assert!(succeeds(folder.path(), &["data", "check", "set"]).contains(r"\u{1b}[2Jell\nipse"));
}

#[test]
fn preview_draws_a_batch_and_points_at_a_misspelt_key() {
    let folder = with_shapes();
    let words = ["data", "preview", "set", "--batches", "1", "--image-size", "96x192", "-u"];
    let listed =
        succeeds(folder.path(), &[&words[..], &["train_dataloader.total_batch_size=2"]].concat());
    let sheet = Image::open(folder.path().join(listed.trim())).unwrap();
    assert_eq!(sheet.size(), Size::new(2 * 196 + 4, 104));
    let message = fails(folder.path(), &[&words[..], &["train_dataloader.shufle=true"]].concat());
    assert!(message.contains("`shuffle`"), "{message}");
}

#[test]
fn eval_scores_the_labels_as_perfect_and_refuses_other_files() {
    let folder = with_shapes();
    let mut rows = read_json(&folder.path().join("set/train.json"))["annotations"].take();
    rows.as_array_mut().unwrap().iter_mut().for_each(|row| row["score"] = json!(0.75));
    std::fs::write(folder.path().join("found.json"), rows.to_string()).unwrap();
    let words = ["eval", "--gt", "set/train.json", "--results", "found.json"];
    assert!(
        succeeds(folder.path(), &words).contains("threshold 0.750: precision 1.000, recall 1.000")
    );
    let scores: Value =
        serde_json::from_str(&succeeds(folder.path(), &[&words[..], &["--json"]].concat()))
            .unwrap();
    assert_eq!(
        (&scores["stats"]["AR100"], &scores["stats"]["AP_large"]),
        (&json!(1.0), &json!(-1.0))
    );
    assert!(scores["per_category"]["1"]["AP50"].as_f64().unwrap() > 0.999_999);
    let message =
        fails(folder.path(), &["eval", "--gt", "found.json", "--results", "set/train.json"]);
    assert!(message.contains("found.json"), "{message}");
}

#[test]
fn a_missing_image_stops_a_loader_unless_it_skips() {
    let folder = with_shapes();
    std::fs::remove_file(folder.path().join("set/train/000005.png")).unwrap();
    let dataset =
        json!({"type": "CocoDetection", "ann_file": folder.path().join("set/train.json")});
    let mut block = json!({"type": "DataLoader", "dataset": dataset, "batch_size": 2});
    let message = open(block.clone(), true, Ranks::ALONE).err().unwrap().to_string();
    assert!(message.contains("000005.png") && message.contains("on_bad_file"), "{message}");
    block["on_bad_file"] = json!("skip");
    assert_eq!(open(block, true, Ranks::ALONE).unwrap().dataset().len(), 5);
}

#[test]
fn a_policy_and_multi_scale_end_at_their_epochs() {
    let transforms = json!({
        "type": "Compose",
        "ops": [{"type": "RandomHorizontalFlip", "p": 1}],
        "policy": {"name": "stop_epoch", "epoch": 1, "ops": ["RandomHorizontalFlip"]},
    });
    let block = json!({
        "type": "DataLoader",
        "dataset": {"type": "Shapes", "images": 2, "transforms": transforms},
        "collate_fn": {"type": "BatchImageCollateFunction", "scales": [64], "stop_epoch": 2},
        "batch_size": 2,
    });
    let scales: Vec<f32> =
        batches(block, 3).iter().map(|batch| batch.images[0].mapping.scale[0]).collect();
    assert_eq!(scales, [-0.5, 0.5, 1.0]);
}

#[test]
fn mixed_data_sets_keep_their_transforms_and_ratios() {
    let part = |side| json!({"type": "Shapes", "images": 4, "transforms": [{"type": "Resize", "size": [side, side]}]});
    let dataset = json!({"type": "Mixed", "datasets": [part(8), part(16)], "ratios": [3, 1]});
    let all = batches(json!({"type": "DataLoader", "dataset": dataset, "batch_size": 2}), 200);
    for batch in &all {
        assert!(batch.images.iter().all(|image| batch.size.width == [8, 16][image.index / 4]));
    }
    let first = all.iter().filter(|batch| batch.size.width == 8).count();
    assert!((130..=170).contains(&first), "{first}");
}

#[test]
fn evaluation_reads_each_image_once_whatever_the_block_says() {
    let block = json!({
        "type": "DataLoader", "dataset": {"type": "Shapes", "images": 3},
        "total_batch_size": 6, "shuffle": true, "drop_last": true,
    });
    let mut read = Vec::new();
    for rank in 0..4 {
        let loader =
            open(block.clone(), false, Ranks { rank, world_size: 4, ..Ranks::ALONE }).unwrap();
        read.extend(loader.reader().epoch(0).flat_map(|batch| batch.unwrap().indices));
    }
    read.sort_unstable();
    assert_eq!(read, [0, 1, 2]);
}

#[test]
fn a_loader_takes_idle_cores_only_if_its_block_names_no_workers() {
    let registry = railkit::components::builtin().unwrap();
    let workers = |given: Option<usize>, cores| {
        let loader = json!({"type": "DataLoader", "dataset": {"type": "Shapes"}, "batch_size": 1, "num_workers": given});
        let scope = registry.scope(&json!({"loader": loader})).unwrap();
        let mut spec: LoaderSpec = scope.build("loader", &Arguments::new()).unwrap();
        spec.use_cores(cores);
        spec.settings.workers
    };
    assert_eq!(
        [workers(None, 1), workers(None, 16), workers(None, 200), workers(Some(3), 16)],
        [2, 16, 32, 3]
    );
}
