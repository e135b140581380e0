//! `OneCycleLR` with its momentum, and amsgrad. `xtask/peers/optimizer_values.py` wrote torch's weights.

use std::collections::BTreeMap;
use std::path::Path;

use railkit_trainer::groups::{Decay, OneCycle, Schedule, Time};
use railkit_trainer::kernels::Device;
use railkit_trainer::*;
use tempfile::tempdir;

use crate::toy::{assert_close, tensor};

struct Shrinking {
    weight: [f32; 3],
    gradient: [f32; 3],
}

impl Model for Shrinking {
    fn device(&self) -> Device {
        Device::cpu(1).unwrap()
    }

    fn lend(&mut self, borrower: &mut dyn FnMut(&mut [Parameter])) -> Result<(), BoxError> {
        let weight = Parameter::new("weight", &[3], &mut self.weight[..]);
        borrower(&mut [weight.with_gradient(Some(self.gradient[..].into()))]);
        Ok(())
    }
}

impl Task for Shrinking {
    type Batch = u64;

    fn train_step(&mut self, step: u64, _: &Step) -> Result<(), BoxError> {
        self.gradient = self.weight.map(|weight| weight / (step * step) as f32);
        Ok(())
    }
}

struct StepNumbers;

impl TrainData for StepNumbers {
    type Batch = u64;

    fn batches_per_epoch(&self) -> u64 {
        12
    }

    fn total_batch_size(&self) -> usize {
        1
    }

    fn batches_from(&mut self, first: u64) -> Result<Batches<'_, u64>, BoxError> {
        Ok(Box::new((first + 1..).map(Ok)))
    }
}

fn one_cycle(algorithm: Algorithm) -> OptimizerSettings {
    let mut optimizer = OptimizerSettings::new(algorithm, 0.1);
    let cycle = Decay::OneCycle(OneCycle::new(Time::Epochs(1)));
    optimizer.schedule = Schedule::new(cycle, None).unwrap();
    (optimizer.betas, optimizer.amsgrad) = ([0.9, 0.5], algorithm != Algorithm::Sgd);
    optimizer
}

/// Resumes the run in `folder` with a new model, for one step.
fn step(folder: &Path, optimizer: &OptimizerSettings) {
    let mut task = Shrinking { weight: [1.0, -2.0, 0.5], gradient: [0.0; 3] };
    Trainer::new(Settings::epochs(1), RunFolder::open_alone(folder, Start::Resume).unwrap())
        .hook(|_: &Event| Ok(Flow::Interrupt))
        .fit(&mut task, &mut StepNumbers, optimizer)
        .unwrap();
}

#[test]
fn a_run_resumed_at_every_step_ends_with_torchs_weights() {
    let torch: BTreeMap<String, Vec<f32>> =
        serde_json::from_str(include_str!("one_cycle.json")).unwrap();
    for algorithm in [Algorithm::AdamW, Algorithm::Sgd] {
        let folder = tempdir().unwrap();
        (0..12).for_each(|_| step(folder.path(), &one_cycle(algorithm)));
        let weight = tensor(folder.path().join("model_last.safetensors"), "weight");
        assert_close(&weight, &torch[&format!("{algorithm:?}")]);
    }
}

#[test]
fn turning_amsgrad_on_keeps_the_moments() {
    let folder = tempdir().unwrap();
    let state = |step: u64, name| {
        tensor(
            folder.path().join(format!("checkpoints/step-{step:08}/optimizer.safetensors")),
            name,
        )
    };
    let mut optimizer = one_cycle(Algorithm::AdamW);
    optimizer.amsgrad = false;
    step(folder.path(), &optimizer);
    optimizer.amsgrad = true;
    step(folder.path(), &optimizer);
    assert_eq!(state(2, "step.weight"), [2.0]);
    assert_eq!(state(2, "max_exp_avg_sq.weight"), state(1, "exp_avg_sq.weight"));
}
