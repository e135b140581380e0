//! The length of a run, and the settings that are shares of it.

use railkit_config::Config;
use serde_json::Value;

use super::detectors::is_rtdetr;
use super::facts::Facts;
use super::{DERIVED, fill, is_auto};
use crate::recipe::overrides::is_of_recipe;
use crate::recipe::{AUTO, TRAIN_LOADER};

const POLICY_END: &str = "train_dataloader.dataset.transforms.policy.epoch";
const WARMUP: &str = "lr_warmup_scheduler.warmup_duration";
/// Evaluations and checkpoints in a run whose epochs are short.
const MILESTONES: u64 = 12;
/// The most batches that may pass between them before every epoch gets one.
const LONG_EPOCH: u64 = 100;

/// `batches_in_data` make one pass over the images. `usual_epochs` gets the steps in an epoch.
pub(super) fn resolve(
    config: &mut Config,
    facts: &Facts,
    batches_in_data: u64,
    usual_epochs: impl Fn(u64) -> u64,
) -> anyhow::Result<()> {
    let max_iters = config.get::<u64>("max_iters").ok();
    // A recipe's own length gives way to the user's count of batches.
    if max_iters.is_some() && (is_auto(config, "epochs") || is_of_recipe(config, "epochs")) {
        config.remove("epochs");
    }
    let per_epoch = config.get::<u64>("iters_per_inner_epoch").unwrap_or(batches_in_data).max(1);
    let accumulated = config.get::<u64>("accum_grad_iters").unwrap_or(1).max(1);
    let steps_per_epoch = per_epoch.div_ceil(accumulated);
    let epochs = fill(config, facts, "epochs", usual_epochs(steps_per_epoch))?;
    let batches = max_iters.unwrap_or(epochs.unwrap_or(1).saturating_mul(per_epoch));
    let steps = batches / per_epoch * steps_per_epoch + (batches % per_epoch).div_ceil(accumulated);

    let between = (batches / per_epoch / MILESTONES).min(LONG_EPOCH / per_epoch).max(1);
    fill(config, facts, "eval_freq", between)?;
    fill(config, facts, "checkpoint_freq", between)?;
    fill(config, facts, WARMUP, (steps / 12).clamp(1, 500))?;
    // The last sixth has no strong augmentation.
    let epochs = batches.div_ceil(per_epoch);
    fill(config, facts, POLICY_END, epochs - epochs.div_ceil(6).min(epochs.saturating_sub(1)))?;
    // The average spans the last tenth, and so forgets the first weights however short the run is.
    fill(config, facts, "ema.warmups", (steps / 15).clamp(1, 2000))?;
    if is_auto(config, "ema.decay") {
        let decay = 1.0 - 1.0 / (steps / 10).clamp(2, 10_000) as f64;
        let before = facts.resumed_value("ema.decay").and_then(Value::as_f64);
        config.set("ema.decay", before.unwrap_or((decay * 1e5).round() / 1e5), DERIVED)?;
    }
    Ok(())
}

/// Leaves an earlier run's length, batch and warm-up to new data again, if its schedule is one that
/// stretches to any length.
pub(super) fn reopen(config: &mut Config) -> anyhow::Result<()> {
    let tree = config.to_value();
    let schedule = &tree["lr_scheduler"];
    if schedule["type"] != "CosineDecay" || !schedule["max_epochs"].is_null() {
        return Ok(());
    }
    let batch = format!("{TRAIN_LOADER}.total_batch_size");
    let of_rtdetr =
        [POLICY_END, "ema.decay", "ema.warmups"].into_iter().filter(|_| is_rtdetr(&tree));
    for key in
        ["epochs", "eval_freq", "checkpoint_freq", &batch, WARMUP].into_iter().chain(of_rtdetr)
    {
        if config.contains(key) {
            config.set(key, AUTO, DERIVED)?;
        }
    }
    Ok(())
}
