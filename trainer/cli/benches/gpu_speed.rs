//! Our side of the GPU benchmarks, for `cargo xtask gpu-check`. It prints seconds per call, as JSON.
//!
//! Usage: `gpu_speed update` or `gpu_speed step bf16|f32 IMAGES WIDTH HEIGHT`

use std::time::Instant;

use anyhow::{Result, bail};
use railkit_kernels::ops::{Algorithm, Update, UpdateRule, UpdateStatus, UpdateTensor};
use railkit_kernels::{Buffer, Cudnn, DType, Device};
use railkit_models::{
    CenterNet, CenterNetCriterion, CenterNetPostprocessor, CenterNetSettings, Classifier,
    CrossEntropyCriterion, Precision, ResNet, Runtime, SoftmaxPostprocessor, VisionTask,
};
use railkit_vision::{BBox, Batch, Normalization, Object, Pixels, Size, Target};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

/// The median over five rounds, after one to warm up. `RAILKIT_BENCH_CALLS` sets a round's length.
fn seconds_per_call(device: &Device, mut call: impl FnMut() -> Result<()>) -> Result<f64> {
    let calls: u32 = std::env::var("RAILKIT_BENCH_CALLS").map_or(Ok(70), |text| text.parse())?;
    let mut round = |_| {
        let started = Instant::now();
        (0..calls).try_for_each(|_| call())?;
        device.synchronise()?;
        Ok(started.elapsed().as_secs_f64() / f64::from(calls))
    };
    let mut rounds = (0..6).map(&mut round).collect::<Result<Vec<_>>>()?.split_off(1);
    rounds.sort_by(f64::total_cmp);
    Ok(rounds[2])
}

/// Clip + AdamW on a task's trained tensors, with or without their average.
struct Optimiser {
    state: Vec<[Buffer; 3]>,
    steps: Buffer,
    status: Buffer,
    averages: bool,
    elements: usize,
}

impl Optimiser {
    fn new(task: &mut VisionTask, averages: bool) -> Result<Self> {
        let (device, mut state, mut elements) = (task.network().device().clone(), Vec::new(), 0);
        for gradient in task.network_mut().lend()?.iter().filter_map(|loan| loan.gradient) {
            let zeros = || device.zeros(DType::F32, gradient.len());
            state.push([zeros()?, zeros()?, zeros()?]);
            elements += gradient.len();
        }
        let steps = device.zeros(DType::F32, state.len())?;
        let status = device.upload(&UpdateStatus::new(1.0).to_array())?;
        Ok(Self { state, steps, status, averages, elements })
    }

    fn step(&mut self, task: &mut VisionTask) -> Result<()> {
        let device = task.network().device().clone();
        let adamw = Algorithm::AdamW { betas: [0.9, 0.999], eps: 1e-8 };
        let trained = task.network_mut().lend()?.into_iter().filter(|loan| loan.gradient.is_some());
        let tensors = trained.zip(&mut self.state).map(|(loan, state)| {
            let mut tensor = UpdateTensor::new(loan.values, UpdateRule::new(adamw, 1e-6, 0.05));
            [tensor.first_moment, tensor.second_moment, tensor.average] =
                state.each_mut().map(|buffer| Some(buffer.span_mut()));
            tensor.average.take_if(|_| !self.averages);
            tensor.gradient = loan.gradient;
            tensor
        });
        let mut update = Update::new(tensors.collect(), &mut self.steps, &mut self.status);
        (update.max_norm, update.average_decay) = (Some(0.1), 0.9999);
        Ok(device.run(update)?)
    }
}

fn random_batch(images: usize, size: Size) -> Batch {
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    let mut bytes = vec![0u8; images * (size.width * size.height * 3) as usize];
    rng.fill(&mut bytes[..]);
    let mut target = || {
        let objects = (0..14).map(|index| {
            let [x, y] =
                [size.width, size.height].map(|side| rng.random::<f32>() * side as f32 * 0.8);
            Object::new(BBox::new(x, y, x + 50.0, y + 50.0), index % 3)
        });
        Target::new(objects.collect(), vec![(0, 1.0)])
    };
    let pixels = Pixels::U8(bytes, Normalization::IDENTITY.standardized([127.5; 3], [74.0; 3]));
    Batch::new(size, pixels, (0..images).map(|_| target()).collect())
}

fn update(runtime: &Runtime) -> Result<Value> {
    let model = Box::new(Classifier::new(Box::new(ResNet::new(50)), 1000)?);
    let criterion = Box::new(CrossEntropyCriterion::default());
    let mut task =
        VisionTask::new(model, criterion, Box::new(SoftmaxPostprocessor::default()), runtime)?;
    task.gradients(&random_batch(2, Size { width: 64, height: 64 }))?;
    let (device, mut optimiser) = (&runtime.device, Optimiser::new(&mut task, true)?);
    let seconds = seconds_per_call(device, || optimiser.step(&mut task))?;

    // Each gradient is read twice; value, moments and average are read and written. The copy moves
    // as many bytes.
    let source = device.upload(&Vec::from_iter(0..5 * optimiser.elements as u32))?;
    let mut target = device.zeros(DType::U32, source.len())?;
    let copy = seconds_per_call(device, || Ok(device.copy(&source, &mut target)?))?;
    Ok(json!({"seconds": seconds, "copy_seconds": copy, "parameters": optimiser.elements}))
}

/// Upload, forward, loss, backward, clip and AdamW.
fn step(runtime: &Runtime, batch: &Batch) -> Result<Value> {
    let model = Box::new(CenterNet::new(Box::new(ResNet::new(18)), CenterNetSettings::new(3))?);
    let criterion = Box::new(CenterNetCriterion::default());
    let mut task =
        VisionTask::new(model, criterion, Box::new(CenterNetPostprocessor::default()), runtime)?;
    task.gradients(batch)?;
    let mut optimiser = Optimiser::new(&mut task, false)?;
    let seconds = seconds_per_call(&runtime.device, || {
        task.gradients(batch)?;
        optimiser.step(&mut task)
    })?;
    let before = runtime.device.replays().unwrap_or_default();
    task.gradients(batch)?;
    optimiser.step(&mut task)?;
    let after = runtime.device.replays().unwrap_or_default();
    let (replayed, launched) = (after.replayed - before.replayed, after.launched - before.launched);
    let replayed = replayed as f64 / (replayed + launched) as f64;
    Ok(json!({"seconds": seconds, "parameters": optimiser.elements, "replayed": replayed}))
}

fn main() -> Result<()> {
    let (device, folder) = (Device::cuda(0)?, tempfile::tempdir()?);
    let cudnn = device.use_cudnn(&folder.path().join("choices.txt"))?;
    let runtime = Runtime::new(device.clone());
    let words: Vec<_> = std::env::args().skip(1).collect();
    let mut result = match &Vec::from_iter(words.iter().map(String::as_str))[..] {
        ["update"] => update(&runtime)?,
        ["step", dtype @ ("bf16" | "f32"), images, width, height] => {
            let precision = if *dtype == "f32" { Precision::F32 } else { Precision::Bf16 };
            let size = Size { width: width.parse()?, height: height.parse()? };
            step(&runtime.with_precision(precision), &random_batch(images.parse()?, size))?
        }
        _ => bail!("usage: gpu_speed update | gpu_speed step bf16|f32 IMAGES WIDTH HEIGHT"),
    };
    if let Some(cause) = device.replays().and_then(|replays| replays.first_failure) {
        bail!("{cause}");
    }
    result["cudnn"] = matches!(cudnn, Cudnn::Version(_)).into();
    eprintln!("{device}; {cudnn:?}");
    println!("{result}");
    Ok(())
}
