//! Replacing what a config leaves to the data: every `auto`, and the cap on detections.

mod blocks;
mod detectors;
mod image_size;
mod moves;
mod queries;
mod resumed;
mod sizing;
mod statistics;
mod symmetry;

use detectors::DETECTORS;
pub use detectors::{Detector, is_rtdetr};
pub use image_size::multi_scale_sizes;
pub use moves::symmetry_for;
use railkit_config::Config;
use railkit_predict::Tiling;
use railkit_vision::Size;
use railkit_vision::dataset::Exif;
use serde::Deserialize;
use serde_json::Value;
pub use sizing::Sizing;
pub use statistics::DataStatistics;
use symmetry::Symmetry;

use super::overrides::{is_of_recipe, is_overridden};
use super::{AUTO, LOADERS, TRAIN_LOADER, shortcuts};

const DERIVED: &str = "derived from the data";
const POLICY_END: &str = "train_dataloader.dataset.transforms.policy.epoch";
const TILE_SIZE: &str = "train_dataloader.tile_size";
const LOGIT_OFFSETS: &str = "criterion.logit_offsets";
const FREEZE_AT: &str = "ResNet.freeze_at";
/// Fewer images than this cannot teach a pretrained backbone better first layers than it has.
const FEW_IMAGES: usize = 2000;
/// Evaluations and checkpoints in a run whose epochs are short.
const MILESTONES: u64 = 12;
/// The most batches that may pass between them before every epoch gets one.
const LONG_EPOCH: u64 = 100;

/// What a run's data, ranks, weights and checkpoint tell about its config.
pub struct Facts {
    pub statistics: DataStatistics,
    pub ranks: usize,
    /// The number of classes, which beats the config's.
    pub classes: Option<usize>,
    /// What a classifier's loss adds to each logit, for the sake of rare classes.
    pub logit_offsets: Vec<f64>,
    /// How many detections cover the most crowded image.
    pub detections: Option<usize>,
    /// How the labels showed that EXIF tags are to be treated.
    pub exif: Option<Exif>,
    /// Whether the split of a resumed run has copies of an image on both sides.
    pub overlaps: bool,
    /// The input size at which given weights were trained, which beats a derived one.
    pub trained_at: Option<Size>,
    /// How given weights cut large images, which beats what the data says.
    pub trained_tiling: Option<Option<Tiling>>,
    /// The moves that leave the labels right, if the config asks.
    pub symmetry: Symmetry,
    pub resumed: Option<ResumedRun>,
}

/// What a resumed run has derived is not derived again.
pub struct ResumedRun {
    /// The config in its checkpoint, or null.
    pub config: Value,
    pub total_batch_size: usize,
    pub ranks: usize,
}

impl Facts {
    /// Nothing but the statistics of the data, for a single process.
    pub fn new(statistics: DataStatistics) -> Self {
        Self {
            statistics,
            ranks: 1,
            classes: None,
            logit_offsets: Vec::new(),
            detections: None,
            exif: None,
            overlaps: false,
            trained_at: None,
            trained_tiling: None,
            symmetry: Symmetry::default(),
            resumed: None,
        }
    }

    fn resumed_value(&self, key: &str) -> Option<&Value> {
        self.resumed.as_ref()?.config.pointer(&format!("/{}", key.replace('.', "/")))
    }

    fn resumed_size(&self) -> Option<Size> {
        let [height, width] =
            Deserialize::deserialize(self.resumed_value("eval_spatial_size")?).ok()?;
        Some(Size::new(width, height))
    }
}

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
        keep_total_batch_size(config, resumed, facts.ranks)?;
    }
    image_size::validate_as_trained(config)?;
    resolve_tile_size(config, facts)?;
    resolve_frozen_stages(config, facts)?;
    if is_auto(config, LOGIT_OFFSETS) {
        config.set(LOGIT_OFFSETS, facts.logit_offsets.clone(), DERIVED)?;
    }
    let sizing = Sizing::new(facts.statistics, &config.to_value());
    let input = image_size::resolve(config, &sizing, facts)?;
    let fill = |config: &mut Config, key: &str, value: u64| -> anyhow::Result<Option<u64>> {
        if is_auto(config, key) {
            let before = facts.resumed_value(key).and_then(Value::as_u64);
            config.set(key, before.unwrap_or(value), DERIVED)?;
        }
        // A value of the wrong type is reported by the check.
        Ok(config.get(key).ok())
    };
    match facts.classes {
        Some(classes) => config.set("num_classes", classes, DERIVED)?,
        None => drop(fill(config, "num_classes", 80)?),
    }
    let size = input.unwrap_or_else(|| sizing.input_size());
    for detector in DETECTORS {
        for setting in detector.derived {
            let key = format!("{}.{}", detector.model, setting.name);
            fill(config, &key, (setting.value)(sizing.object_sides(size)))?;
        }
    }
    let window = image_size::resolve_windows(config, sizing.window_size(size), facts)?;
    moves::resolve(config, facts.symmetry, window.unwrap_or(size))?;
    let batch = sizing.batch_size(window.unwrap_or(size), facts.ranks) as u64;
    let batch = match fill(config, &format!("{TRAIN_LOADER}.total_batch_size"), batch)? {
        Some(total) => total,
        None => (config.get::<u64>(format!("{TRAIN_LOADER}.batch_size").as_str()))
            .map_or(batch, |each| each.saturating_mul(facts.ranks as u64)),
    };
    for (_, loader) in &LOADERS[1..] {
        let each = sizing.batch_size(size, 1) as u64;
        fill(config, &format!("{loader}.batch_size"), each)?;
    }
    let max_iters = config.get::<u64>("max_iters").ok();
    // A recipe's own length gives way to the user's count of batches.
    let is_open = is_auto(config, "epochs");
    if max_iters.is_some() && (is_open || is_of_recipe(config, "epochs")) {
        config.remove("epochs");
    }
    let per_epoch = (config.get::<u64>("iters_per_inner_epoch"))
        .unwrap_or_else(|_| sizing.batches_per_epoch(batch as usize))
        .max(1);
    let accumulated = config.get::<u64>("accum_grad_iters").unwrap_or(1).max(1);
    let steps_per_epoch = per_epoch.div_ceil(accumulated);
    let epochs = fill(config, "epochs", sizing.epochs(steps_per_epoch, size, window))?;
    let batches = max_iters.unwrap_or(epochs.unwrap_or(1).saturating_mul(per_epoch));
    let between = (batches / per_epoch / MILESTONES).min(LONG_EPOCH / per_epoch).max(1);
    fill(config, "eval_freq", between)?;
    fill(config, "checkpoint_freq", between)?;
    let steps = batches / per_epoch * steps_per_epoch + (batches % per_epoch).div_ceil(accumulated);
    fill(config, "lr_warmup_scheduler.warmup_duration", (steps / 12).clamp(1, 500))?;
    // The last sixth has no strong augmentation.
    let epochs = batches.div_ceil(per_epoch);
    fill(config, POLICY_END, epochs - epochs.div_ceil(6).min(epochs.saturating_sub(1)))?;
    // The average spans the last tenth, and so forgets the first weights however short the run is.
    fill(config, "ema.warmups", (steps / 15).clamp(1, 2000))?;
    if is_auto(config, "ema.decay") {
        let decay = 1.0 - 1.0 / (steps / 10).clamp(2, 10_000) as f64;
        let before = facts.resumed_value("ema.decay").and_then(Value::as_f64);
        config.set("ema.decay", before.unwrap_or((decay * 1e5).round() / 1e5), DERIVED)?;
    }
    queries::fit(config, sizing.data().most_objects)?;
    facts.detections.map_or(Ok(()), |wanted| raise_cap(config, wanted))?;
    Ok(input)
}

fn is_auto(config: &Config, key: &str) -> bool {
    config.get::<String>(key).is_ok_and(|text| text == AUTO)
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

/// A batch size for each rank, or a derived one, would change with the number of ranks.
fn keep_total_batch_size(
    config: &mut Config,
    resumed: &ResumedRun,
    ranks: usize,
) -> anyhow::Result<()> {
    let [total, each] =
        ["total_batch_size", "batch_size"].map(|key| format!("{TRAIN_LOADER}.{key}"));
    let is_meant = config.get::<usize>(&total).is_ok()
        || (is_overridden(config, &each) && ranks == resumed.ranks)
        || config.get::<usize>(&each).is_ok_and(|each| each * ranks == resumed.total_batch_size);
    if is_meant { Ok(()) } else { shortcuts::set_batch_size(config, resumed.total_batch_size) }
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

/// Leaves an earlier run's mirror, turns and logit offsets to new data again. So too its length, batch and warm-up,
/// if its schedule is one that stretches to any length.
pub(super) fn reopen(config: &mut Config) -> anyhow::Result<()> {
    moves::reopen(config)?;
    if config.contains(LOGIT_OFFSETS) {
        config.set(LOGIT_OFFSETS, AUTO, DERIVED)?;
    }
    let tree = config.to_value();
    let schedule = &tree["lr_scheduler"];
    if schedule["type"] != "CosineDecay" || !schedule["max_epochs"].is_null() {
        return Ok(());
    }
    let batch = format!("{TRAIN_LOADER}.total_batch_size");
    let warmup = "lr_warmup_scheduler.warmup_duration";
    let of_rtdetr =
        [POLICY_END, "ema.decay", "ema.warmups"].into_iter().filter(|_| is_rtdetr(&tree));
    for key in
        ["epochs", "eval_freq", "checkpoint_freq", &batch, warmup].into_iter().chain(of_rtdetr)
    {
        if config.contains(key) {
            config.set(key, AUTO, DERIVED)?;
        }
    }
    Ok(())
}
