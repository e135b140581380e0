//! Going on from a checkpoint.

use std::fs;
use std::path::Path;

use railkit_trainer::*;
use tempfile::{TempDir, tempdir};

use crate::toy::*;
use crate::watching::logged;

/// Trains with a skipped step, which must not upset resuming either.
pub fn fit(trainer: Trainer<Toy>, mut data: Samples) -> Result<Outcome> {
    let mut toy = Toy::new();
    toy.poisoned = vec![4];
    trainer.fit(&mut toy, &mut data, &every_feature().1)
}

pub fn unbroken() -> TempDir {
    let folder = tempdir().unwrap();
    fit(trainer(&every_feature().0, folder.path()), Samples::new(8)).unwrap();
    folder
}

fn interrupted(step: u64) -> TempDir {
    let folder = tempdir().unwrap();
    let trainer = trainer(&every_feature().0, folder.path()).hook(interrupt_at(step));
    let outcome = fit(trainer, Samples::new(8)).unwrap();
    assert_eq!((outcome.ending, outcome.step), (Ending::Interrupted, step));
    folder
}

fn resume(folder: &Path) -> Outcome {
    fit(trainer(&every_feature().0, folder), Samples::new(8)).unwrap()
}

#[test]
fn a_run_interrupted_at_every_step_equals_an_unbroken_one() {
    let folder = tempdir().unwrap();
    for step in 1..=12 {
        let data = Samples::new(8);
        let seen = data.seen.clone();
        let trainer = trainer(&every_feature().0, folder.path()).hook(interrupt_at(step));
        assert_eq!(fit(trainer, data).unwrap().step, step);
        assert_eq!(seen.lock().unwrap().len(), if step % 4 == 0 { 8 } else { 16 });
    }
    let expected = unbroken();
    assert_same_run(folder.path(), expected.path());
    assert_eq!(resume(folder.path()).ending, Ending::Completed);
    assert_same_run(folder.path(), expected.path());
}

#[test]
fn rows_written_after_the_checkpoint_are_not_doubled() {
    let folder = tempdir().unwrap();
    let mut data = Samples::new(8);
    data.before = Box::new(|batch| if batch == 12 { Err("bad image".into()) } else { Ok(()) });
    let error = fit(trainer(&every_feature().0, folder.path()), data).unwrap_err();
    assert!(matches!(error, Error::Data { batch: 12, .. }));
    assert_eq!(rows(folder.path(), "train").last().unwrap().step, 6);
    resume(folder.path());
    assert_same_run(folder.path(), unbroken().path());
}

#[test]
fn an_evaluation_does_not_append_its_row_to_a_torn_one() {
    let folder = unbroken();
    let file = folder.path().join("metrics.jsonl");
    fs::write(&file, fs::read_to_string(&file).unwrap() + r#"{"step":13,"ep"#).unwrap();
    trainer(&every_feature().0, folder.path()).evaluate(&mut Toy::new()).unwrap();
    assert_eq!(rows(folder.path(), "val").len(), 4);
}

#[test]
fn a_damaged_checkpoint_is_reported_and_the_one_before_is_used() {
    let folder = interrupted(7);
    let file = folder.path().join("checkpoints/step-00000007/ema.safetensors");
    fs::write(&file, &fs::read(&file).unwrap()[..40]).unwrap();
    let log = logged(|| drop(resume(folder.path())));
    assert!(log.contains("damaged") && log.contains("resuming after step 4"), "{log}");
    assert_same_run(folder.path(), unbroken().path());
}

#[test]
fn saving_by_time_needs_no_epoch_to_end() {
    let (folder, mut settings) = (tempdir().unwrap(), every_feature().0);
    settings.checkpoint_minutes = Some(f64::MIN_POSITIVE);
    let mut data = Samples::new(8);
    data.before = Box::new(|batch| if batch == 5 { Err("crash".into()) } else { Ok(()) });
    fit(trainer(&settings, folder.path()), data).unwrap_err();
    assert!(folder.path().join("checkpoints/step-00000002").exists());
}

#[test]
fn a_changed_config_is_shown_and_followed() {
    let (folder, mut settings) = (unbroken(), every_feature().0);
    (settings.epochs, settings.ema) = (Some(4), None);
    let log = logged(|| {
        assert_eq!(fit(trainer(&settings, folder.path()), Samples::new(8)).unwrap().step, 16);
    });
    assert!(log.contains("changed config") && log.contains("settings.epochs: 3 -> 4"), "{log}");
    assert_eq!(rows(folder.path(), "val").len(), 4);
}

#[test]
fn another_batch_size_is_refused_unless_accumulation_makes_up_for_it() {
    let (folder, mut settings) = (interrupted(6), every_feature().0);
    let error = fit(trainer(&settings, folder.path()), Samples::new(4)).unwrap_err().to_string();
    assert!(error.contains("total batch size: 8 -> 4"), "{error}");

    settings.accum_grad_iters = 4;
    let data = Samples::new(4);
    let seen = data.seen.clone();
    fit(trainer(&settings, folder.path()), data).unwrap();
    assert_eq!(*seen.lock().unwrap(), Vec::from_iter(56 + 32..3 * 56));
}

#[test]
fn another_model_is_refused_by_name() {
    let (folder, (settings, optimizer)) = (interrupted(2), every_feature());
    let mut toy = Toy::new();
    toy.values[RARE].push(0.0);
    let error = trainer(&settings, folder.path()).fit(&mut toy, &mut Samples::new(8), &optimizer);
    assert!(error.unwrap_err().to_string().contains("`rare` is [1], but the model has [2]"));
}

#[test]
fn a_checkpoint_can_be_continued_in_another_folder() {
    let (source, expected) = (interrupted(6), unbroken());
    let state = "checkpoints/step-00000004";
    let in_state = format!("{state}/model.safetensors");
    for path in ["", "checkpoints", "model_last.safetensors", state, &in_state] {
        let folder = tempdir().unwrap();
        let opened = RunFolder::open_alone(&folder, Start::ResumeFrom(source.path().join(path)));
        fit(Trainer::new(every_feature().0, opened.unwrap()), Samples::new(8)).unwrap();
        let last = |run: &TempDir| fs::read(run.path().join("model_last.safetensors")).unwrap();
        assert!(last(&folder) == last(&expected), "from `{path}`");
    }
}

#[test]
fn a_run_continued_in_another_folder_keeps_its_metric() {
    let (source, folder) = (interrupted(6), tempdir().unwrap());
    let reordered = |toy: &mut Toy, at: &Evaluation| Ok(toy.score(at)?.into_iter().rev().collect());
    let opened = RunFolder::open_alone(&folder, Start::ResumeFrom(source.path().into())).unwrap();
    let trainer = Trainer::new(every_feature().0, opened).valid("val", reordered);
    assert_eq!(fit(trainer, Samples::new(8)).unwrap().best.unwrap().metric, "loss");
}

#[test]
fn a_migrated_config_shows_only_its_real_changes() {
    let (folder, settings) = (tempdir().unwrap(), every_feature().0);
    let old = serde_json::json!({"epoches": 3, "note": "a"});
    fit(trainer(&settings, folder.path()).config(old), Samples::new(8)).unwrap();

    let mut run = RunFolder::open_alone(&folder, Start::Resume).unwrap();
    run.migrate_config(|config| {
        config["epochs"] = config.as_object_mut().unwrap().remove("epoches").unwrap();
    });
    let new = serde_json::json!({"epochs": 3, "note": "b"});
    let log =
        logged(|| drop(fit(Trainer::new(settings, run).config(new), Samples::new(8)).unwrap()));
    assert!(log.contains(r#"note: "a" -> "b""#) && !log.contains("(absent)"), "{log}");
}
