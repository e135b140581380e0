//! No run overwrites another.

use std::fs;

use railkit_trainer::*;
use tempfile::tempdir;

use crate::resuming::{fit, unbroken};
use crate::toy::{Samples, every_feature};

#[test]
fn two_runs_cannot_share_a_folder() {
    let folder = tempdir().unwrap();
    let _first = RunFolder::open_alone(&folder, Start::Fresh).unwrap();
    for start in [Start::Fresh, Start::Resume, Start::Evaluate] {
        assert!(matches!(RunFolder::open_alone(&folder, start), Err(Error::Locked(_))));
    }
}

#[test]
fn an_earlier_run_is_never_overwritten() {
    let folder = unbroken();
    let open = |start| RunFolder::open_alone(&folder, start);
    let from = |name| open(Start::ResumeFrom(folder.path().join(name)));
    assert!(matches!(open(Start::Fresh), Err(Error::Occupied(_))));
    assert!(matches!(from("checkpoints/step-00000008"), Err(Error::WouldOverwrite { .. })));
    assert!(matches!(from("model_best.safetensors"), Err(Error::NotResumable { .. })));
    let newest = from("checkpoints/step-00000012").unwrap();
    assert_eq!(newest.resumption().unwrap().total_batch_size, 8);
    drop(newest);
    let trainer = Trainer::new(every_feature().0, open(Start::Evaluate).unwrap());
    assert!(matches!(fit(trainer, Samples::new(8)), Err(Error::Occupied(_))));

    fs::remove_dir_all(folder.path().join("checkpoints")).unwrap();
    assert!(matches!(open(Start::Resume), Err(Error::NoCheckpoint(_))));
}

#[test]
fn a_folder_that_cannot_be_made_is_named() {
    let folder = tempdir().unwrap();
    fs::write(folder.path().join("file"), "").unwrap();
    let error = RunFolder::open_alone(folder.path().join("file/run"), Start::Fresh).err().unwrap();
    assert!(error.to_string().starts_with("cannot create the output folder"), "{error}");
}
