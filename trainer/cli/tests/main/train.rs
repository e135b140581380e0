//! `railkit train`.

use std::fs;
use std::path::Path;

use railkit_vision::dataset::Shapes;
use railkit_vision::{Image, Size};
use serde_json::Value;

use crate::binary::{fails, railkit, succeeds};

/// Makes `shapes` a run of a second.
const SMALL: &str = "-d cpu --image-size 64x64 --batch-size 4 -u TinyNet.width=8 CenterNet.neck=16";
const GENERATED: &str = "train_dataloader.dataset.images=16 val_dataloader.dataset.images=4";

fn words(line: &str) -> Vec<&str> {
    line.split(' ').collect()
}

fn train(folder: &Path, flags: &str) -> String {
    succeeds(folder, &words(&format!("train -c shapes {flags} {SMALL} {GENERATED}")))
}

fn rows(run: &Path, split: &str) -> Vec<Value> {
    let text = fs::read_to_string(run.join("metrics.jsonl")).unwrap();
    let rows = text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    rows.filter(|row| row["split"] == split).collect()
}

fn saved(run: &Path) -> Value {
    railkit_config::Loader::new().load(run.join("config.yaml")).unwrap().to_value()
}

fn write_shapes(folder: &Path, images: usize) {
    let mut shapes = Shapes::default();
    (shapes.images, shapes.width, shapes.height) = (images, 48, 32);
    shapes.write(folder, "train").unwrap();
}

#[test]
fn a_config_can_ask_for_one_cycle_and_amsgrad() {
    let folder = tempfile::tempdir().unwrap();
    let cycle = "lr_scheduler.type=OneCycleLR lr_scheduler.max_lr=0.5 lr_scheduler.pct_start=0.5";
    let others = "lr_warmup_scheduler=null optimizer.amsgrad=true print_freq=1";
    train(folder.path(), &format!("--epochs 1 --output-dir run -u {cycle} {others}"));

    // torch's `OneCycleLR(max_lr=0.5, total_steps=4, pct_start=0.5)`.
    let (run, torch) = (folder.path().join("run"), [0.02, 0.5, 0.250001, 2e-6]);
    let rates = Vec::from_iter(rows(&run, "train").iter().map(|row| row["lr"].as_f64().unwrap()));
    assert_eq!(rates.len(), torch.len());
    assert!(rates.iter().zip(torch).all(|(ours, it)| (ours / it - 1.0).abs() < 1e-6), "{rates:?}");
    let state = run.join("checkpoints/step-00000004/optimizer.safetensors");
    let state = railkit_checkpoint::Checkpoint::open(state).unwrap();
    assert!(state.tensors().any(|(name, _)| name.starts_with("max_exp_avg_sq.")));
}

#[test]
fn a_run_fills_its_folder_and_is_never_overwritten() {
    let temporary = tempfile::tempdir().unwrap();
    let (here, run) = (temporary.path(), temporary.path().join("runs/shapes"));
    let result = train(here, "--epochs 2");
    assert!(result.contains("AP50") && result.contains("runs/shapes"), "{result}");
    let files =
        "model_best.safetensors model_last.safetensors detections.json report.html logs/rank0.log";
    words(files).iter().for_each(|file| assert!(run.join(file).is_file(), "{file}"));
    assert_eq!(rows(&run, "val").last().unwrap()["step"], 8);
    assert_eq!(saved(&run)["num_classes"], 3);

    let weights = |run: &str| fs::read(here.join(run).join("model_last.safetensors")).unwrap();
    assert!(train(here, "--epochs 2 --threads 1").contains("runs/shapes-2"));
    assert!(weights("runs/shapes") == weights("runs/shapes-2"));
    let refusal = fails(here, &words("train -c shapes -d cpu --output-dir runs/shapes"));
    assert!(refusal.contains("runs/shapes"), "{refusal}");
    assert_eq!(saved(&run)["epochs"], 2);

    // The folder alone says how to go on, and the weights alone how to evaluate.
    succeeds(here, &words("train --output-dir runs/shapes -r --epochs 3 -d cpu"));
    let last = rows(&run, "val").pop().unwrap();
    assert_eq!(last["step"], 12);
    succeeds(here, &words("train --test-only -t runs/shapes/model_last.safetensors -d cpu"));
    assert_eq!(rows(&here.join("runs/evaluation"), "val")[0]["AP50"], last["AP50"]);
}

#[test]
fn the_console_sums_up_in_plain_lines_and_profiles() {
    let temporary = tempfile::tempdir().unwrap();
    let line = format!("train -c shapes --epochs 1 --profile {SMALL} {GENERATED}");
    let output = railkit(temporary.path(), &words(&line)).output().unwrap();
    let console = String::from_utf8(output.stderr).unwrap();
    for part in [
        "CenterNet on TinyNet",
        "16 images",
        "ellipse",
        "AdamW, lr",
        "images/s",
        "waiting for data",
    ] {
        assert!(console.contains(part), "{part} is missing from:\n{console}");
    }
    assert!(!console.contains(['\u{1b}', '\r']) && !console.contains("warning"), "{console}");
}

#[test]
fn all_faults_come_together_and_leave_no_folder() {
    let temporary = tempfile::tempdir().unwrap();
    let here = temporary.path();
    fs::write(here.join("file"), "").unwrap();
    let config =
        "__include__: ['builtin:centernet_r18.yml']\nepocs: 3\noptimizer:\n  weight_decy: 0.1\n";
    fs::write(here.join("mine.yml"), config).unwrap();
    let errors = fails(here, &words("train -c mine.yml --data nowhere --output-dir file/run"));
    for part in ["mine.yml:4:3", "`weight_decay`?", "`epochs`?", "nowhere", "file/run"] {
        assert!(errors.contains(part), "{part} is missing from:\n{errors}");
    }
    let errors = fails(here, &words("train -c centernet_r18 --data nowhere -d cpu"));
    assert!(errors.contains("nowhere") && errors.contains("pretrained=false"), "{errors}");
    assert!(fails(here, &words("train -c centernet_r18")).contains("--data"));
    assert!(fails(here, &words("train -c shape")).contains("`shapes`?"));
    assert!(fails(here, &words("train -c shapes -u colour=red")).contains("nothing uses `colour`"));
    assert!(fails(here, &words("train -c shapes -d cuda:4000")).contains("CUDA"));
    assert!(!here.join("runs").exists());
}

#[test]
fn a_data_folder_settles_sizes_and_folds() {
    let temporary = tempfile::tempdir().unwrap();
    let here = temporary.path();
    write_shapes(&here.join("data"), 10);
    let line = "train --data data --folds 2 --epochs 1 --output-dir cv -d cpu -u CenterNet.backbone=TinyNet ~ResNet";
    succeeds(here, &words(line));
    let log = fs::read_to_string(here.join("cv/fold1/logs/rank0.log")).unwrap();
    assert!(
        log.contains("COCO JSON with train in train.json") && log.contains("held out"),
        "{log}"
    );
    for fold in [0, 1] {
        let config = saved(&here.join(format!("cv/fold{fold}")));
        assert_eq!(config["eval_spatial_size"], serde_json::json!([64, 96]));
        let record = fs::read_to_string(here.join(format!("cv/fold{fold}/split.json"))).unwrap();
        let trained = record.matches(r#""split":"train""#).count();
        assert_eq!(config["train_dataloader"]["total_batch_size"], 1 << trained.ilog2());
        assert_eq!(config["val_dataloader"]["dataset"]["fold"], fold);
    }
}

#[test]
fn class_folders_train_a_classifier_and_tune_from_other_classes() {
    let temporary = tempfile::tempdir().unwrap();
    let here = temporary.path();
    for (data, classes) in [("two", 2), ("three", 3)] {
        for (class, image) in
            (0..classes).flat_map(|class| (0..10).map(move |image| (class, image)))
        {
            let (folder, mut color) = (here.join(format!("{data}/colour {class}")), [image; 3]);
            color[class] = 200;
            fs::create_dir_all(&folder).unwrap();
            Image::filled(Size::new(8, 8), color)
                .unwrap()
                .save(folder.join(format!("{image}.png")))
                .unwrap();
        }
    }
    let flags = "-d cpu --image-size 32 --batch-size 8 -u Classifier.backbone=TinyNet TinyNet.stages=1 ~ResNet";
    succeeds(here, &words(&format!("train --data two --epochs 20 --output-dir first {flags}")));
    assert_eq!(rows(&here.join("first"), "val").last().unwrap()["accuracy"], 1.0);
    succeeds(
        here,
        &words(&format!("train --data three -t first --epochs 1 --output-dir second {flags}")),
    );
    let log = fs::read_to_string(here.join("second/logs/rank0.log")).unwrap();
    assert!(log.contains("head for other classes"), "{log}");
    let alone = fails(here, &words("train -c classifier_small --data two --batch-size 1 -d cpu"));
    assert!(alone.contains("batches of one image"), "{alone}");
    assert!(fails(here, &words("train -c shapes --data two -d cpu")).contains("class folders"));
}

#[test]
fn a_lavis_config_trains_by_iteration() {
    let temporary = tempfile::tempdir().unwrap();
    let options = "--options run.max_iters=6 run.iters_per_inner_epoch=3 run.batch_size_train=2 run.log_freq=1";
    let config = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/lavis.yaml");
    succeeds(
        temporary.path(),
        &[&["train", "-d", "cpu", "--image-size", "32", "--cfg-path", config], &words(options)[..]]
            .concat(),
    );
    let run = temporary.path().join("runs/lavis");
    let steps: Vec<_> = rows(&run, "val").iter().map(|row| row["step"].clone()).collect();
    assert_eq!(steps, [3, 6]);
    assert_eq!(rows(&run, "train")[0]["lr"], 1e-5);
}

#[test]
fn recipes_and_components_are_listed() {
    let here = Path::new(".");
    assert!(succeeds(here, &words("list recipes")).contains("centernet_r50"));
    let optimizers = succeeds(here, &words("list components optimizer"));
    assert!(
        optimizers.contains("lr: number = 0.001") && !optimizers.contains("Resize"),
        "{optimizers}"
    );
    assert!(fails(here, &words("list components AdamV")).contains("did you mean"));
}
