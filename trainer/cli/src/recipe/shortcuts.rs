//! Flags that stand for several changes to a config.

use railkit_config::Config;

use super::TRAIN_LOADER;

pub fn set_epochs(config: &mut Config, epochs: u64) -> anyhow::Result<()> {
    config.remove("max_iters");
    Ok(config.set("epochs", epochs, "--epochs")?)
}

/// Sets the training batch size over all ranks.
pub fn set_batch_size(config: &mut Config, size: usize) -> anyhow::Result<()> {
    config.remove(format!("{TRAIN_LOADER}.batch_size").as_str());
    Ok(config.set(format!("{TRAIN_LOADER}.total_batch_size").as_str(), size, "--batch-size")?)
}
