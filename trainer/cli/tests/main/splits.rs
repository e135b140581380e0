//! Which images are trained on and which are scored.

use std::collections::BTreeSet;
use std::fs;

use serde_json::{Value, json};

use crate::binary::{fails, succeeds};
use crate::project::Project;
use crate::stored_run::copy;

/// A project with 20 images in `d`, and a run on them.
fn trained() -> (Project, BTreeSet<i64>) {
    let project = Project::new();
    project.write("d", "train", 1..21);
    project.train("-c tiny.yml --data d --output-dir run");
    let held_out = project.recorded("run", "val");
    assert_eq!(project.scored("run/detections.json"), held_out);
    assert_eq!(held_out.len() + project.recorded("run", "train").len(), 20);
    (project, held_out)
}

#[test]
fn a_resumed_run_keeps_its_split_and_names_what_has_changed() {
    let (project, held_out) = trained();
    project.write("d", "train", 1..31);
    // Every picture gets other bytes, and so another hash.
    for number in 1..=20 {
        let file = project.path(&format!("d/train/{number:06}.png"));
        fs::write(&file, [fs::read(&file).unwrap(), vec![0]].concat()).unwrap();
    }
    fs::rename(project.path("d"), project.path("moved")).unwrap();
    let log = project.train("--output-dir run -r --epochs 2 --data moved");
    assert!(log.contains("20 images changed") && log.contains("10 images added"), "{log}");
    assert!(log.contains("the run is extended"), "{log}");
    let now = project.scored("run/detections.json");
    assert_eq!(BTreeSet::from_iter(now.range(..=20).copied()), held_out);
    assert_eq!(project.config("run")["TinyNet"]["width"], 4);
}

#[test]
fn a_resumed_run_takes_new_images_under_old_names_for_new() {
    let (project, _) = trained();
    project.write("e", "train", 1..7);
    for number in 1..7 {
        let file = project.path(&format!("e/train/{number:06}.png"));
        fs::write(&file, [fs::read(&file).unwrap(), vec![0]].concat()).unwrap();
    }
    let trained = project.recorded("run", "train");
    let log = project.train("--output-dir run -r --epochs 2 --val-data e");
    assert!(log.contains("6 images added") && !log.contains("removed"), "{log}");
    assert_eq!(project.scored("run/detections.json"), (1..7).collect());
    assert_eq!(project.recorded("run", "train"), trained);
}

#[test]
fn a_resumed_run_that_has_lost_its_validation_or_its_steps_is_refused() {
    let project = Project::new();
    project.write("d", "train", 1..17);
    project.write("v", "train", 17..19);
    let words = "-c tiny.yml --data d --output-dir run -r";
    project.train(&format!("{words} --epochs 2 --val-data v"));
    assert!(project.refusal(&format!("{words} --epochs 3")).contains("--val-data"));
    project.write("d", "train", 9..17);
    assert!(
        project.refusal(&format!("{words} --epochs 3 --val-data v")).contains("5 epochs or more")
    );
}

#[test]
fn weights_know_their_training_images_outside_their_run() {
    let project = Project::new();
    project.write("d", "train", 1..9);
    project.write("v", "train", 9..12);
    project.train("-c tiny.yml --data d --val-data v --output-dir run");
    fs::copy(project.path("run/model_best.safetensors"), project.path("w.safetensors")).unwrap();
    assert!(project.refusal("--test-only -t w.safetensors --data d").contains("every image"));
    project.write("all", "train", 1..12);
    project.train("--test-only -t w.safetensors --test-data all --output-dir scored");
    assert_eq!(project.scored("scored/detections_test.json"), (9..12).collect());
}

#[test]
fn one_loaders_rule_holds_for_both_and_a_folder_can_validate_on_itself() {
    let project = Project::new();
    project.write("d", "train", 1..21);
    project
        .train("-c tiny.yml --data d --output-dir a -u train_dataloader.dataset.val_fraction=0.6");
    let [train, val] = ["train", "val"].map(|split| project.recorded("a", split).len());
    assert!(train + val == 20 && val > 7, "{train} and {val}");
    project.train("-c tiny.yml --data d --val-data d --allow-overlap --output-dir b");
    assert_eq!(["train", "val"].map(|split| project.recorded("b", split).len()), [20, 20]);
}

#[test]
fn tuning_never_validates_on_what_the_run_trained_on() {
    let (project, held_out) = trained();
    project.train("-t run --data d --epochs 1 --output-dir a -u train_dataloader.dataset.split_seed=1 val_dataloader.dataset.split_seed=1");
    assert!(project.recorded("a", "val").is_subset(&held_out));

    project.write("e", "train", 21..25);
    project.write("e", "val", 1..21);
    project.train("-t run --data e --epochs 1 --output-dir b");
    assert_eq!(project.recorded("b", "val"), held_out);
    // The second run remembers what the first one saw.
    project.train("--test-only -t b --data d --output-dir c");
    assert_eq!(project.scored("c/detections.json"), held_out);
    project.train("-t run --data e --epochs 1 --output-dir f --allow-overlap");
    assert_eq!(project.recorded("f", "val").len(), 20);
}

#[test]
fn an_evaluation_scores_the_test_split_else_validation_else_all_that_is_unseen() {
    let (project, held_out) = trained();
    let mut runs = 0..;
    let mut scored = |words: &str, file: &str| {
        let folder = format!("scored{}", runs.next().unwrap());
        project.train(&format!("--test-only {words} --output-dir {folder}"));
        project.scored(&format!("{folder}/{file}.json"))
    };
    assert_eq!(scored("-t run", "detections"), held_out);
    assert_eq!(scored("-t run --split all", "detections").len(), 20);
    assert_eq!(scored("-t run --split train", "detections"), project.recorded("run", "train"));
    fs::copy(project.path("run/model_best.safetensors"), project.path("w.safetensors")).unwrap();
    assert_eq!(scored("-t w.safetensors --data d", "detections"), held_out);

    project.write("other", "train", 21..31);
    assert_eq!(scored("-t run --data other", "detections"), (21..31).collect());
    assert_eq!(scored("-t w.safetensors --data other", "detections"), (21..31).collect());
    assert!(
        project.refusal("--test-only -t run --data other --split test").contains("no test split")
    );
    project.write("other", "val", 31..34);
    assert_eq!(scored("-t run --data other", "detections"), (31..34).collect());
    project.write("other", "test", 34..36);
    assert_eq!(scored("-t run --data other", "detections_test"), (34..36).collect());
    assert_eq!(scored("-t run --data other --split val", "detections"), (31..34).collect());

    let before = fs::read(project.path("run/metrics.jsonl")).unwrap();
    project.train("--test-only --output-dir run --data other");
    assert_eq!(fs::read(project.path("run/metrics.jsonl")).unwrap(), before);
    assert_eq!(project.scored("run/evaluation/detections_test.json"), (34..36).collect());
}

#[test]
fn eval_scores_the_images_that_the_run_scored() {
    let project = Project::new();
    project.write("d", "train", 1..21);
    project.train("-c tiny.yml --data d --folds 2 --fold 1 --output-dir cv");
    project.write("d", "train", 1..25);
    project.train("--test-only -t cv/fold1 --data d --split val --output-dir scored");
    for (run, labels) in [("cv/fold1", "d"), ("cv/fold1", "d/train.json"), ("scored", "d")] {
        let results = format!("{run}/detections.json");
        let words = ["eval", "--gt", labels, "--results", &results, "--json"];
        let scores: Value = serde_json::from_str(&succeeds(&project.path(""), &words)).unwrap();
        assert_eq!(scores["images"], project.scored(&results).len());
        let rows = fs::read_to_string(project.path(run).join("metrics.jsonl")).unwrap();
        let row: Value = serde_json::from_str(rows.lines().last().unwrap()).unwrap();
        assert_eq!(scores["stats"]["AP50"], row["AP50"]);
    }
}

#[test]
fn named_sets_are_used_whole_and_a_test_split_is_scored_once() {
    let project = Project::new();
    project.write("d", "train", 1..9);
    project.write("v", "train", 9..13);
    project.write("t", "val", 13..16);
    project.train("-c tiny.yml --data d --val-data v --test-data t --epochs 2 --output-dir a");
    project.write("d", "test", 16..18);
    project.train("-c tiny.yml --data d --epochs 2 --output-dir b -u val_dataloader.dataset.dir=v");
    for (run, test) in [("a", 13..16), ("b", 16..18)] {
        assert_eq!(project.recorded(run, "train"), (1..9).collect());
        assert_eq!(project.scored(&format!("{run}/detections.json")), (9..13).collect());
        assert_eq!(project.scored(&format!("{run}/detections_test.json")), test.collect());
        let rows = fs::read_to_string(project.path(run).join("metrics.jsonl")).unwrap();
        assert_eq!(rows.matches("\"test\"").count(), 1);
    }
}

#[test]
fn no_picture_is_both_trained_on_and_scored() {
    let project = Project::new();
    project.write("d", "train", 1..13);
    project.write("d", "val", 11..15);
    project.train("-c tiny.yml --data d --output-dir a");
    assert_eq!(project.recorded("a", "train"), (1..11).collect());
    assert_eq!(project.recorded("a", "val"), (11..15).collect());
    let checked = succeeds(&project.path(""), &["data", "check", "d"]);
    assert!(checked.contains("trains on 10 images and validates on 4"), "{checked}");
    assert!(checked.contains("000011.png is in train as"), "{checked}");

    project.write("same", "train", 1..21);
    project.write("same", "val", 1..21);
    project.train("-c tiny.yml --data same --output-dir b");
    let [train, val] = ["train", "val"].map(|split| project.recorded("b", split));
    assert!(train.is_disjoint(&val) && train.len() + val.len() == 20 && train.len() > val.len());
}

#[test]
fn check_and_train_both_refuse_a_split_without_boxes() {
    for (split, words) in [("train", "nothing to learn"), ("val", "which weights are best")] {
        let project = Project::new();
        project.write("d", "train", 1..5);
        project.write("d", "val", 5..7);
        project.edit(&format!("d/{split}.json"), |file| file["annotations"] = json!([]));
        assert!(project.refusal("-c tiny.yml --data d").contains(words));
        assert!(fails(&project.path(""), &["data", "check", "d"]).contains(words));
        assert!(!project.path("runs").exists());
    }
}

#[test]
fn a_resumed_run_joins_classes_by_name() {
    let (project, _) = trained();
    copy(&project.path("run"), &project.path("same"));
    project.train("--output-dir same -r --epochs 2");
    project.edit("d/train.json", |file| {
        for (list, key) in [("categories", "id"), ("annotations", "category_id")] {
            for row in file[list].as_array_mut().unwrap() {
                row[key] = json!(10 - row[key].as_i64().unwrap());
            }
        }
    });
    project.train("--output-dir run -r --epochs 2");
    let rows = |run: &str| fs::read_to_string(project.path(run).join("metrics.jsonl")).unwrap();
    let losses = |run| {
        Vec::from_iter(rows(run).lines().filter(|row| row.contains("loss")).map(String::from))
    };
    assert_eq!(losses("run"), losses("same"));

    project.edit("d/train.json", |file| file["categories"][0]["name"] = json!("star"));
    assert!(project.refusal("--output-dir run -r --epochs 3").contains("\"star\""));
}

/// `fixtures/held-out-v1` is a format 1 run on the 20 images of [`trained`], cut down to what
/// resuming needs. It held out the images that its `detections.json` has.
#[test]
fn a_format_1_run_keeps_the_split_that_it_had() {
    let project = Project::new();
    project.write("d", "train", 1..21);
    let fixture = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/held-out-v1");
    ["run", "stale"].iter().for_each(|run| copy(fixture.as_ref(), &project.path(run)));
    let held_out = project.scored("run/detections.json");
    assert_eq!(held_out.len(), 4);

    project.train("--test-only -t run --data d --output-dir scored");
    assert_eq!(project.scored("scored/detections.json"), held_out);
    project.train("-t run --data d --epochs 1 --output-dir tuned");
    assert_eq!(project.recorded("tuned", "val"), held_out);
    for epochs in [2, 3] {
        project.train(&format!("--output-dir run -r --data d --epochs {epochs}"));
        assert_eq!(project.scored("run/detections.json"), held_out);
    }
    // Format 1 stored the data's path in its checkpoints, which is no change that the user made.
    let log = std::fs::read_to_string(project.path("run/logs/rank0.log")).unwrap();
    assert!(log.contains("epochs: 1") && !log.contains("dataset.dir"), "{log}");
    project.write("d", "train", 1..26);
    assert!(project.refusal("--output-dir stale -r --data d --epochs 2").contains("has changed"));
}
