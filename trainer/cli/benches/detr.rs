//! The published DETR, for `cargo xtask bench detr-r50`. It prints seconds per call, as JSON.
//!
//! Usage: `detr predict` or `detr train`

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result, bail};
use railkit::components::weights::SavedModel;
use railkit::kernels::ops::{Algorithm, Update, UpdateRule, UpdateStatus, UpdateTensor};
use railkit::kernels::{DType, Device};
use railkit::models::Runtime;
use railkit::predictor::Predictor;
use railkit::vision::{BBox, Image, Object};

const MODEL: &str = "facebook/detr-resnet-50";
const STEPS: usize = 4;

fn timed(work: impl FnOnce() -> Result<()>) -> Result<f64> {
    let started = Instant::now();
    work().map(|()| started.elapsed().as_secs_f64())
}

/// Each photograph, from its file to its boxes.
fn predict(photos: &[PathBuf]) -> Result<Vec<f64>> {
    let predictor = Predictor::load(MODEL)?;
    let once = |photo| timed(|| Ok(predictor.detect(&Image::open(photo)?, 0.5).map(drop)?));
    once(&photos[0])?;
    photos.iter().map(once).collect()
}

/// Forward, matching, loss, backward, clipping and AdamW, on the first two photographs as one padded
/// batch at the published size.
fn train(photos: &[PathBuf]) -> Result<Vec<f64>> {
    let (model, registry, device) =
        (SavedModel::open(MODEL)?, railkit::components::builtin()?, Device::cpu(0)?);
    let config = model.config.context("the model has no config")?;
    let mut task = railkit::components::task(&registry, &config, &Runtime::new(device.clone()))?;
    model.weights.load(&mut task, None)?;
    drop(model.weights);
    let pipeline = railkit::components::data::evaluation_transforms(&registry, &config)?;
    let mut batch = pipeline.apply_to([Image::open(&photos[0])?, Image::open(&photos[1])?])?;
    let object =
        |at: usize| Object::new(BBox::new(0.0, 0.0, 100.0 * at as f32, 100.0 * at as f32), at);
    batch.targets.iter_mut().for_each(|target| target.objects = (1..8).map(object).collect());

    let zeros = |len| device.zeros(DType::F32, len);
    let (mut moments, mut status) =
        (Vec::new(), device.upload(&UpdateStatus::new(1.0).to_array())?);
    task.gradients(&batch)?;
    for gradient in task.network_mut().lend()?.iter().filter_map(|loan| loan.gradient) {
        moments.push([zeros(gradient.len())?, zeros(gradient.len())?]);
    }
    let mut steps = zeros(moments.len())?;
    let rule = UpdateRule::new(Algorithm::AdamW { betas: [0.9, 0.999], eps: 1e-8 }, 1e-6, 1e-4);
    let mut step = || {
        task.gradients(&batch)?;
        let trained = task.network_mut().lend()?.into_iter().filter(|loan| loan.gradient.is_some());
        let tensors = trained.zip(&mut moments).map(|(loan, [first, second])| {
            let mut tensor = UpdateTensor::new(loan.values, rule);
            (tensor.first_moment, tensor.second_moment) = (Some(first.into()), Some(second.into()));
            tensor.gradient = loan.gradient;
            tensor
        });
        let mut update = Update::new(tensors.collect(), &mut steps, &mut status);
        update.max_norm = Some(0.1);
        Ok(device.run(update)?)
    };
    (0..STEPS).map(|_| timed(&mut step)).collect()
}

fn main() -> Result<()> {
    let shared =
        PathBuf::from(std::env::var_os("RAILKIT_SHARED").context("RAILKIT_SHARED is not set")?);
    let photos = shared.join("data/coco-photos/images").read_dir()?.map(|entry| Ok(entry?.path()));
    let mut photos = photos.collect::<Result<Vec<_>>>()?;
    photos.sort();
    let seconds = match std::env::args().nth(1).as_deref() {
        Some("predict") => predict(&photos)?,
        Some("train") => train(&photos)?,
        _ => bail!("usage: detr predict | detr train"),
    };
    println!("{}", serde_json::json!(seconds));
    Ok(())
}
