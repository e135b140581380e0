//! Comparing a checkpoint with the `FILE.expected.json` that its own framework wrote.

use std::fs;
use std::path::{Path, PathBuf};

use railkit_checkpoint::{Checkpoint, DType, Tensor, Weights};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

pub fn read_json(path: &Path) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

/// `[dtype, shape, sha256]`.
pub fn describe(tensor: &Tensor) -> Value {
    let hash: String =
        Sha256::digest(tensor.bytes()).iter().map(|byte| format!("{byte:02x}")).collect();
    json!([tensor.dtype().name(), tensor.shape(), hash])
}

pub fn describe_all(checkpoint: &Checkpoint) -> Value {
    checkpoint
        .load()
        .unwrap()
        .tensors
        .iter()
        .map(|(name, tensor)| (name.clone(), describe(tensor)))
        .collect()
}

/// The checkpoints under `folder` that have expected values beside them.
pub fn files_in(folder: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            files.extend(files_in(&path));
        }
        files.extend(path.to_str().unwrap().strip_suffix(".expected.json").map(PathBuf::from));
    }
    files.sort();
    files
}

/// The expected metadata may be left out, where only the tensors are known.
pub fn assert_as_expected(file: &Path) {
    let expected = read_json(Path::new(&format!("{}.expected.json", file.display())));
    let checkpoint = Checkpoint::open(file).unwrap();
    assert_eq!(describe_all(&checkpoint), expected["tensors"], "{file:?}");
    if let Some(metadata) = expected.get("metadata") {
        assert_eq!(&json!(checkpoint.metadata()), metadata, "{file:?}");
    }
}

/// A matrix, a scalar and an empty tensor of each type, and some metadata.
pub fn every_type() -> Weights {
    use DType::*;
    let mut weights = Weights::default();
    for dtype in [
        Bool, U8, U16, U32, U64, I8, I16, I32, I64, F8E4M3, F8E4M3Fnuz, F8E5M2, F8E5M2Fnuz, F8E8M0,
        F16, BF16, F32, F64, C32, C64, C128,
    ] {
        for (name, shape) in [("cube", &[2, 3, 4][..]), ("scalär", &[]), ("empty", &[2, 0, 3])] {
            let len = shape.iter().product::<usize>() * dtype.size();
            let bytes: Vec<_> =
                (1..=len).map(|index| (index % if dtype == Bool { 2 } else { 61 }) as u8).collect();
            weights
                .tensors
                .insert(format!("{dtype}.{name}"), Tensor::new(dtype, shape, &bytes).unwrap());
        }
    }
    weights.metadata.insert("note".into(), "café".into());
    weights
}
