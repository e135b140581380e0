//! Flags and keys that stand for several changes to a config.

use railkit_config::Config;

use super::TRAIN_LOADER;
use super::typed::COMMAND_LINE;

/// RT-DETR spells it `epoches`. Where both are given, the later of the two was meant to override.
pub(super) fn respell_epochs(config: &mut Config) -> anyhow::Result<()> {
    if config.is_later("epoches", "epochs") {
        let (count, origin) = (config.to_value()["epoches"].take(), origin(config, "epoches"));
        config.set("epochs", count, &origin)?;
    }
    config.remove("epoches");
    Ok(())
}

/// Where `key` was written, for values that are made from it.
pub(super) fn origin(config: &Config, key: &str) -> String {
    match config.location(key) {
        Some(location) if location.file().is_some() => location.to_string(),
        Some(location) if location.to_string().starts_with(COMMAND_LINE) => COMMAND_LINE.into(),
        _ => format!("the value of `{key}`"),
    }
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
