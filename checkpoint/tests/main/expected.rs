//! Comparing a checkpoint with the `FILE.expected.json` that its own framework wrote.

use std::fs;
use std::path::{Path, PathBuf};

use railkit_checkpoint::{Checkpoint, Tensor};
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
