//! Flags that stand for several changes to a config.

use railkit_config::Config;
use serde_json::Value;

use super::TRAIN_LOADER;
use super::overrides::is_overridden;

/// The settings that name epochs of a run.
const EPOCH_KEYS: [&str; 7] = [
    "second_stage_epoch",
    "train_dataloader.dataset.transforms.policy.epoch",
    "train_dataloader.collate_fn.stop_epoch",
    "train_dataloader.collate_fn.mixup_epochs",
    "lr_scheduler.milestones",
    "lr_scheduler.flat_epoch",
    "lr_scheduler.no_aug_epoch",
];
const WARMUP_KEYS: [&str; 2] = ["lr_warmup_scheduler.warmup_duration", "lr_scheduler.warmup_iter"];

pub fn set_epochs(config: &mut Config, epochs: u64) -> anyhow::Result<()> {
    config.remove("max_iters");
    Ok(config.set("epochs", epochs, "--epochs")?)
}

/// Moves the stages, the augmentation policy and the schedule to where they lie in a run of `epochs`.
/// A warm-up only shrinks. What was typed stays.
pub fn stretch_stages(config: &mut Config, epochs: u64, flag: &str) -> anyhow::Result<()> {
    let Some(written) = config.get::<u64>("epochs").ok().filter(|&it| it > 0 && it != epochs)
    else {
        return Ok(());
    };
    let scaled = |count: u64| (count as f64 * epochs as f64 / written as f64).round() as u64;
    // A stage that the config has does not round away.
    let epoch = |at: u64| {
        if (1..written).contains(&at) && epochs > 1 {
            scaled(at).clamp(1, epochs - 1)
        } else {
            scaled(at).max(at.min(1))
        }
    };
    let warmup = |steps: u64| scaled(steps).min(steps);
    let rules = EPOCH_KEYS.map(|key| (key, &epoch as &dyn Fn(u64) -> u64));
    for (key, moved) in rules.into_iter().chain(WARMUP_KEYS.map(|key| (key, &warmup as _))) {
        let new: Value = match (config.get::<u64>(key), config.get::<Vec<u64>>(key)) {
            _ if is_overridden(config, key) => continue,
            (Ok(one), _) => moved(one).into(),
            (_, Ok(list)) => list.into_iter().map(moved).collect(),
            _ => continue,
        };
        let old: Value = config.get(key)?;
        if new != old {
            tracing::info!(target: railkit_trainer::IMPORTANT, "{flag} moves `{key}` from {old} to {new}");
            config.set(key, new, flag)?;
        }
    }
    Ok(())
}

/// Sets the training batch size over all ranks.
pub fn set_batch_size(config: &mut Config, size: usize) -> anyhow::Result<()> {
    config.remove(format!("{TRAIN_LOADER}.batch_size").as_str());
    Ok(config.set(format!("{TRAIN_LOADER}.total_batch_size").as_str(), size, "--batch-size")?)
}
