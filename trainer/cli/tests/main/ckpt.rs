//! `railkit ckpt`.

use std::fs;
use std::path::Path;

use railkit_checkpoint::{DType, Tensor, Weights};
use serde_json::{Value, json};

use crate::binary::{fails, succeeds};
use crate::stored_run::{fixtures, rows};

/// `{"model.module.bn.gamma": [value, value], "optimizer.step": 3}`.
pub fn save(path: &Path, value: f32) {
    let tensors = [
        ("model.module.bn.gamma", Tensor::from_f32([2], &[value; 2])),
        ("optimizer.step", Tensor::from_i64([], &[3])),
    ];
    let tensors = tensors.map(|(name, tensor)| (name.to_owned(), tensor.unwrap())).into();
    Weights { tensors, metadata: [("note".into(), "a\x1b[2Jb".into())].into() }.save(path).unwrap();
}

#[test]
fn inspect_lists_tensors_and_hashes_them_in_json() {
    let folder = tempfile::tempdir().unwrap();
    save(&folder.path().join("a.pth"), 0.0);
    let table = succeeds(folder.path(), &["ckpt", "inspect", "a.pth"]);
    assert!(
        table.starts_with("model.module.bn.gamma  float32   [2]\n") && !table.contains('\x1b'),
        "{table}"
    );
    assert!(table.contains("safetensors (railkit format 1): 2 tensors, 3 elements"), "{table}");

    let json: Value =
        serde_json::from_str(&succeeds(folder.path(), &["ckpt", "inspect", "a.pth", "--json"]))
            .unwrap();
    let eight_zero_bytes = "af5570f5a1810b7af78caf4bc70a660f0df51e42baf91d4de5b2328de0e83dfc";
    assert_eq!(json["tensors"]["model.module.bn.gamma"], json!(["float32", [2], eight_zero_bytes]));
    assert_eq!(json["metadata"], json!({"note": "a\x1b[2Jb"}));
}

#[test]
fn convert_selects_renames_and_casts_but_spares_its_input() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    save(&folder.join("a.safetensors"), 1.5);
    fs::write(
        folder.join("rules.yml"),
        "\u{feff}subtree: model\r\nrename:\r\n  - {prefix: bn., to: norm.}\r\n",
    )
    .unwrap();
    let options = [
        "--preset",
        "wrappers",
        "--preset",
        "MindSpore",
        "--rules",
        "rules.yml",
        "--dtype",
        "bf16",
    ];
    succeeds(
        folder,
        &[&["ckpt", "convert", "a.safetensors", "b.safetensors"], &options[..]].concat(),
    );
    let expected = Tensor::from_f32([2], &[1.5; 2]).unwrap().cast(DType::BF16).unwrap();
    assert_eq!(
        Weights::load(folder.join("b.safetensors")).unwrap().tensors,
        [("norm.weight".into(), expected)].into()
    );

    assert!(
        fails(folder, &["ckpt", "convert", "a.safetensors", "./a.safetensors"])
            .contains("would be lost")
    );
    assert!(
        fails(folder, &["ckpt", "convert", "a.safetensors", "c.onnx"]).contains(".safetensors")
    );
}

#[test]
fn a_run_goes_to_a_pth_and_still_predicts_alike() {
    let folder = fixtures();
    let folder = folder.path();
    succeeds(folder, &["ckpt", "convert", "run-v1", "flat.pth"]);
    // The second time, it replaces its own file.
    for _ in 0..2 {
        succeeds(folder, &["ckpt", "convert", "run-v1", "nested.PT", "--under", "ema.module"]);
    }
    let tensors = |name: &str| Weights::load(folder.join(name)).unwrap().tensors;
    let best = tensors("run-v1/model_best.safetensors");
    assert_eq!(tensors("flat.pth"), best);
    let nested = best.into_iter().map(|(name, tensor)| (format!("ema.module.{name}"), tensor));
    assert_eq!(tensors("nested.PT"), nested.collect());

    let found = ["run-v1", "flat.pth", "nested.PT"].map(|model| {
        succeeds(
            folder,
            &["predict", model, "shapes.png", "--output-dir", "found", "--threshold", "0"],
        );
        rows(&folder.join("found/detections.json"))
    });
    assert!(!found[0].is_empty() && found[1] == found[0] && found[2] == found[0]);
    assert!(fs::read(folder.join("flat.pth")).unwrap().starts_with(b"PK"));
    assert!(
        fails(folder, &["ckpt", "convert", "run-v1", "a.pth", "--under", "a."]).contains("dots")
    );
}

#[test]
fn the_checkpoints_of_an_ema_run_stand_for_their_averaged_weights() {
    let folder = fixtures();
    let folder = folder.path();
    let step = "run-v1/checkpoints/step-00000608";
    succeeds(folder, &["ckpt", "average", step, step, "-o", "mean.safetensors"]);
    let tensors = |name: &str| Weights::load(folder.join(name)).unwrap().tensors;
    assert_eq!(tensors("mean.safetensors"), tensors(&format!("{step}/ema.safetensors")));
    assert_ne!(tensors("mean.safetensors"), tensors(&format!("{step}/model.safetensors")));
}

#[test]
fn average_writes_the_mean() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    [("a", 1.0), ("b", 4.0), ("expected", 2.5)]
        .into_iter()
        .for_each(|(name, value)| save(&folder.join(name), value));
    succeeds(folder, &["ckpt", "average", "a", "b", "-o", "mean.safetensors"]);
    let tensors = |name: &str| Weights::load(folder.join(name)).unwrap().tensors;
    assert_eq!(tensors("mean.safetensors"), tensors("expected"));
}

#[test]
fn only_its_own_outputs_are_replaced_without_force() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    save(&folder.join("a"), 1.0);
    save(&folder.join("b"), 2.0);
    fs::write(folder.join("notes"), "mine").unwrap();
    fs::write(folder.join("config.yaml"), "").unwrap();
    for output in ["own", "own", "model_best.safetensors"] {
        succeeds(folder, &["ckpt", "convert", "a", output]);
    }
    for output in ["notes", "model_best.safetensors", "b"] {
        let before = fs::read(folder.join(output)).unwrap();
        for words in
            [&["ckpt", "convert", "a", output][..], &["ckpt", "average", "a", "own", "-o", output]]
        {
            let error = fails(folder, words);
            assert!(error.contains(output) && error.contains("--force"), "{error}");
        }
        assert_eq!(fs::read(folder.join(output)).unwrap(), before);
        succeeds(folder, &["ckpt", "convert", "a", output, "--force"]);
        assert_eq!(fs::read(folder.join(output)).unwrap(), fs::read(folder.join("own")).unwrap());
    }
}

#[test]
fn an_output_holds_no_path_and_no_overflow() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let classes = r#"[{"id":1,"name":"/m/01g317"}]"#;
    let metadata = [
        (
            "config",
            r#"{"dataset":{"type":"DataFolder","dir":"/home/ann/d"},"tuning":"/home/ann/w"}"#,
        ),
        ("args.output_dir", "/home/ann/runs/first"),
        ("format", "mlx"),
        ("categories", classes),
    ];
    let tensors = ["best./home/ann/1.ckpt", "bn.num_batches_tracked"];
    let large = Tensor::from_f32([], &[1e5]).unwrap();
    let metadata = metadata.map(|(key, text)| (key.into(), text.into())).into();
    let tensors = tensors.map(|name| (name.into(), large.clone())).into();
    Weights { tensors, metadata }.save(folder.join("a")).unwrap();

    assert!(fails(folder, &["ckpt", "convert", "a", "b", "--dtype", "f16"]).contains("too large"));
    succeeds(folder, &["ckpt", "convert", "a", "b", "--dtype", "f16", "--subtree", "bn"]);
    succeeds(folder, &["ckpt", "convert", "a", "b"]);
    let text = String::from_utf8_lossy(&fs::read(folder.join("b")).unwrap()).into_owned();
    assert!(!text.contains("ann") && text.contains(r#""format":"pt""#), "{text}");
    let written = Weights::load(folder.join("b")).unwrap();
    assert_eq!((&*written.metadata["categories"], written.tensors.len()), (classes, 2));
}

#[cfg(unix)]
#[test]
fn the_written_path_is_printed_escaped() {
    let folder = tempfile::tempdir().unwrap();
    save(&folder.path().join("a"), 1.0);
    let said = succeeds(folder.path(), &["ckpt", "convert", "a", "b\x1b[31m\n"]);
    assert_eq!(said, "wrote 2 tensors to b\\u{1b}[31m\\n\n");
}
