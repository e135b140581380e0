//! A second stage starts from the first's best state, and returns to it when it stops gaining.

use std::path::Path;

use railkit_trainer::*;
use tempfile::tempdir;

use crate::toy::*;

/// The first stage has three epochs, and its second is the best. In the second stage the first epoch
/// gains, the next does not, the third counts as a gain whatever it scores, and the fourth does not.
const SCORES: [f64; 8] = [0.1, 0.5, 0.3, 0.6, 0.55, 0.2, 0.1, 0.4];

/// Trains or resumes in epochs of 7 steps.
fn fit(folder: &Path, interrupted: u64) -> Outcome {
    let mut settings = Settings::epochs(SCORES.len() as u64);
    (settings.second_stage_epoch, settings.ema, settings.keep_last) =
        (Some(3), Some(Ema::new(0.9, 3)), 100);
    let score = |_: &mut Toy, at: &Evaluation| {
        Ok(Metrics::from([("AP".into(), SCORES[at.epoch as usize])]))
    };
    let trainer = Trainer::new(settings, RunFolder::open_alone(folder, Start::Resume).unwrap());
    let trainer = trainer.valid("val", score).hook(interrupt_at(interrupted));
    trainer
        .fit(&mut Toy::new(), &mut Samples::new(8), &OptimizerSettings::new(Algorithm::AdamW, 0.01))
        .unwrap()
}

#[test]
fn the_optimiser_and_the_average_return_with_the_weights() {
    let folder = tempdir().unwrap();
    assert_eq!(fit(folder.path(), 0).best.unwrap().epoch, 3);
    let ages = (1..=8).map(|epoch| {
        let file =
            folder.path().join(format!("checkpoints/step-{:08}/optimizer.safetensors", 7 * epoch));
        let of_average = (7 * epoch) as f32 - tensor(&file, "ema.first_step")[0];
        assert_eq!(tensor(&file, "step.bias"), [of_average]);
        of_average as u32 / 7
    });
    assert_eq!(Vec::from_iter(ages), [1, 2, 3, 3, 4, 3, 4, 3]);
}

#[test]
fn a_run_resumes_to_the_bit_at_any_step() {
    let whole = tempdir().unwrap();
    fit(whole.path(), 0);
    for step in [14, 20, 21, 22, 28, 35, 36, 49] {
        let broken = tempdir().unwrap();
        assert_eq!(fit(broken.path(), step).ending, Ending::Interrupted);
        fit(broken.path(), 0);
        for file in ["model_last.safetensors", "model_best.safetensors"] {
            let [ours, expected] =
                [&broken, &whole].map(|run| std::fs::read(run.path().join(file)).unwrap());
            assert!(ours == expected, "{file} differs after step {step}");
        }
    }
}

#[test]
fn the_average_waits_for_its_start() {
    let (folder, mut settings, mut ema) =
        (tempdir().unwrap(), Settings::iterations(3), Ema::new(0.5, 0));
    ema.start = 2;
    settings.ema = Some(ema);
    let trainer =
        Trainer::new(settings, RunFolder::open_alone(folder.path(), Start::Fresh).unwrap());
    trainer
        .fit(&mut Toy::new(), &mut Samples::new(8), &OptimizerSettings::new(Algorithm::AdamW, 0.01))
        .unwrap();
    let [model, average] = ["model", "ema"].map(|it| {
        tensor(folder.path().join(format!("checkpoints/step-00000003/{it}.safetensors")), "bias")
    });
    assert_close(&average, &[model[0] / 2.0, model[1] / 2.0]);
}
