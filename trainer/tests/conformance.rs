//! The loop against PyTorch's recorded trajectory, and its event file against TensorBoard's reader.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use railkit_trainer::checkpoint::Weights;
use railkit_trainer::groups::{Decay, Rule, Schedule, Warmup};
use railkit_trainer::kernels::Device;
use railkit_trainer::*;
use serde_json::{Value, json};
use tempfile::TempDir;

const NAMES: [&str; 4] = ["conv.weight", "norm.weight", "head.weight", "head.bias"];

fn variable(name: &str) -> PathBuf {
    env::var_os(name).unwrap_or_else(|| panic!("{name} is not set")).into()
}

fn recorded(extension: &str) -> PathBuf {
    variable("RAILKIT_SHARED").join(format!("corpus/optim/steps/rtdetr_full_step.{extension}"))
}

fn floats(weights: &Weights, name: &str) -> Vec<f32> {
    weights.tensors[name].to_f32().unwrap()
}

/// A task whose gradients are those that PyTorch was given.
struct Replay {
    torch: Weights,
    values: [Vec<f32>; 4],
    gradients: [Vec<f32>; 4],
}

impl Model for Replay {
    fn device(&self) -> Device {
        Device::cpu(1).unwrap()
    }

    fn lend(&mut self, borrower: &mut dyn FnMut(&mut [Parameter])) -> Result<(), BoxError> {
        let tensors = NAMES.iter().zip(&mut self.values).zip(&self.gradients);
        let parameters = tensors.map(|((name, value), gradient)| {
            let shape = self.torch.tensors[&format!("init.{name}")].shape();
            Parameter::new(name, shape, &mut value[..]).with_gradient(Some(gradient[..].into()))
        });
        borrower(&mut parameters.collect::<Vec<_>>());
        Ok(())
    }
}

impl Task for Replay {
    type Batch = u64;

    fn train_step(&mut self, batch: u64, step: &Step) -> Result<(), BoxError> {
        self.gradients = NAMES.map(|n| floats(&self.torch, &format!("step{}.grad.{n}", batch + 1)));
        step.record_value("perte é", batch as f32);
        Ok(())
    }
}

struct Count;

impl TrainData for Count {
    type Batch = u64;

    fn batches_per_epoch(&self) -> u64 {
        10
    }

    fn total_batch_size(&self) -> usize {
        1
    }

    fn batches_from(&mut self, first: u64) -> Result<Batches<'_, u64>, BoxError> {
        Ok(Box::new((first..).map(Ok)))
    }
}

/// Runs the recorded settings, resuming after every step.
fn replay() -> (TempDir, Vec<Row>) {
    let mut settings = Settings::epochs(1);
    (settings.print_freq, settings.clip_max_norm) = (1, 0.1);
    settings.ema = Some(Ema::new(0.9999, 5));
    settings.scaler = serde_json::from_value(json!({"growth_interval": 3})).unwrap();
    let mut optimizer = OptimizerSettings::new(Algorithm::AdamW, 0.01);
    let mut rules = [Rule::new("^conv"), Rule::new("norm|bias")];
    (rules[0].overrides.lr, rules[1].overrides.weight_decay) = (Some(0.001), Some(0.0));
    (optimizer.weight_decay, optimizer.grouping.rules) = (0.05, rules.into());
    optimizer.schedule = Schedule::new(Decay::Constant, Some(Warmup::rtdetr(4))).unwrap();

    let (folder, torch) =
        (TempDir::new().unwrap(), Weights::load(recorded("safetensors")).unwrap());
    for _ in 0..10 {
        let values = NAMES.map(|name| floats(&torch, &format!("init.{name}")));
        let mut task = Replay { torch: torch.clone(), gradients: values.clone(), values };
        Trainer::new(settings.clone(), RunFolder::open_alone(&folder, Start::Resume).unwrap())
            .hook(|_: &Event| Ok(Flow::Interrupt))
            .fit(&mut task, &mut Count, &optimizer)
            .unwrap();
    }
    let lines = fs::read_to_string(folder.path().join("metrics.jsonl")).unwrap();
    (folder, lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect())
}

#[test]
#[ignore = "needs RAILKIT_SHARED"]
fn the_loop_takes_the_steps_of_rtdetrs_solver() {
    let (folder, rows) = replay();
    let torch = Weights::load(recorded("safetensors")).unwrap();
    let state = folder.path().join("checkpoints/step-00000010");
    for (file, ours, theirs) in [
        ("model", "", "step10.param."),
        ("ema", "", "step10.ema."),
        ("optimizer", "exp_avg.", "final.exp_avg."),
        ("optimizer", "exp_avg_sq.", "final.exp_avg_sq."),
        ("optimizer", "step.", "final.step."),
    ] {
        let saved = Weights::load(state.join(format!("{file}.safetensors"))).unwrap();
        for name in NAMES {
            let expected = floats(&torch, &format!("{theirs}{name}"));
            for (a, b) in floats(&saved, &format!("{ours}{name}")).into_iter().zip(expected) {
                assert!((a - b).abs() <= 2e-6, "{theirs}{name}: {a} is not {b}");
            }
        }
    }
    let case: Value = serde_json::from_slice(&fs::read(recorded("json")).unwrap()).unwrap();
    assert_eq!(rows.len(), 10);
    for (row, step) in rows.iter().zip(case["steps"].as_array().unwrap()) {
        assert_eq!(step["scale_after"], row.values["loss_scale"]);
        assert!((step["lr"][2].as_f64().unwrap() - row.values["lr"]).abs() < 1e-15);
    }
}

#[test]
#[ignore = "needs RAILKIT_SHARED and RAILKIT_PYTHON"]
fn tensorboard_reads_each_row_once() {
    const READ: &str = "
import json, sys
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
events = EventAccumulator(sys.argv[1], purge_orphaned_data=False).Reload()
print(json.dumps([[event.step, event.value] for event in events.Scalars('train/perte \\xe9')]))";
    let (folder, _) = replay();
    let mut python = Command::new(variable("RAILKIT_PYTHON"));
    let output = python.args(["-c", READ]).arg(folder.path()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let read: Vec<(u32, f64)> = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(read, Vec::from_iter((0..10).map(|batch| (batch + 1, f64::from(batch)))));
}
