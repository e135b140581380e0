//! Flags and keys that stand for several changes to a config.

use std::path::PathBuf;

use anyhow::bail;
use railkit_config::Config;
use serde_json::json;

use super::{LOADERS, TRAIN_LOADER, auto::AUTO};

/// RT-DETR spells it `epoches`. Where both are given, the later of the two was meant to override.
pub(super) fn respell_epochs(config: &mut Config) -> anyhow::Result<()> {
    let tree = config.to_value();
    let mut entries = tree.as_object().into_iter().flatten();
    let last = entries.rfind(|(key, _)| *key == "epochs" || *key == "epoches");
    if let Some((_, count)) = last.filter(|(key, _)| *key == "epoches") {
        let origin = origin(config, "epoches");
        config.set("epochs", count.clone(), &origin)?;
    }
    config.remove("epoches");
    Ok(())
}

/// Where `key` was written, for values that are made from it.
pub(super) fn origin(config: &Config, key: &str) -> String {
    match config.location(key) {
        Some(location) if location.file().is_some() => location.to_string(),
        _ => format!("the value of `{key}`"),
    }
}

/// `data: DIR` puts the folder's splits in place of the loaders' data sets, and keeps their transforms.
pub(super) fn expand_data(config: &mut Config) -> anyhow::Result<()> {
    let Some(dir) = config.get::<Option<PathBuf>>("data")? else { return Ok(()) };
    // The saved config then continues a run from any working folder.
    let dir = std::path::absolute(&dir).unwrap_or(dir);
    let (origin, tree) = (origin(config, "data"), config.to_value());
    for (split, loader) in LOADERS.into_iter().filter(|(_, loader)| tree[loader].is_object()) {
        let (key, written) = (format!("{loader}.dataset"), &tree[loader]["dataset"]);
        if !written.is_object() {
            config.set(key.as_str(), json!({}), &origin)?;
        }
        if written["type"] != "DataFolder" {
            let stale = written.as_object().into_iter().flatten().map(|(name, _)| name);
            for name in stale.filter(|name| *name != "transforms") {
                config.remove(format!("{key}.{name}").as_str());
            }
            config.set(format!("{key}.type").as_str(), "DataFolder", &origin)?;
        }
        if !config.contains(format!("{key}.split").as_str()) {
            config.set(format!("{key}.split").as_str(), split, &origin)?;
        }
        // The fold that an earlier run held out means nothing in other data.
        if written["dir"].as_str().is_some_and(|earlier| earlier != dir.as_os_str()) {
            config.remove(format!("{key}.fold").as_str());
        }
        config.set(format!("{key}.dir").as_str(), json!(dir.to_string_lossy()), &origin)?;
    }
    config.set("num_classes", AUTO, &origin)?;
    config.remove("remap_mscoco_category");
    config.remove("data");
    Ok(())
}

pub fn set_epochs(config: &mut Config, epochs: u64) -> anyhow::Result<()> {
    config.remove("max_iters");
    Ok(config.set("epochs", epochs, "--epochs")?)
}

/// Sets the training batch size over all ranks.
pub fn set_batch_size(config: &mut Config, size: usize) -> anyhow::Result<()> {
    config.remove(format!("{TRAIN_LOADER}.batch_size").as_str());
    Ok(config.set(format!("{TRAIN_LOADER}.total_batch_size").as_str(), size, "--batch-size")?)
}

/// Trains on all but one fold of the training images, and validates on that one.
pub fn hold_out_fold(config: &mut Config, fold: usize, folds: usize) -> anyhow::Result<()> {
    let tree = config.to_value();
    for (_, loader) in &LOADERS[..2] {
        if tree[loader]["dataset"]["type"] != "DataFolder" {
            bail!("folds are cut from a data folder, and `{loader}` has none: give --data DIR");
        }
        config.set(format!("{loader}.dataset.fold").as_str(), fold, "--fold")?;
        config.set(format!("{loader}.dataset.folds").as_str(), folds, "--folds")?;
    }
    Ok(())
}
