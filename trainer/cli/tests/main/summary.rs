//! `summary.json`, and `train --json`.

use std::fs;

use railkit_checkpoint::Weights;
use serde_json::{Value, json};

use crate::binary::succeeds;
use crate::project::{Project, command};

/// What `railkit train --json WORDS` prints, line by line.
fn train(project: &Project, words: &str) -> Vec<Value> {
    let output = succeeds(&project.path(""), &command(&format!("--json {words}")));
    output.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn with_data() -> Project {
    let project = Project::new();
    for (split, numbers) in [("train", 1..9), ("val", 9..13), ("test", 13..16)] {
        project.write("d", split, numbers);
    }
    project
}

#[test]
fn it_names_the_best_weights_with_their_scores_and_is_all_that_json_prints() {
    let project = with_data();
    let words =
        "-c tiny.yml --data d --output-dir run --epochs 30 -u eval_freq=10 optimizer.lr=0.02";
    let [mut printed] = train(&project, words).try_into().unwrap();
    assert_eq!(printed.as_object_mut().unwrap().shift_remove("folder").unwrap(), "run");
    let summary = project.json("run/summary.json");
    assert_eq!(printed, summary);
    assert_eq!((&summary["ending"], &summary["epochs"]), (&json!("completed"), &json!(30)));
    assert!(summary["seconds"].as_f64() > Some(0.0));

    let weights = project.path("run").join(summary["weights"].as_str().unwrap());
    let metadata = Weights::load(weights).unwrap().metadata;
    assert_eq!(metadata["threshold"], summary["threshold"].to_string());
    assert_eq!(metadata["epoch"], summary["best"]["epoch"].to_string());
    let splits = &summary["splits"];
    assert_eq!(splits["val"]["scores"]["AP"], summary["best"]["value"]);
    assert_eq!((&splits["val"]["images"], &splits["test"]["images"]), (&json!(4), &json!(3)));

    let [scored] = train(&project, "--test-only -t run --output-dir scored").try_into().unwrap();
    assert_eq!(scored["splits"], json!({"test": splits["test"]}));
    assert!(scored["weights"].is_null() && scored["best"].is_null());
}

#[test]
fn it_says_why_a_run_stopped_and_each_fold_has_its_line() {
    let project = Project::new();
    project.write("d", "train", 1..13);
    let early = "early_stopping.patience=1 early_stopping.min_delta=2";
    let words = format!("-c tiny.yml --data d --output-dir run --folds 2 --epochs 9 -u {early}");
    let folds = train(&project, &words);
    assert_eq!(folds.len(), 2);
    for summary in folds {
        assert!(summary["ending"] == "stopped_early" && summary["epochs"].as_u64() < Some(9));
    }
}

#[test]
fn a_summary_of_the_users_own_in_a_run_folder_is_replaced_only_by_force() {
    let project = with_data();
    project.train("-c tiny.yml --data d --output-dir run");
    let first = project.json("run/summary.json")["seconds"].as_f64();
    project.train("--output-dir run -r --epochs 2");
    assert!(project.json("run/summary.json")["seconds"].as_f64() > first);

    fs::write(project.path("run/summary.json"), "{\"mine\": 1}").unwrap();
    assert!(project.refusal("--output-dir run -r --epochs 3").contains("summary.json"));
    assert_eq!(project.json("run/summary.json")["mine"], 1);
    project.train("--output-dir run -r --epochs 3 --force");
    assert_eq!(project.json("run/summary.json")["epochs"], 3);
}
