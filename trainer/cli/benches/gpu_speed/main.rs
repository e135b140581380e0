//! Our side of the GPU benchmarks, for `cargo xtask gpu-check`. It prints seconds per call, as JSON.
//!
//! `RAILKIT_BENCH_PROFILE=N` also prints the time of each operation, and of the N slowest shapes.
//! `RAILKIT_BENCH_DEVICE=cpu` tries the cases without a GPU.

mod detectors;
mod optimiser;

use std::env;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use railkit_kernels::{Cudnn, DType, Device};
use railkit_models::{
    Classifier, CrossEntropyCriterion, Precision, ResNet, Runtime, SoftmaxPostprocessor, VisionTask,
};
use railkit_vision::{BBox, Batch, Normalization, Object, Pixels, Size, Target};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

use self::optimiser::Optimiser;

const USAGE: &str = "usage: gpu_speed update | gpu_speed step|multi-scale|predict MODEL bf16|f32 IMAGES WIDTH HEIGHT";
const ROUND: Duration = Duration::from_millis(250);
/// In each image.
const BOXES: usize = 14;

/// The median over five rounds, after one to warm up.
fn seconds_per_call(device: &Device, mut call: impl FnMut() -> Result<()>) -> Result<f64> {
    let mut round = |_| {
        let (started, mut calls) = (Instant::now(), 0);
        while started.elapsed() < ROUND {
            call()?;
            calls += 1;
        }
        device.synchronise()?;
        Ok(started.elapsed().as_secs_f64() / f64::from(calls))
    };
    let mut rounds = (0..6).map(&mut round).collect::<Result<Vec<_>>>()?.split_off(1);
    rounds.sort_by(f64::total_cmp);
    Ok(rounds[2])
}

fn random_batch(images: usize, size: Size, boxes: usize) -> Batch {
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    let mut bytes = vec![0u8; images * (size.width * size.height * 3) as usize];
    rng.fill(&mut bytes[..]);
    let mut target = || {
        let objects = (0..boxes).map(|index| {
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
    task.gradients(&random_batch(2, Size { width: 64, height: 64 }, 0))?;
    let (device, mut optimiser) = (&runtime.device, Optimiser::new(&mut task, true)?);
    let seconds = seconds_per_call(device, || optimiser.step(&mut task))?;

    // Each gradient is read twice; value, moments and average are read and written. The copy moves
    // as many bytes.
    let source = device.upload(&Vec::from_iter(0..5 * optimiser.elements as u32))?;
    let mut target = device.zeros(DType::U32, source.len())?;
    let copy = seconds_per_call(device, || Ok(device.copy(&source, &mut target)?))?;
    Ok(json!({"seconds": seconds, "copy_seconds": copy, "parameters": optimiser.elements}))
}

/// Times `work` on the batches in turn, and finds the share of it that is replayed from graphs.
fn measure(
    task: &mut VisionTask,
    batches: &[Batch],
    mut work: impl FnMut(&mut VisionTask, &Batch) -> Result<()>,
) -> Result<Value> {
    let device = task.network().device().clone();
    let mut on_all = |task: &mut VisionTask| batches.iter().try_for_each(|it| work(task, it));
    // Memory grows, then the addresses stay, and then the graphs are captured.
    (0..3).try_for_each(|_| on_all(task))?;
    let seconds = seconds_per_call(&device, || on_all(task))? / batches.len() as f64;
    let before = device.replays().unwrap_or_default();
    on_all(task)?;
    let after = device.replays().unwrap_or_default();
    let (replayed, launched) = (after.replayed - before.replayed, after.launched - before.launched);
    if let Ok(shapes) = env::var("RAILKIT_BENCH_PROFILE") {
        task.start_profile();
        (0..3).try_for_each(|_| on_all(task))?;
        eprintln!("{:.*}", shapes.parse()?, task.take_profile());
    }
    let launches = replayed + launched;
    let replayed = replayed as f64 / launches.max(1) as f64;
    let launches = launches / batches.len() as u64;
    Ok(json!({"seconds": seconds, "replayed": replayed, "launches": launches}))
}

/// A step is upload, forward, loss, backward, clip and AdamW. A prediction ends with detections on the host.
fn detector(work: &str, mut task: VisionTask, images: usize, size: Size) -> Result<Value> {
    task.gradients(&random_batch(2, Size { width: 64, height: 64 }, BOXES))?;
    let mut optimiser = Optimiser::new(&mut task, false)?;
    let batches = match work {
        "step" | "predict" => vec![random_batch(images, size, BOXES)],
        "multi-scale" => {
            Vec::from_iter([(-32, 5), (0, 30), (32, 5), (0, BOXES)].map(|(more, boxes)| {
                let [width, height] =
                    [size.width, size.height].map(|it| it.saturating_add_signed(more));
                random_batch(images, Size { width, height }, boxes)
            }))
        }
        _ => bail!(USAGE),
    };
    let mut result = measure(&mut task, &batches, |task, batch| {
        if work == "predict" {
            return Ok(task.predict(batch).map(drop)?);
        }
        task.gradients(batch)?;
        optimiser.step(task)
    })?;
    result["parameters"] = optimiser.elements.into();
    Ok(result)
}

fn main() -> Result<()> {
    let device = match env::var("RAILKIT_BENCH_DEVICE").as_deref() {
        Ok("cpu") => Device::cpu(2)?,
        _ => Device::cuda(0)?,
    };
    let folder = tempfile::tempdir()?;
    let cudnn = device.use_cudnn(&folder.path().join("choices.txt"))?;
    let runtime = Runtime::new(device.clone());
    let words: Vec<_> = env::args().skip(1).collect();
    let mut result = match &Vec::from_iter(words.iter().map(String::as_str))[..] {
        ["update"] => update(&runtime)?,
        [work, model, dtype @ ("bf16" | "f32"), images, width, height] => {
            let precision = if *dtype == "f32" { Precision::F32 } else { Precision::Bf16 };
            let task = detectors::task(model, &runtime.with_precision(precision))?;
            let size = Size { width: width.parse()?, height: height.parse()? };
            detector(work, task, images.parse()?, size)?
        }
        _ => bail!(USAGE),
    };
    if let Some(cause) = device.replays().and_then(|replays| replays.first_failure) {
        bail!("{cause}");
    }
    result["cudnn"] = matches!(cudnn, Cudnn::Version(_)).into();
    eprintln!("{device}; {cudnn:?}");
    println!("{result}");
    Ok(())
}
