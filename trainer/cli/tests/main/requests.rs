//! What the user said is what runs, and a run touches nothing else.

use std::fs;

use railkit_checkpoint::Weights;
use serde_json::{Value, json};

use crate::binary::railkit;
use crate::project::{Project, command};

fn with_data() -> Project {
    let project = Project::new();
    project.write("d", "train", 1..17);
    project
}

fn rates(project: &Project, run: &str) -> Vec<f64> {
    let text = fs::read_to_string(project.path(run).join("metrics.jsonl")).unwrap();
    let rows = text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    rows.filter_map(|row| row["lr"].as_f64()).collect()
}

#[test]
fn tuning_keeps_the_runs_network_size_and_transforms() {
    let project = with_data();
    project.train("-c tiny.yml --data d --image-size 64x32 --output-dir run -u train_dataloader.dataset.transforms.ops.1.around_object=0.25");
    project.write("more", "train", 17..25);
    project.train("-t run --data more --epochs 2 --output-dir tuned");
    let [run, tuned] = ["run", "tuned"].map(|run| project.config(run));
    for key in
        ["/TinyNet", "/CenterNet", "/eval_spatial_size", "/train_dataloader/dataset/transforms"]
    {
        assert_eq!(tuned.pointer(key).unwrap(), run.pointer(key).unwrap(), "{key}");
    }
    assert_eq!(tuned["epochs"], 2);
    assert!(project.train("-c tuned --test-only").contains("tuned/model_best.safetensors"));
}

#[test]
fn a_repeated_command_line_adds_to_a_list_once() {
    let project = with_data();
    project.train("-c tiny.yml --data d --output-dir first");
    let words = "-t first --data d --epochs 1 --output-dir run -r -u train_dataloader.dataset.transforms.ops+=RandomVerticalFlip";
    for _ in 0..2 {
        project.train(words);
        assert_eq!(project.config("run").to_string().matches("VerticalFlip").count(), 1);
    }
}

#[test]
fn runs_and_folds_never_share_a_folder() {
    let project = with_data();
    let start = "-c tiny.yml --data d --output-dir";
    project.train(&format!("{start} run"));
    project.train(&format!("{start} cv --folds 2 --fold 0"));
    fs::create_dir(project.path("own")).unwrap();
    fs::write(project.path("own/folds.yaml"), "mine: true").unwrap();
    for (words, held) in [
        ("run --folds 2", "a run"),
        ("cv", "the folds"),
        ("cv --folds 3 --fold 1", "another number"),
        ("own --folds 2", "folds.yaml"),
    ] {
        assert!(project.refusal(&format!("{start} {words}")).contains(held), "{words}");
    }
    assert!(project.refusal("--output-dir cv -r").contains("add --folds 2"));
    assert!(project.refusal("--test-only -t cv").contains("cv/fold0"));
}

#[test]
fn an_override_that_would_have_no_effect_is_an_error() {
    let project = with_data();
    for (words, named) in [
        ("num_classes=7", "num_classes"),
        ("ResNet.depth=50", "ResNet"),
        ("ema={type:ModelEMA,decay:0.9}", "ema"),
        ("train_dataloader.dataset.images=4", "images"),
        ("model.type=CenterNet model.neck=4 CenterNet.neck=16", "CenterNet.neck"),
        ("optimizer.freeze=[backbon.stem]", "backbon.stem"),
        ("tuning=w.pth pretrained=true", "pretrained"),
    ] {
        let error = project.refusal(&format!("-c tiny.yml --data d -u {words}"));
        assert!(error.contains(named), "{words}: {error}");
    }
}

#[test]
fn the_warm_up_counts_optimiser_steps_and_fits_the_run() {
    let project = Project::new();
    let run = "-c tiny.yml --data d --val-data v --epochs 12 -u print_freq=1 accum_grad_iters=2";
    project.write("d", "train", 1..9);
    project.write("v", "val", 9..10);
    for (folder, more) in [("a", ""), ("b", " lr_warmup_scheduler.warmup_duration=2000")] {
        project.train(&format!("--output-dir {folder} {run}{more}"));
        let rates = rates(&project, folder);
        assert_eq!((rates.len(), &rates[..2]), (24, &[0.0015, 0.003][..]));
    }
}

#[test]
fn a_crowded_image_raises_the_models_cap() {
    let project = with_data();
    project.edit("d/train.json", |file| {
        let boxes = (0..150).map(|n| json!({"id": 1000 + n, "image_id": 1, "category_id": 1, "bbox": [n % 15 * 2, n / 15 * 2, 2, 2]}));
        file["annotations"].as_array_mut().unwrap().extend(boxes);
    });
    project.train("-c tiny.yml --data d --output-dir run");
    assert!(
        project.config("run")["CenterNetPostprocessor"]["num_top_queries"].as_u64().unwrap() >= 150
    );
}

#[test]
fn a_norm_over_one_value_is_refused() {
    let project = with_data();
    let error = project.refusal("-c tiny.yml --data d --batch-size 1 -u TinyNet.stages=4");
    assert!(error.contains("batch norm gets one value"), "{error}");
}

#[test]
fn a_saved_config_works_from_any_folder_and_shared_files_hold_no_path() {
    let project = with_data();
    project.write("d", "val", 17..19);
    let coco = |split| {
        format!(
            "{split}_dataloader:\n  dataset: {{type: CocoDetection, ann_file: d/{split}.json}}\n"
        )
    };
    fs::write(
        project.path("own.yml"),
        format!("__include__: [tiny.yml]\n{}{}", coco("train"), coco("val")),
    )
    .unwrap();
    project.train("-c own.yml --output-dir run");
    fs::create_dir(project.path("elsewhere")).unwrap();
    project.train_in(&project.path("elsewhere"), "-c ../run --output-dir again");
    let log = project.train_in(&project.path("elsewhere"), "-c ../run -r --epochs 2");
    assert!(log.contains("epoch 2/2") && !log.contains("epoch 1/2"), "{log}");

    let here = project
        .path("")
        .components()
        .next_back()
        .unwrap()
        .as_os_str()
        .to_string_lossy()
        .into_owned();
    for file in ["model_best.safetensors", "model_last.safetensors", "report.html"] {
        let bytes = fs::read(project.path("run").join(file)).unwrap();
        assert!(!String::from_utf8_lossy(&bytes).contains(&here), "{file}");
    }
}

#[test]
fn an_unused_secret_reaches_no_file() {
    let project = with_data();
    project.train("-c tiny.yml --data d --output-dir first");
    let saved = fs::read_to_string(project.path("first/config.yaml")).unwrap();
    let body = saved.split_once('\n').unwrap().1;
    let hydra = format!("defaults: [_self_]\n{body}wandb: {{api_key: '${{oc.env:KEY}}'}}\n");
    fs::write(project.path("secret.yaml"), hydra).unwrap();
    let mut command = railkit(&project.path(""), &command("-c secret.yaml --output-dir run"));
    let output = command.env("KEY", "made-up-4711").output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let files = ["config.yaml", "logs/rank0.log", "model_last.safetensors", "report.html"];
    let files = files.map(|file| fs::read(project.path("run").join(file)).unwrap());
    for bytes in files.into_iter().chain([output.stdout, output.stderr]) {
        assert!(!String::from_utf8_lossy(&bytes).contains("made-up-4711"));
    }
}

#[test]
fn the_users_own_files_are_replaced_only_by_force() {
    let project = with_data();
    fs::create_dir(project.path("trial")).unwrap();
    fs::write(project.path("trial/report.html"), "mine").unwrap();
    let words = "-c tiny.yml --data d --output-dir trial";
    for resume in ["", " -r"] {
        assert!(project.refusal(&format!("{words}{resume}")).contains("report.html"));
    }
    assert_eq!(fs::read_dir(project.path("trial")).unwrap().count(), 1);
    project.train(&format!("{words} --force"));
    assert!(project.refusal(&format!("{words} --force")).contains("earlier run"));
}

#[test]
fn the_results_and_the_threshold_are_those_of_the_best_weights() {
    let project = with_data();
    // The lowest score is the best here, so that the best weights are not the last.
    let log = project.train("-c tiny.yml --data d --epochs 30 --output-dir run -u best_mode=min best_metric=AP50 eval_freq=5 optimizer.lr=0.02");
    assert!(!log.contains("after epoch 30"), "{log}");
    project.train("--test-only -t run --output-dir scored");
    assert_eq!(project.json("run/detections.json"), project.json("scored/detections.json"));
    let threshold =
        |file| Weights::load(project.path("run").join(file)).unwrap().metadata.remove("threshold");
    let last = threshold("model_last.safetensors").unwrap();
    assert_ne!(threshold("model_best.safetensors").as_ref(), Some(&last));
    let log = project.train("--test-only -t run/model_last.safetensors --output-dir last");
    assert!(
        log.contains(&format!("threshold {:.3}", last.parse::<f64>().unwrap())),
        "{last}: {log}"
    );
}

#[test]
fn a_resumed_run_keeps_what_its_recipe_said_when_it_began() {
    let project = with_data();
    let earlier = "optimizer.lr=0.002 CenterNet.stride=2 CenterNetPostprocessor.box_voting=false \
        ~train_dataloader.class_balance ~train_dataloader.dataset.transforms.ops.1";
    project.train(&format!("-c tiny.yml --data d --output-dir run -u {earlier}"));
    let mut expected = project.config("run");
    project.train("-c tiny.yml --data d --output-dir run -r --epochs 2");
    expected["epochs"] = 2.into();
    assert_eq!(project.config("run"), expected);
    project.train("-c tiny.yml --data d --output-dir run -r --epochs 3 -u optimizer.lr=0.001");
    assert_eq!(project.config("run")["optimizer"]["lr"], 0.001);
}

#[test]
fn tuning_asks_the_new_data_whether_it_may_be_mirrored() {
    let project = with_data();
    let mirror = |run| {
        project.config(run)["train_dataloader"]["dataset"]["transforms"]["ops"][2]["p"].clone()
    };
    project.train(
        "-c tiny.yml --data d --output-dir run -u train_dataloader.dataset.transforms.ops.2.p=0.5",
    );
    // So few objects prove nothing.
    project.write("more", "train", 17..25);
    project.train("-t run --data more --epochs 1 --output-dir tuned");
    assert_eq!([mirror("run"), mirror("tuned")], [0.5, 0.0]);
}

#[test]
fn a_resumed_run_keeps_its_derived_input_size() {
    let project = with_data();
    let words = "-c tiny.yml --data d --output-dir run -r -u image_size=auto";
    project.train(words);
    let first = project.config("run");
    assert!(first["eval_spatial_size"].is_array());
    assert!(!project.train(words).contains("changed config"));
    assert_eq!(project.config("run"), first);
}
