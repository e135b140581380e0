//! What the loop does to the weights, and when.

use railkit_trainer::checkpoint::{Tensor, Weights};
use railkit_trainer::*;
use tempfile::tempdir;

use crate::toy::*;

fn train(
    settings: &Settings,
    optimizer: &OptimizerSettings,
    toy: &mut Toy,
    batch: usize,
) -> Outcome {
    trainer(settings, tempdir().unwrap().path())
        .fit(toy, &mut Samples::new(batch), optimizer)
        .unwrap()
}

#[test]
fn accumulated_batches_equal_one_large_batch_with_or_without_a_scaler() {
    let optimizer = OptimizerSettings::new(Algorithm::Sgd, 0.1);
    let (mut large, mut small) = (Toy::new(), Toy::new());
    let mut settings = Settings::epochs(6);
    let outcome = train(&settings, &optimizer, &mut large, 8);
    assert!(outcome.best.unwrap().value < 0.01);
    (settings.accum_grad_iters, settings.scaler) = (4, Some(Scaler::default()));
    assert_eq!(train(&settings, &optimizer, &mut small, 2).step, outcome.step);
    for index in [WEIGHT, BIAS, RARE] {
        assert_close(&small.values[index], &large.values[index]);
    }
}

#[test]
fn the_iteration_runner_has_inner_epochs_and_reads_on_across_them() {
    let folder = tempdir().unwrap();
    let mut settings = Settings::iterations(11);
    (settings.iters_per_inner_epoch, settings.print_freq, settings.eval_freq) = (Some(4), 3, 2);
    let mut data = Samples::new(8);
    let optimizer = OptimizerSettings::new(Algorithm::Adam, 0.1);
    trainer(&settings, folder.path()).fit(&mut Toy::new(), &mut data, &optimizer).unwrap();
    let places =
        |split| rows(folder.path(), split).iter().map(|r| (r.step, r.epoch)).collect::<Vec<_>>();
    assert_eq!(places("train"), [(3, 0), (4, 0), (6, 1), (8, 1), (9, 2), (11, 2)]);
    assert_eq!(places("val"), [(8, 1), (11, 2)]);
    assert_eq!(places("test"), [(11, 2)]);
    assert_eq!(*data.seen.lock().unwrap(), Vec::from_iter(0..88));
}

#[test]
fn tensors_that_are_frozen_or_get_no_gradient_do_not_even_decay() {
    let folder = tempdir().unwrap();
    let mut optimizer = OptimizerSettings::new(Algorithm::AdamW, 0.1);
    optimizer.grouping.freeze = vec!["bias".into()];
    let mut toy = Toy::new();
    trainer(&Settings::iterations(3), folder.path())
        .fit(&mut toy, &mut Samples::new(4), &optimizer)
        .unwrap();
    assert_eq!(toy.frozen, [BIAS, FIXED]);
    assert_eq!((&toy.values[BIAS], &toy.values[FIXED]), (&vec![0.0; 2], &vec![0.5]));
    assert_close(&toy.values[RARE], &[1.0 - 0.1 * 0.01 - 0.1]);
    let state = folder.path().join("checkpoints/step-00000003/optimizer.safetensors");
    assert_eq!([tensor(&state, "step.rare"), tensor(&state, "step.weight")], [[1.0], [3.0]]);
}

#[test]
fn a_non_finite_step_leaves_weights_moments_and_statistics_and_is_counted() {
    let (mut settings, optimizer) = every_feature();
    (settings.checkpoint_steps, settings.keep_last) = (Some(1), 99);
    let (folder, mut toy) = (tempdir().unwrap(), Toy::new());
    toy.poisoned = vec![1];
    let outcome = trainer(&settings, folder.path()).fit(&mut toy, &mut Samples::new(8), &optimizer);
    assert_eq!(outcome.unwrap().skipped_steps, 1);

    let [before, after] =
        [1, 2].map(|n| folder.path().join(format!("checkpoints/step-0000000{n}")));
    let tensors = |file| Weights::load(file).unwrap().tensors;
    assert_eq!(tensors(before.join("model.safetensors")), tensors(after.join("model.safetensors")));
    let [before, after] = [before, after].map(|state| state.join("optimizer.safetensors"));
    for name in ["exp_avg.weight", "exp_avg_sq.weight", "step.weight"] {
        assert_eq!(tensor(&before, name), tensor(&after, name));
    }
    assert_eq!(tensor(&after, "scaler.scale"), [32768.0]);
    let row = &rows(folder.path(), "train")[0];
    assert_eq!(row.values["skipped_steps"], 1.0);
    assert!(row.values["loss"].is_finite());
    assert!(toy.values.iter().flatten().all(|value| value.is_finite()));
}

#[test]
fn a_streak_of_non_finite_steps_ends_the_run_with_advice() {
    let (mut settings, optimizer) = every_feature();
    settings.max_non_finite_steps = 3;
    let (folder, mut toy) = (tempdir().unwrap(), Toy::new());
    toy.poisoned = vec![0, 1, 3, 4, 5];
    let error = trainer(&settings, folder.path()).fit(&mut toy, &mut Samples::new(8), &optimizer);
    let error = error.unwrap_err();
    assert!(matches!(error, Error::NonFinite { steps: 3, step: 6, .. }));
    assert!(error.to_string().contains("Lower the learning rate"));

    let folder = tempdir().unwrap();
    let all_skipped = trainer(&Settings::iterations(2), folder.path());
    let error = all_skipped.fit(&mut toy, &mut Samples::new(8), &optimizer).unwrap_err();
    assert!(matches!(error, Error::NonFinite { steps: 2, .. }));
}

#[test]
fn the_average_is_evaluated_and_exported_but_not_trained_on() {
    let (mut settings, optimizer) = every_feature();
    let (folder, mut averaged, mut plain) = (tempdir().unwrap(), Toy::new(), Toy::new());
    trainer(&settings, folder.path()).fit(&mut averaged, &mut Samples::new(8), &optimizer).unwrap();
    settings.ema = None;
    train(&settings, &optimizer, &mut plain, 8);

    let state = folder.path().join("checkpoints/step-00000012");
    assert_eq!(tensor(state.join("model.safetensors"), "bias"), plain.values[BIAS]);
    let average = tensor(state.join("ema.safetensors"), "bias");
    assert_ne!(average, plain.values[BIAS]);
    assert_eq!(tensor(folder.path().join("model_last.safetensors"), "bias"), average);
    assert_eq!(averaged.values[BIAS], average);
    assert_eq!(rows(folder.path(), "val")[2].values["bias"], f64::from(average[0]));
}

#[test]
fn early_stopping_keeps_the_best_model_and_tests_that() {
    let mut settings = Settings::epochs(20);
    (settings.early_stopping, settings.keep_last) = (Some(EarlyStopping::new(3, 0.1)), 1);
    (settings.best_metric, settings.keep_best) = (Some("AP".into()), 1);
    let scripted = |toy: &mut Toy, evaluation: &Evaluation| {
        let mut metrics = toy.score(evaluation)?;
        metrics.insert("AP".into(), [0.1, 0.5, 0.55, f64::NAN, 0.2][evaluation.epoch as usize]);
        Ok(metrics)
    };
    let folder = tempdir().unwrap();
    let optimizer = OptimizerSettings::new(Algorithm::Sgd, 0.01);
    // The second time, the stopped run is resumed.
    for _ in 0..2 {
        let opened = RunFolder::open_alone(&folder, Start::Resume).unwrap();
        let trainer = Trainer::new(settings.clone(), opened).valid("val", scripted);
        let outcome =
            trainer.test("test", Toy::score).fit(&mut Toy::new(), &mut Samples::new(8), &optimizer);
        let Outcome { ending, step, best, evaluations, .. } = outcome.unwrap();
        assert_eq!((ending, step, best.unwrap().epoch), (Ending::StoppedEarly, 35, 2));
        let best_bias = rows(folder.path(), "val")[2].values["bias"];
        assert_eq!(evaluations[1].values["bias"], best_bias);
        assert_eq!(evaluations[0].values["bias"], best_bias);
        assert_eq!(rows(folder.path(), "test").len(), 1);
    }
    let kept = std::fs::read_dir(folder.path().join("checkpoints")).unwrap();
    let mut kept: Vec<_> = kept.map(|entry| entry.unwrap().file_name()).collect();
    kept.sort();
    assert_eq!(kept, ["step-00000021", "step-00000035"]);
}

#[test]
fn evaluation_alone_scores_the_checkpoint_and_changes_no_weights() {
    let (settings, optimizer) = every_feature();
    let folder = tempdir().unwrap();
    let run = trainer(&settings, folder.path());
    run.fit(&mut Toy::new(), &mut Samples::new(8), &optimizer).unwrap();
    let latest = rows(folder.path(), "val").pop().unwrap();
    let last = || std::fs::read(folder.path().join("model_last.safetensors")).unwrap();
    let before = last();
    let evaluated = trainer(&settings, folder.path()).evaluate(&mut Toy::new()).unwrap();
    assert_eq!(evaluated.evaluations[0], latest);
    assert_eq!(last(), before);
}

#[test]
fn files_hold_row_major_tensors_whatever_the_order_in_memory() {
    let mut toy = Toy::new();
    let exported = export_weights(&mut toy).unwrap();
    assert_eq!(exported.tensors["weight"].to_f32().unwrap(), [0.1, 0.3, 0.5, -0.2, -0.4, -0.6]);
    toy.values[WEIGHT].fill(0.0);
    import_weights(&mut toy, &exported).unwrap();
    assert_eq!(toy.values, Toy::new().values);

    let mut wrong = Weights::default();
    wrong.tensors.insert("weight".into(), Tensor::from_f32([3, 2], &[0.0; 6]).unwrap());
    wrong.tensors.insert("other".into(), Tensor::from_f32([1], &[0.0]).unwrap());
    let error = import_weights(&mut toy, &wrong).unwrap_err().to_string();
    assert!(error.contains("`weight` is [3, 2]") && error.contains("`other` is not in"), "{error}");
}

#[test]
fn all_bad_settings_are_named_at_once_before_anything_is_written() {
    let folder = tempdir().unwrap();
    let mut settings = Settings::epochs(0);
    (settings.print_freq, settings.ema) = (0, Some(Ema::new(1.5, 0)));
    let optimizer = OptimizerSettings::new(Algorithm::Sgd, f64::NAN);
    let error =
        trainer(&settings, folder.path()).fit(&mut Toy::new(), &mut Samples::new(8), &optimizer);
    let error = error.unwrap_err().to_string();
    for key in ["`epochs`", "`print_freq`", "`ema.decay`", "`lr`"] {
        assert!(error.contains(key), "{error}");
    }
    assert!(!folder.path().join("metrics.jsonl").exists());
}

#[test]
fn a_misspelt_best_metric_is_refused_before_the_first_step() {
    struct Declared;
    impl Evaluator<Toy> for Declared {
        fn evaluate(
            &mut self,
            toy: &mut Toy,
            evaluation: &Evaluation,
        ) -> Result<Metrics, BoxError> {
            toy.score(evaluation)
        }

        fn metric_names(&self) -> Option<Vec<String>> {
            Some(vec!["loss".into(), "bias".into()])
        }
    }
    let (folder, (mut settings, optimizer)) = (tempdir().unwrap(), every_feature());
    settings.best_metric = Some("los".into());
    let trainer = Trainer::new(settings, RunFolder::open_alone(&folder, Start::Fresh).unwrap());
    let mut data = Samples::new(8);
    let error = trainer.valid("val", Declared).fit(&mut Toy::new(), &mut data, &optimizer);
    assert!(error.unwrap_err().to_string().ends_with("no metric `los`; it has: loss, bias"));
    assert!(data.seen.lock().unwrap().is_empty());
}

#[test]
fn a_resumed_run_keeps_its_metric_when_the_evaluator_puts_another_first() {
    let folder = tempdir().unwrap();
    let best_after = |epochs: u64, names: &[&str]| {
        let scripted = |_: &mut Toy, at: &Evaluation| {
            let value =
                |name| if name == "accuracy" { 1.0 / at.step as f64 } else { at.step as f64 };
            Ok(names.iter().map(|&name| (name.to_owned(), value(name))).collect())
        };
        let opened = RunFolder::open_alone(&folder, Start::Resume).unwrap();
        let mut settings = Settings::epochs(epochs);
        // Otherwise a lost `model_best` would be written again from its checkpoint.
        settings.keep_last = 1;
        let trainer = Trainer::new(settings, opened).valid("val", scripted);
        let optimizer = OptimizerSettings::new(Algorithm::Sgd, 0.01);
        let best = trainer.fit(&mut Toy::new(), &mut Samples::new(8), &optimizer).unwrap().best;
        best.map(|best| (best.metric, best.epoch)).unwrap()
    };
    assert_eq!(best_after(1, &["accuracy"]), ("accuracy".into(), 0));
    assert_eq!(best_after(2, &["balanced_accuracy", "accuracy"]), ("accuracy".into(), 0));
    std::fs::remove_file(folder.path().join("model_best.safetensors")).unwrap();
    assert_eq!(best_after(4, &["balanced_accuracy", "accuracy"]), ("accuracy".into(), 2));
}
