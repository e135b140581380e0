//! `railkit export`. What ONNX Runtime makes of the file is in the conformance tests.

use crate::binary::{fails, succeeds};

fn train_briefly(folder: &std::path::Path) {
    let few = "-u train_dataloader.dataset.images=16 val_dataloader.dataset.images=2";
    let train = format!("train -c shapes -d cpu --output-dir run --epochs 1 --image-size 64 {few}");
    succeeds(folder, &train.split(' ').collect::<Vec<_>>());
}

#[test]
fn a_run_becomes_an_onnx_file() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    train_briefly(folder);
    let holds = |file: &str, word: &str| {
        let bytes = std::fs::read(folder.join(file)).unwrap();
        bytes.windows(word.len()).any(|window| window == word.as_bytes())
    };

    let said = succeeds(folder, &["export", "run", "whole.onnx"]);
    assert!(said.contains("[batch, 3, 64, 64], RGB from 0 to 255"), "{said}");
    assert!(
        ["heat.weight", "NonMaxSuppression", "categories"]
            .iter()
            .all(|word| holds("whole.onnx", word))
    );

    let raw =
        ["export", "run/model_last.safetensors", "raw.onnx", "--raw", "--image-size", "96", "160"];
    assert!(succeeds(folder, &raw).contains("[batch, 3, 96, 160], normalised"));
    assert!(holds("raw.onnx", "logits") && !holds("raw.onnx", "TopK"));

    assert!(
        fails(folder, &["export", "run", "run/model_last.safetensors"])
            .contains("must end in .onnx")
    );
}

#[test]
fn foreign_weights_are_refused() {
    let folder = tempfile::tempdir().unwrap();
    let mut weights = railkit_checkpoint::Weights::default();
    weights
        .tensors
        .insert("bias".into(), railkit_checkpoint::Tensor::from_f32([1], &[0.0]).unwrap());
    weights.save(folder.path().join("foreign.safetensors")).unwrap();
    let error = fails(folder.path(), &["export", "foreign.safetensors", "model.onnx"]);
    assert!(error.contains("foreign.safetensors does not say which model"), "{error}");
}

#[test]
fn the_file_says_how_to_prepare_its_input() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    train_briefly(folder);
    let boxed = std::fs::read_to_string(folder.join("run/config.yaml")).unwrap();
    std::fs::write(folder.join("boxed.yml"), boxed.replace("type: Resize", "type: Letterbox"))
        .unwrap();
    succeeds(folder, &["train", "-c", "boxed.yml", "-d", "cpu", "--output-dir", "boxed"]);

    let said = succeeds(folder, &["export", "boxed", "a\x1b[31m.onnx", "--image-size", "32", "96"]);
    let step = "letterbox: scale to fit width 96 and height 32 (bilinear, with antialiasing), \
        place at the top left";
    assert!(said.contains(step) && !said.contains('\x1b'), "{said}");
    let file = std::fs::read(folder.join("a\x1b[31m.onnx")).unwrap();
    let file = String::from_utf8_lossy(&file);
    assert!(
        file.contains(step) && file.contains(r#"[{"step":"letterbox","width":96,"height":32,"#)
    );
    assert!(!file.contains(folder.file_name().unwrap().to_str().unwrap()));
}

#[test]
fn only_an_earlier_export_is_replaced_without_force() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    train_briefly(folder);
    std::fs::write(folder.join("mine.onnx"), "mine").unwrap();
    let error = fails(folder, &["export", "run", "mine.onnx"]);
    assert!(error.contains("mine.onnx exists") && error.contains("--force"), "{error}");
    assert_eq!(std::fs::read(folder.join("mine.onnx")).unwrap(), b"mine");
    succeeds(folder, &["export", "run", "mine.onnx", "--force"]);
    succeeds(folder, &["export", "run", "mine.onnx", "--raw"]);
}
