//! PyTorch opens the `.pth` files that we write.

use std::path::Path;
use std::process::Command;

use railkit_checkpoint::{Checkpoint, DType, Tensor, Weights};
use serde_json::{Value, json};

use crate::expected::{describe, every_type};

/// The tree that `torch.load(weights_only=True)` gives, with a description in place of each tensor.
fn torch_load(path: &Path) -> Value {
    let python = std::env::var_os("RAILKIT_PYTHON").expect("RAILKIT_PYTHON is not set");
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("../xtask/peers/load_pth.py");
    let output = Command::new(python).arg(script).arg(path).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

#[test]
#[ignore = "needs Python"]
fn pytorch_loads_every_type_flat_and_nested() {
    let folder = tempfile::tempdir().unwrap();
    let (path, mut weights) = (folder.path().join("a.pth"), every_type());
    let mut expected: Value =
        weights.tensors.iter().map(|(name, it)| (name.clone(), describe(it))).collect();
    let flat = expected.clone();
    for (name, tensor) in weights.tensors.clone() {
        weights.tensors.insert(format!("ema.module.{name}"), tensor);
    }
    expected["ema"] = json!({"module": flat});
    weights.save_pth_nested(&path, &["ema.module"]).unwrap();
    assert_eq!(torch_load(&path), expected);
}

#[test]
#[ignore = "needs Python, and writes 4 GiB"]
fn pytorch_loads_a_tensor_over_4_gib_and_one_behind_it() {
    const LEN: usize = (1 << 32) + 5;
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("large.pth");
    let mut bytes = vec![0; LEN];
    (bytes[0], bytes[LEN - 1]) = (3, 7);
    let behind = Tensor::from_f32([2], &[1.5, -2.0]).unwrap();
    let mut weights = Weights::default();
    weights.tensors.insert("a".into(), Tensor::new(DType::U8, [LEN], &bytes).unwrap());
    weights.tensors.insert("b".into(), behind.clone());
    weights.save_pth(&path).unwrap();
    drop(weights);

    assert_eq!(torch_load(&path), json!({"a": ["uint8", [LEN], [3, 7]], "b": describe(&behind)}));
    assert_eq!(Checkpoint::open(&path).unwrap().read("b").unwrap(), behind);
}
