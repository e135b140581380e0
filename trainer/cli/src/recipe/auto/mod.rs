//! Replacing what a config leaves to the data: every `auto`, and the cap on detections.

mod blocks;
mod detectors;
mod facts;
mod image_size;
mod moves;
mod queries;
mod resumed;
mod schedule;
mod sizing;
mod statistics;
mod symmetry;

use detectors::DETECTORS;
pub use detectors::{Detector, is_rtdetr};
pub use facts::{Facts, ResumedRun};
pub use image_size::multi_scale_sizes;
pub use moves::symmetry_for;
use railkit_config::Config;
use railkit_vision::Size;
use serde_json::Value;
pub use sizing::Sizing;
pub use statistics::DataStatistics;

use super::overrides::is_overridden;
use super::{AUTO, SCORED_LOADERS, TRAIN_LOADER};

const DERIVED: &str = "derived from the data";
const TILE_SIZE: &str = "train_dataloader.tile_size";
const LOGIT_OFFSETS: &str = "criterion.logit_offsets";
const FREEZE_AT: &str = "ResNet.freeze_at";
/// Fewer images than this cannot teach a pretrained backbone better first layers than it has.
const FEW_IMAGES: usize = 2000;

/// Whether a setting of this name may say `auto`.
pub fn can_derive(name: &str) -> bool {
    const OF_ANY_MODEL: [&str; 16] = [
        "logit_offsets",
        "p",
        "tile_size",
        "freeze_at",
        "epochs",
        "epoches",
        "num_classes",
        "eval_freq",
        "checkpoint_freq",
        "size",
        "batch_size",
        "total_batch_size",
        "warmup_duration",
        "warmups",
        "decay",
        "epoch",
    ];
    let mut of_detectors = DETECTORS.iter().flat_map(|detector| detector.derived);
    OF_ANY_MODEL.contains(&name) || of_detectors.any(|setting| setting.name == name)
}

/// Replaces every `auto` with a stand-in, to check or show a config before any data is read.
pub fn resolve_with_placeholders(config: &mut Config) -> anyhow::Result<()> {
    resolve(config, &Facts::new(DataStatistics::PLACEHOLDER)).map(drop)
}

/// Replaces every `auto`, and returns the input size if the config fixes one.
pub fn resolve(config: &mut Config, facts: &Facts) -> anyhow::Result<Option<Size>> {
    if let Some(classes) = facts.classes {
        check_num_classes(config, classes)?;
    }
    if let Some(resumed) = &facts.resumed {
        resumed::keep_recipe_of(&resumed.config, config)?;
        resumed::keep_total_batch_size(config, resumed, facts.ranks)?;
    }
    image_size::validate_as_trained(config)?;
    resolve_tile_size(config, facts)?;
    resolve_frozen_stages(config, facts)?;
    if is_auto(config, LOGIT_OFFSETS) {
        config.set(LOGIT_OFFSETS, facts.logit_offsets.clone(), DERIVED)?;
    }
    let sizing = Sizing::new(facts.statistics, &config.to_value());
    let input = image_size::resolve(config, &sizing, facts)?;
    match facts.classes {
        Some(classes) => config.set("num_classes", classes, DERIVED)?,
        None => drop(fill(config, facts, "num_classes", 80)?),
    }
    let size = input.unwrap_or_else(|| sizing.input_size());
    for detector in DETECTORS {
        for setting in detector.derived {
            let key = format!("{}.{}", detector.model, setting.name);
            fill(config, facts, &key, (setting.value)(sizing.object_sides(size)))?;
        }
    }
    let window = image_size::resolve_windows(config, sizing.window_size(size), facts)?;
    moves::resolve(config, facts.symmetry, window.unwrap_or(size))?;
    let batch = resolve_batch_sizes(config, facts, &sizing, size, window)?;
    let usual_epochs = |steps_per_epoch| sizing.epochs(steps_per_epoch, size, window);
    schedule::resolve(config, facts, sizing.batches_per_epoch(batch as usize), usual_epochs)?;
    queries::fit(config, sizing.data().most_objects)?;
    facts.detections.map_or(Ok(()), |wanted| raise_cap(config, wanted))?;
    Ok(input)
}

fn is_auto(config: &Config, key: &str) -> bool {
    config.get::<String>(key).is_ok_and(|text| text == AUTO)
}

/// If `key` says `auto`, gives it the resumed run's value, or else `value`. Returns what it is then.
fn fill(config: &mut Config, facts: &Facts, key: &str, value: u64) -> anyhow::Result<Option<u64>> {
    if is_auto(config, key) {
        let before = facts.resumed_value(key).and_then(Value::as_u64);
        config.set(key, before.unwrap_or(value), DERIVED)?;
    }
    // A value of the wrong type is reported by the check.
    Ok(config.get(key).ok())
}

/// Returns the size of a training batch over all ranks.
fn resolve_batch_sizes(
    config: &mut Config,
    facts: &Facts,
    sizing: &Sizing,
    input: Size,
    window: Option<Size>,
) -> anyhow::Result<u64> {
    for loader in SCORED_LOADERS {
        fill(config, facts, &format!("{loader}.batch_size"), sizing.batch_size(input, 1) as u64)?;
    }
    let derived = sizing.batch_size(window.unwrap_or(input), facts.ranks) as u64;
    let total = fill(config, facts, &format!("{TRAIN_LOADER}.total_batch_size"), derived)?;
    let each = config.get::<u64>(&format!("{TRAIN_LOADER}.batch_size")).ok();
    Ok(total.or(each.map(|each| each.saturating_mul(facts.ranks as u64))).unwrap_or(derived))
}

fn resolve_tile_size(config: &mut Config, facts: &Facts) -> anyhow::Result<()> {
    if is_auto(config, TILE_SIZE) {
        let side = match facts.resumed {
            Some(_) => facts.resumed_value(TILE_SIZE).and_then(Value::as_u64),
            None => {
                Sizing::new(facts.statistics, &config.to_value()).needed_tile_size().map(u64::from)
            }
        };
        match side {
            Some(side) => config.set(TILE_SIZE, side, DERIVED)?,
            None => drop(config.remove(TILE_SIZE)),
        }
    }
    Ok(())
}

/// Freezing the stem and the first stage saves a quarter of each step.
fn resolve_frozen_stages(config: &mut Config, facts: &Facts) -> anyhow::Result<()> {
    if is_auto(config, FREEZE_AT) {
        let tree = config.to_value();
        let is_pretrained = tree["pretrained"] != false || tree["tuning"].is_string();
        let stage = match facts.resumed {
            Some(_) => facts.resumed_value(FREEZE_AT).and_then(Value::as_i64),
            None => (is_pretrained && facts.statistics.images < FEW_IMAGES).then_some(1),
        };
        config.set(FREEZE_AT, stage.unwrap_or(-1), DERIVED)?;
    }
    Ok(())
}

fn check_num_classes(config: &Config, classes: usize) -> anyhow::Result<()> {
    if let Some(written) = config.get::<usize>("num_classes").ok().filter(|n| *n != classes) {
        let message = format!("`num_classes` is {written}, but there are {classes} classes");
        let report = config.report("num_classes", message);
        if is_overridden(config, "num_classes") {
            anyhow::bail!("{}", report.hint("leave it out: the classes come from the data"));
        }
        tracing::warn!("{}", report.hint(format!("{classes} is used")));
    }
    Ok(())
}

/// Lets the model report `wanted` detections an image, unless its cap was typed.
pub fn raise_cap(config: &mut Config, wanted: usize) -> anyhow::Result<()> {
    if let Some(cap) = railkit_components::raised_cap(&config.to_value(), wanted)
        && !cap.keys.iter().any(|key| is_overridden(config, key))
    {
        config.set(&cap.keys[0], cap.value, DERIVED)?;
    }
    Ok(())
}

/// Leaves an earlier run's mirror, turns, logit offsets and schedule to new data again.
pub(super) fn reopen(config: &mut Config) -> anyhow::Result<()> {
    moves::reopen(config)?;
    if config.contains(LOGIT_OFFSETS) {
        config.set(LOGIT_OFFSETS, AUTO, DERIVED)?;
    }
    schedule::reopen(config)
}
