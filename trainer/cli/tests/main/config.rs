//! `railkit config`.

use std::fs;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::binary::{fails, railkit, succeeds};

fn folder_with(files: &[(&str, &str)]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, text)| fs::write(folder.path().join(name), text).unwrap());
    folder
}

/// The output of `railkit config WORDS`.
fn config(folder: &TempDir, words: &str) -> String {
    succeeds(folder.path(), &Vec::from_iter(["config"].into_iter().chain(words.split(' '))))
}

fn parsed(text: String) -> Value {
    serde_json::from_str(&text).unwrap()
}

const LAYERS: [(&str, &str); 2] = [
    ("base.yml", "opt:\n  lr: 0.1\n  top: .inf\n"),
    ("entry.yml", "__include__: [base.yml]\nopt:\n  lr: 1e-4\n"),
];

#[test]
fn what_show_prints_loads_back_equal() {
    let folder = folder_with(&LAYERS);
    let shown = config(&folder, "show entry.yml --json -u n -1");
    assert_eq!(
        parsed(shown.clone()),
        json!({"opt": {"lr": "1e-4", "top": {"$float": "inf"}}, "__include__": ["base.yml"], "n": -1})
    );
    fs::create_dir(folder.path().join("run")).unwrap();
    fs::write(folder.path().join("run/config.yaml"), config(&folder, "show entry.yml -u n=-1"))
        .unwrap();
    assert_eq!(config(&folder, "show run --json"), shown);
    assert_eq!(config(&folder, "diff entry.yml run"), "+ n: -1\n");
}

#[test]
fn explain_prints_the_chain_and_diff_the_changes() {
    let folder = folder_with(&LAYERS);
    assert_eq!(
        config(&folder, "explain entry.yml opt.lr -u opt.lr=2"),
        "opt.lr = 2\n  set at command line `opt.lr=2`\n  was 1e-4 at entry.yml:3\n  was 0.1 at base.yml:2\n"
    );
    assert_eq!(config(&folder, "diff entry.yml -u opt.lr=2"), "~ opt.lr: 1e-4 -> 2\n");
    assert!(fails(folder.path(), &["config", "explain", "entry.yml", "opt.lt"]).contains("`lr`?"));
}

#[test]
fn lavis_is_shown_as_written_and_checked_against_its_table() {
    let table = r#"{"models": {"net": {"small": "small.yaml"}}, "tasks": ["captioning"]}"#;
    let entry = "model: {arch: net, model_type: small}\ndatasets: {}\nrun: {task: captoning, output_dir: '${model.arch}'}";
    let folder =
        folder_with(&[("t.json", table), ("small.yaml", "model: {width: 8}"), ("e.yaml", entry)]);
    let shown = parsed(config(&folder, "show e.yaml --dialect lavis --defaults t.json --json"));
    assert_eq!(
        [&shown["model"]["width"], &shown["run"]["output_dir"]],
        [&json!(8), &json!("${model.arch}")]
    );
    assert!(
        config(&folder, "show e.yaml --sections")
            .contains("===== run =====\ntask: captoning\noutput_dir: net\n")
    );
    let error = fails(folder.path(), &["config", "check", "e.yaml", "--defaults", "t.json"]);
    assert!(error.contains("did you mean `captioning`?"), "{error}");
}

#[test]
fn check_shows_every_mistake_at_its_line() {
    let text =
        "__include__: ['builtin:shapes.yml']\noptimizer:\n  weight_decy: 0.05\nclip_max_nrom: 1\n";
    let folder = folder_with(&[("my.yml", text)]);
    let error = fails(folder.path(), &["config", "check", "my.yml"]);
    for part in ["my.yml:3:3", "did you mean `weight_decay`?", "my.yml:4:1", "`clip_max_norm`?"] {
        assert!(error.contains(part), "{part}: {error}");
    }
    assert_eq!(config(&folder, "check shapes"), "shapes: no errors\n");
    assert_eq!(parsed(config(&folder, "check shapes --json"))["optimizer"]["$new"], "AdamW");
    assert!(parsed(config(&folder, "schema"))["properties"]["optimizer"].is_object());
}

#[test]
fn values_from_the_environment_are_printed_only_when_asked_for() {
    let text = "defaults: [_self_]\nwandb: {key: '${oc.env:KEY}'}\n";
    let folder = folder_with(&[("a.yaml", text), ("b.yaml", "wandb: {key: other}")]);
    for (words, is_asked) in [
        ("show a.yaml", false),
        ("show a.yaml --sections", false),
        ("explain a.yaml", false),
        ("explain a.yaml wandb", false),
        ("diff a.yaml b.yaml", false),
        ("check a.yaml", false),
        ("show a.yaml --resolve", true),
        ("explain a.yaml wandb.key", true),
    ] {
        let mut command = railkit(folder.path(), &["config"]);
        let output = command.args(words.split(' ')).env("KEY", "made-up").output().unwrap();
        let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert_eq!(printed.contains("made-up"), is_asked, "{words}: {printed}");
        assert!(printed.contains("key"), "{words}: {printed}");
    }
}
