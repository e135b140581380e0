//! Which weights are the best, and that their file, score and predictions agree.

use std::cell::RefCell;
use std::fs;
use std::path::Path;

use railkit_trainer::checkpoint::Weights;
use railkit_trainer::groups::{Decay, Schedule, Warmup};
use railkit_trainer::*;
use tempfile::tempdir;

use crate::toy::*;

/// Gives each epoch's weights a set score, and notes whose results are kept.
struct Scripted<'a> {
    scores: &'a [f64],
    epoch: u64,
    kept: &'a RefCell<Vec<u64>>,
}

impl Evaluator<Toy> for Scripted<'_> {
    fn evaluate(&mut self, _: &mut Toy, at: &Evaluation<'_>) -> Result<Metrics, BoxError> {
        self.epoch = at.epoch;
        Ok(Metrics::from([("AP".into(), self.scores[at.epoch as usize])]))
    }

    fn fingerprint(&self) -> String {
        self.scores[0].to_string()
    }

    fn metadata(&self) -> Metadata {
        Metadata::from([("seen".into(), self.epoch.to_string())])
    }

    fn keep(&mut self, _: &Evaluation<'_>) -> Result<(), BoxError> {
        self.kept.borrow_mut().push(self.epoch);
        Ok(())
    }
}

/// Trains or resumes for as many epochs as there are `scores`, of 7 steps each.
fn fit(folder: &Path, scores: &[f64], patience: u64, warmup: u64) -> Result<(Outcome, Vec<u64>)> {
    let (mut settings, kept) = (Settings::epochs(scores.len() as u64), RefCell::default());
    settings.early_stopping = Some(EarlyStopping::new(patience, 0.0));
    let mut optimizer = OptimizerSettings::new(Algorithm::Sgd, 0.01);
    optimizer.schedule = Schedule::new(Decay::Constant, Some(Warmup::rtdetr(warmup))).unwrap();
    let trainer = Trainer::new(settings, RunFolder::open_alone(folder, Start::Resume)?);
    let trainer = trainer.valid("val", Scripted { scores, epoch: 0, kept: &kept });
    let outcome = trainer.fit(&mut Toy::new(), &mut Samples::new(8), &optimizer)?;
    Ok((outcome, kept.take()))
}

fn seen(folder: &Path, file: &str) -> String {
    Weights::load(folder.join(file)).unwrap().metadata["seen"].clone()
}

#[test]
fn a_tie_goes_to_the_later_epoch_whose_results_are_the_ones_kept() {
    let (folder, scores) = (tempdir().unwrap(), [0.1, 0.5, 0.2, 0.5, 0.3]);
    let (outcome, kept) = fit(folder.path(), &scores, 9, 0).unwrap();
    assert_eq!((outcome.best.unwrap().epoch, kept), (3, vec![0, 1, 3]));
    assert_eq!(outcome.evaluations[0].values["AP"], 0.5);
    assert_eq!(seen(folder.path(), "model_best.safetensors"), "3");
    assert_eq!(seen(folder.path(), "model_last.safetensors"), "4");

    let (again, kept) = fit(folder.path(), &scores, 9, 0).unwrap();
    assert_eq!((again.evaluations, kept), (outcome.evaluations, vec![3]));
    assert_eq!(seen(folder.path(), "model_last.safetensors"), "4");
    assert_eq!(rows(folder.path(), "val").len(), 5);
}

#[test]
fn early_stopping_waits_for_the_warm_up() {
    let steps = |warmup| fit(tempdir().unwrap().path(), &[0.0; 9], 2, warmup).unwrap().0.step;
    assert_eq!((steps(0), steps(28)), (3 * 7, 6 * 7));
}

#[test]
fn a_best_score_from_other_validation_data_is_measured_again() {
    let folder = tempdir().unwrap();
    fit(folder.path(), &[0.9, 0.8], 9, 0).unwrap();
    let best = fit(folder.path(), &[0.2, 0.1, 0.3], 9, 0).unwrap().0.best.unwrap();
    assert_eq!((best.epoch, best.value), (2, 0.3));
    let best = fit(folder.path(), &[0.1, 0.1, 0.6, 0.5], 9, 0).unwrap().0.best.unwrap();
    assert_eq!((best.epoch, best.value), (2, 0.6));
}

#[test]
fn damaged_best_weights_are_written_again_or_named() {
    for (scores, has_checkpoint) in [([0.1, 0.2, 0.9, 0.3], true), ([0.9, 0.1, 0.2, 0.3], false)] {
        let folder = tempdir().unwrap();
        fit(folder.path(), &scores, 9, 0).unwrap();
        let file = folder.path().join("model_best.safetensors");
        let whole = fs::read(&file).unwrap();
        fs::write(&file, &whole[..100]).unwrap();
        let resumed = fit(folder.path(), &scores, 9, 0);
        if has_checkpoint {
            assert!(resumed.is_ok() && fs::read(&file).unwrap() == whole);
        } else {
            assert!(matches!(resumed, Err(Error::DamagedBest(_))));
            fs::remove_file(&file).unwrap();
            assert_eq!(fit(folder.path(), &scores, 9, 0).unwrap().0.best.unwrap().epoch, 3);
        }
    }
}

#[test]
fn a_run_that_was_cut_down_to_its_best_weights_is_not_started_over() {
    let folder = tempdir().unwrap();
    fit(folder.path(), &[0.1], 9, 0).unwrap();
    fs::remove_dir_all(folder.path().join("checkpoints")).unwrap();
    fs::remove_file(folder.path().join("model_last.safetensors")).unwrap();
    assert!(matches!(fit(folder.path(), &[0.1], 9, 0), Err(Error::NoCheckpoint(_))));
}

#[test]
fn a_run_whose_folder_was_replaced_writes_nothing_there() {
    let temporary = tempdir().unwrap();
    let folder = temporary.path().join("run");
    let replace = |event: &Event| {
        if matches!(event, Event::Stepped(progress) if progress.step == 2) {
            fs::rename(&folder, temporary.path().join("moved"))?;
            fs::create_dir_all(folder.join("checkpoints"))?;
        }
        Ok(Flow::Continue)
    };
    let (settings, optimizer) = every_feature();
    let trainer = trainer(&settings, &folder).hook(replace);
    let outcome = trainer.fit(&mut Toy::new(), &mut Samples::new(8), &optimizer);
    assert!(matches!(outcome, Err(Error::Replaced(_))));
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    assert_eq!(fs::read_dir(folder.join("checkpoints")).unwrap().count(), 0);
}

#[test]
fn a_test_split_with_the_name_of_a_validation_split_is_kept_only_after_its_own_evaluation() {
    let (folder, validated, tested) = (tempdir().unwrap(), RefCell::default(), RefCell::default());
    let scripted = |kept| Scripted { scores: &[0.1, 0.2], epoch: 0, kept };
    Trainer::new(Settings::epochs(2), RunFolder::open_alone(&folder, Start::Fresh).unwrap())
        .valid("val", scripted(&validated))
        .test("val", scripted(&tested))
        .fit(&mut Toy::new(), &mut Samples::new(8), &OptimizerSettings::new(Algorithm::Sgd, 0.01))
        .unwrap();
    assert_eq!((validated.take(), tested.take()), (vec![0, 1], vec![1]));
}
