//! Making a run's classes and config final, once its data and its checkpoint are known.

use anyhow::{Context, bail};
use railkit_config::Config;
use railkit_registry::Registry;
use railkit_trainer::RunFolder;
use railkit_vision::eval::detection_cap;
use railkit_vision::{Category, Size};
use serde_json::Value;

use super::inputs::{Inputs, Weights};
use crate::console::{printable, shown};
use crate::recipe::{self, Known, Profile, TRAIN_LOADER};
use crate::weights;

/// Keys that say where and how often the program was started, not what it computes. They stay out
/// of the weights, so that a resumed run's equal an unbroken one's byte for byte.
const LAUNCH_KEYS: [&str; 7] =
    ["output_dir", "resume", "test_only", "device", "distributed", "world_size", "dist_url"];

/// The model's classes. Those of a resumed run keep their places, under the ids that the data has now.
pub fn classes(inputs: &Inputs, folder: &RunFolder) -> anyhow::Result<Vec<Category>> {
    let dataset = inputs.splits[0].data.dataset();
    if let Weights::ToEvaluate(model) = &inputs.weights {
        return Ok(model.categories.clone().unwrap_or_else(|| dataset.categories().to_vec()));
    }
    let Some(stored) = stored(folder, weights::CATEGORIES) else {
        return Ok(dataset.categories().to_vec());
    };
    let stored: Vec<Category> = serde_json::from_str(stored).context("the checkpoint's classes")?;
    let mut dataset = dataset.clone();
    dataset.align_classes(&stored);
    let mut used = dataset.records().iter().flat_map(|record| record.classes());
    if let Some(new) = used.find(|&class| class >= stored.len()) {
        bail!(
            "{} has the class \"{}\", for which the resumed model has no output; fine-tune with \
             -t RUN instead, which keeps the known classes and adds the new ones",
            shown(dataset.source()),
            printable(&dataset.categories()[new].name)
        );
    }
    Ok(dataset.categories()[..stored.len()].to_vec())
}

fn stored<'a>(folder: &'a RunFolder, key: &str) -> Option<&'a str> {
    folder.resumption()?.metadata.get(key).map(String::as_str)
}

/// Makes the config final, and returns the input size if it fixes one.
pub fn settle(
    config: &mut Config,
    inputs: &Inputs,
    classes: usize,
    folder: &RunFolder,
) -> anyhow::Result<Option<Size>> {
    if let Some(written) = config.get::<usize>("num_classes").ok().filter(|n| *n != classes) {
        let message = format!("`num_classes` is {written}, but there are {classes} classes");
        let report = config.report("num_classes", message);
        if recipe::is_typed(config, "num_classes") {
            bail!("{}", report.hint("leave it out: the classes come from the data"));
        }
        tracing::warn!("{}", report.hint(format!("{classes} is used")));
    }
    keep_total_batch_size(config, folder)?;
    let resumed: Option<Value> =
        stored(folder, weights::CONFIG).and_then(|text| serde_json::from_str(text).ok());
    let datasets = || inputs.splits.iter().map(|images| images.data.dataset());
    let profile = Profile::of(inputs.splits[0].data.dataset());
    let trained_at = match &inputs.weights {
        Weights::ToEvaluate(model) => model.input_size(),
        _ => None,
    };
    let known = Known {
        classes: Some(classes),
        trained_at,
        resumed: resumed.as_ref(),
        detections: datasets().map(detection_cap).max(),
        ..Known::new(&profile, folder.ranks().world_size)
    };
    let input = recipe::settle(config, &known)?;
    if let Some(side) = input.and_then(|input| profile.too_small_at(input)) {
        tracing::warn!(
            "the small objects span only {side:.1} input pixels: raise --image-size, or cut the images into tiles"
        );
    }
    Ok(input)
}

/// Leaves what describes the run, without secrets, in a form that means the same from any working folder.
pub fn to_be_saved(config: &mut Config, registry: &Registry) -> anyhow::Result<()> {
    for key in LAUNCH_KEYS {
        config.remove(key);
    }
    recipe::withhold(config, registry)?;
    recipe::anchor_paths(config)
}

/// A batch size for each rank, or a derived one, would change with the number of ranks.
fn keep_total_batch_size(config: &mut Config, folder: &RunFolder) -> anyhow::Result<()> {
    let (Some(resumed), ranks) = (folder.resumption(), folder.ranks().world_size) else {
        return Ok(());
    };
    let [total, each] =
        ["total_batch_size", "batch_size"].map(|key| format!("{TRAIN_LOADER}.{key}"));
    let is_meant = config.get::<usize>(&total).is_ok()
        || (recipe::is_typed(config, &each) && ranks == resumed.world_size)
        || config.get::<usize>(&each).is_ok_and(|each| each * ranks == resumed.total_batch_size);
    if is_meant { Ok(()) } else { recipe::set_batch_size(config, resumed.total_batch_size) }
}
