//! A resumed run keeps what its recipe said when the run began.

use railkit_config::{Config, KeyPath};
use serde_json::Value;

use super::facts::ResumedRun;
use crate::recipe::overrides::{is_of_recipe, is_overridden};
use crate::recipe::{TRAIN_LOADER, children, shortcuts};

const INPUT_SIZE: &str = "eval_spatial_size";
/// The settings that a built-in recipe has had with another value, or not at all.
const REVISED: [&str; 10] = [
    "CenterNet.neck",
    "CenterNet.stride",
    "CenterNetPostprocessor",
    "ResNet.freeze_at",
    "criterion.logit_offsets",
    "optimizer.lr",
    "train_dataloader.class_balance",
    "train_dataloader.tile_size",
    "train_dataloader.dataset.transforms.ops",
    "val_dataloader.dataset.transforms.ops",
];

/// Gives those of them that nobody has written or typed the values of the checkpoint's config, so that
/// a command line which names a recipe goes on with the same run under any version.
pub(super) fn keep_recipe_of(stored: &Value, config: &mut Config) -> anyhow::Result<()> {
    // A checkpoint of another framework has no config.
    if config.get::<Value>("model").ok().as_ref() != stored.get("model") {
        return Ok(());
    }
    for key in REVISED {
        let keys = Vec::from_iter(key.split('.').map(str::to_owned));
        if is_wholly_of_recipe(config, &keys) {
            match stored.pointer(&format!("/{}", keys.join("/"))) {
                Some(value) => config.set(key, value.clone(), "the resumed run")?,
                None => drop(config.remove(key)),
            }
        }
    }
    // The stored transforms have no `auto` left, from which this would be derived again.
    if let Some(size) = stored.get(INPUT_SIZE).filter(|_| !config.contains(INPUT_SIZE)) {
        config.set(INPUT_SIZE, size.clone(), "the resumed run")?;
    }
    Ok(())
}

/// A batch size for each rank, or a derived one, would change with the number of ranks.
pub(super) fn keep_total_batch_size(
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

fn is_wholly_of_recipe(config: &Config, keys: &[String]) -> bool {
    let path = KeyPath::from_iter(keys);
    let node = config.get(&path).unwrap_or(Value::Null);
    is_of_recipe(config, path)
        && children(&node).all(|(key, _)| is_wholly_of_recipe(config, &[keys, &[key]].concat()))
}
