//! Writing PyTorch's format. The conformance tests give the same files to PyTorch.

use std::fs;

use railkit_checkpoint::{Checkpoint, Format, Weights};

use crate::expected::every_type;
use crate::{listing, weights};

#[test]
fn every_type_and_the_metadata_come_back_in_equal_bytes() {
    let folder = tempfile::tempdir().unwrap();
    let [first, second] = ["a.pth", "b.pth"].map(|name| folder.path().join(name));
    let saved = every_type();
    saved.save_pth(&first).unwrap();
    let file = Checkpoint::open(&first).unwrap();
    assert_eq!((file.format(), file.version()), (Format::TorchZip, Some(1)));
    assert_eq!(file.load().unwrap(), saved);
    file.load().unwrap().save_pth(&second).unwrap();
    assert!(fs::read(first).unwrap() == fs::read(second).unwrap());
}

#[test]
fn nested_clones_keep_their_names_and_are_stored_once() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.pth");
    let mut saved = weights(0.0, &[("model.fc.weight", &[100, 100]), ("models", &[])]);
    saved.tensors.insert("ema.module.fc.weight".into(), saved.tensors["model.fc.weight"].clone());
    saved.save_pth_nested(&path, &["model", "ema.module"]).unwrap();
    assert_eq!(Weights::load(&path).unwrap(), saved);
    assert!(fs::metadata(path).unwrap().len() < 42_000);
}

#[test]
fn a_tensor_with_the_name_of_a_dict_is_refused_and_leaves_no_file() {
    let folder = tempfile::tempdir().unwrap();
    let clashing = weights(0.0, &[("model", &[1]), ("model.bias", &[1])]);
    let error = clashing.save_pth_nested(folder.path().join("a.pth"), &["model"]).unwrap_err();
    assert!(error.to_string().contains("a.pth: `model` would be both"), "{error}");
    assert!(listing(folder.path()).is_empty());
}
