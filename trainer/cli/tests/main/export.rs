//! `railkit export`. What ONNX Runtime makes of the file is in the conformance tests.

use crate::binary::{fails, succeeds};

#[test]
fn a_run_becomes_an_onnx_file() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let few = "-u train_dataloader.dataset.images=16 val_dataloader.dataset.images=2";
    let train = format!("train -c shapes -d cpu --output-dir run --epochs 1 --image-size 64 {few}");
    succeeds(folder, &train.split(' ').collect::<Vec<_>>());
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
