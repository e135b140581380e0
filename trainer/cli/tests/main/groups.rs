//! `railkit groups`.

use std::path::Path;

use railkit_checkpoint::{Tensor, Weights};
use serde_json::{Value, json};

use crate::binary::{fails, railkit, succeeds};

/// A training state and a config of a model that railkit does not have.
fn foreign_run(folder: &Path) {
    let mut state = Weights::default();
    for name in
        ["backbone.conv.weight", "backbone.bn.weight", "backbone.bn.running_mean", "head.bias"]
    {
        for copy in ["model", "ema.module"] {
            state
                .tensors
                .insert(format!("{copy}.{name}"), Tensor::from_f32([3], &[0.0; 3]).unwrap());
        }
    }
    state.save(folder.join("state.safetensors")).unwrap();
    let config = "\
model: DFINE
optimizer:
  type: AdamW
  lr: 0.0008
  weight_decay: 0.0001
  params:
    - {params: '^(?=.*backbone)(?!.*norm|bn).*$', lr: 0.0004, betas: [0.8, 0.9]}
    - {params: '^(?=.*backbone)(?=.*norm|bn).*$', weight_decay: 0.}
";
    std::fs::write(folder.join("dfine.yml"), config).unwrap();
}

#[test]
fn a_foreign_checkpoint_is_grouped_by_a_foreign_config() {
    let folder = tempfile::tempdir().unwrap();
    foreign_run(folder.path());
    let words = ["groups", "-c", "dfine.yml", "--weights", "state.safetensors", "--names"];
    let output = railkit(folder.path(), &words).output().unwrap();
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    let expected = "\
group                              tensors  elements       lr  weight_decay        betas
0 ^(?=.*backbone)(?!.*norm|bn).*$        2         6  4.00e-4        0.0001    [0.8,0.9]
1 ^(?=.*backbone)(?=.*norm|bn).*$        0         0  8.00e-4             0  [0.9,0.999]
2 (the rest)                             1         3  8.00e-4        0.0001  [0.9,0.999]

0 ^(?=.*backbone)(?!.*norm|bn).*$
  backbone.bn.weight
  backbone.conv.weight
";
    assert!(stdout.starts_with(expected), "{stdout}{stderr}");
    assert!(stderr.contains("3 parameters under `model`; 5 other tensors"), "{stderr}");
    assert!(stderr.contains("did you mean `^(?=.*backbone)(?=.*(?:norm|bn)).*$`"), "{stderr}");

    let error = fails(folder.path(), &[&words[..], &["--subtree", "net"]].concat());
    assert!(error.contains("state.safetensors has no parameters under `net`"), "{error}");
}

#[test]
fn a_recipes_model_is_grouped_and_frozen() {
    let words = [
        "groups",
        "-c",
        "centernet_r18",
        "--json",
        "-u",
        "ResNet.freeze_at=-1",
        "optimizer.freeze=[layer1]",
        "optimizer.lr=0.5",
        "optimizer.layer_decay={factor: 0.5, layers: ['layer(\\d)']}",
    ];
    let found: Value = serde_json::from_str(&succeeds(Path::new("."), &words)).unwrap();
    // Two blocks of two 3x3 convolutions and two norms.
    assert_eq!(found["frozen"]["elements"], 4 * (64 * 64 * 9 + 2 * 64));
    let settings: Vec<_> = found["groups"]
        .as_array()
        .unwrap()
        .iter()
        .map(|g| json!([g["lr"], g["weight_decay"]]))
        .collect();
    let expected: Vec<_> = [0.0625, 0.125, 0.25, 0.5]
        .iter()
        .flat_map(|lr| [json!([lr, 0.0]), json!([lr, 0.05])])
        .collect();
    assert_eq!(settings, expected);
}

#[test]
fn a_group_is_shown_by_its_name_and_may_have_amsgrad() {
    let groups = |rules| ["groups", "-c", "shapes", "-u", "optimizer.no_decay=[]", rules];
    let named = groups("optimizer.params=[{params: '^backbone', name: trunk, amsgrad: true}]");
    let table = succeeds(Path::new("."), &named);
    let ends = table.lines().map(|line| {
        let words: Vec<_> = line.split_whitespace().collect();
        (words[1], words[words.len() - 1])
    });
    assert!(ends.eq([("tensors", "amsgrad"), ("trunk", "true"), ("(the", "false")]), "{table}");

    let twice = groups("optimizer.params=[{params: backbone, name: a}, {params: heat, name: a}]");
    let error = fails(Path::new("."), &twice);
    assert!(error.contains("two groups are named \"a\""), "{error}");
}

#[test]
fn an_overlap_fails_with_both_patterns() {
    let words =
        ["groups", "-c", "shapes", "-u", "optimizer.params=[{params: backbone}, {params: bias}]"];
    let error = fails(Path::new("."), &words);
    assert!(error.contains("matches both `backbone` and `bias`"), "{error}");
}

#[test]
fn a_run_folder_stands_for_its_weights() {
    let run = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/run-v1");
    let of = |weights: &str| succeeds(Path::new("."), &["groups", "--weights", weights]);
    assert_eq!(of(run), of(&format!("{run}/model_best.safetensors")));
}
