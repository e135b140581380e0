//! Settling what a config leaves to the data: every `auto`, and the cap on detections.

use railkit_config::Config;
use railkit_vision::Size;
use serde::Deserialize;
use serde_json::Value;

use super::{LOADERS, Profile, TRAIN_LOADER, image_size, is_typed};

pub(super) const AUTO: &str = "auto";
pub(super) const DERIVED: &str = "derived from the data";
/// Evaluations and checkpoints in a run whose epochs are short.
const MILESTONES: u64 = 12;
/// The most batches that may pass between them before every epoch gets one.
const LONG_EPOCH: u64 = 100;

/// What is known of a run when its config is settled.
pub struct Known<'a> {
    pub profile: &'a Profile,
    pub ranks: usize,
    /// The number of classes, which beats the config's.
    pub classes: Option<usize>,
    /// The input size at which given weights were trained, which beats a derived one.
    pub trained_at: Option<Size>,
    /// The config of the checkpoint that is resumed. What it derived is not derived again.
    pub resumed: Option<&'a Value>,
    /// How many detections cover the most crowded image.
    pub detections: Option<usize>,
}

impl<'a> Known<'a> {
    /// Nothing but the training data and the number of ranks.
    pub fn new(profile: &'a Profile, ranks: usize) -> Self {
        Self { profile, ranks, classes: None, trained_at: None, resumed: None, detections: None }
    }

    pub(super) fn resumed_size(&self) -> Option<Size> {
        let [height, width] = Deserialize::deserialize(&self.resumed?["eval_spatial_size"]).ok()?;
        Some(Size::new(width, height))
    }
}

/// Settles a config with stand-in values, to check or show it before any data is read.
pub fn settle_nominally(config: &mut Config) -> anyhow::Result<()> {
    settle(config, &Known::new(&Profile::NOMINAL, 1)).map(drop)
}

/// Replaces every `auto`, and returns the input size if the config fixes one.
pub fn settle(config: &mut Config, known: &Known) -> anyhow::Result<Option<Size>> {
    let input = image_size::settle(config, known)?;
    let fill = |config: &mut Config, key: &str, value: u64| -> anyhow::Result<Option<u64>> {
        if config.get::<String>(key).is_ok_and(|text| text == AUTO) {
            let pointer = format!("/{}", key.replace('.', "/"));
            let before = known.resumed.and_then(|resumed| resumed.pointer(&pointer)?.as_u64());
            config.set(key, before.unwrap_or(value), DERIVED)?;
        }
        // A value of the wrong type is reported by the check.
        Ok(config.get(key).ok())
    };
    match known.classes {
        Some(classes) => config.set("num_classes", classes, DERIVED)?,
        None => drop(fill(config, "num_classes", 80)?),
    }
    let size = input.unwrap_or_else(|| known.profile.input_size());
    fill(config, "CenterNet.box_size", known.profile.box_size(size))?;
    let batch = known.profile.batch_size(size, known.ranks) as u64;
    let batch = match fill(config, &format!("{TRAIN_LOADER}.total_batch_size"), batch)? {
        Some(total) => total,
        None => (config.get::<u64>(format!("{TRAIN_LOADER}.batch_size").as_str()))
            .map_or(batch, |each| each.saturating_mul(known.ranks as u64)),
    };
    for (_, loader) in &LOADERS[1..] {
        let each = known.profile.batch_size(size, 1) as u64;
        fill(config, &format!("{loader}.batch_size"), each)?;
    }
    let max_iters = config.get::<u64>("max_iters").ok();
    // A recipe's own length gives way to the user's count of batches.
    let is_recipes =
        |at: railkit_config::Location| at.file().is_some_and(|file| file.starts_with("builtin:"));
    let is_open = config.get::<String>("epochs").is_ok_and(|text| text == AUTO);
    if max_iters.is_some() && (is_open || config.location("epochs").is_some_and(is_recipes)) {
        config.remove("epochs");
    }
    let per_epoch = (config.get::<u64>("iters_per_inner_epoch"))
        .unwrap_or_else(|_| known.profile.batches_per_epoch(batch as usize))
        .max(1);
    let accumulated = config.get::<u64>("accum_grad_iters").unwrap_or(1).max(1);
    let steps_per_epoch = per_epoch.div_ceil(accumulated);
    let epochs = fill(config, "epochs", Profile::epochs(steps_per_epoch))?;
    let batches = max_iters.unwrap_or(epochs.unwrap_or(1).saturating_mul(per_epoch));
    let between = (batches / per_epoch / MILESTONES).min(LONG_EPOCH / per_epoch).max(1);
    fill(config, "eval_freq", between)?;
    fill(config, "checkpoint_freq", between)?;
    let steps = batches / per_epoch * steps_per_epoch + (batches % per_epoch).div_ceil(accumulated);
    fill(config, "lr_warmup_scheduler.warmup_duration", (steps / 12).clamp(1, 500))?;
    known.detections.map_or(Ok(()), |wanted| raise_cap(config, wanted))?;
    Ok(input)
}

/// Lets the model report `wanted` detections an image, unless its cap was typed.
pub fn raise_cap(config: &mut Config, wanted: usize) -> anyhow::Result<()> {
    if let Some(cap) = railkit_components::raised_cap(&config.to_value(), wanted)
        && !cap.keys.iter().any(|key| is_typed(config, key))
    {
        config.set(&cap.keys[0], cap.value, DERIVED)?;
    }
    Ok(())
}

/// Leaves the length, the batch and the warm-up of an earlier run's config to new data again, if its
/// schedule is one that stretches to any length.
pub(super) fn reopen_schedule(config: &mut Config) -> anyhow::Result<()> {
    let tree = config.to_value();
    let schedule = &tree["lr_scheduler"];
    if schedule["type"] != "CosineDecay" || !schedule["max_epochs"].is_null() {
        return Ok(());
    }
    let batch = format!("{TRAIN_LOADER}.total_batch_size");
    let warmup = "lr_warmup_scheduler.warmup_duration";
    for key in ["epochs", "eval_freq", "checkpoint_freq", &batch, warmup] {
        if config.contains(key) {
            config.set(key, AUTO, DERIVED)?;
        }
    }
    Ok(())
}
