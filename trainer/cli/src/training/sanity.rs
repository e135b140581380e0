//! Refusing a run that would go through, but not learn as it was meant to.

use anyhow::ensure;
use railkit_kernels::ops::Dims;
use railkit_models::VisionTask;
use railkit_optim_groups::Warning;
use railkit_trainer::{OptimizerSettings, Ranks, TrainData, layouts};

use crate::data::Loader;
use crate::recipe::{self, FinalConfig};

/// Normalised by its own statistics, every image pools to nearly the same features.
pub fn check_norms(
    task: &VisionTask,
    loader: &Loader,
    sync_bn: bool,
    ranks: Ranks,
) -> anyhow::Result<()> {
    let sharing = if sync_bn { 1 } else { ranks.world_size };
    let is_alone = loader.total_batch_size() == sharing && loader.dataset().is_classification();
    ensure!(
        !(is_alone && task.network().uses_batch_statistics(Dims::new(1, 256, 256, 3))?),
        "a classifier's batch norms learn nothing from batches of one image: raise --batch-size, \
         or freeze the norms with `ResNet.freeze_norm=true`"
    );
    Ok(())
}

/// A file's patterns may be written for several models; one that was typed is meant for this one.
pub fn check_patterns(
    task: &mut VisionTask,
    optimizer: &OptimizerSettings,
    config: &FinalConfig,
) -> anyhow::Result<()> {
    for warning in optimizer.assign(&layouts(task)?)?.warnings {
        if let Warning::NoMatch { pattern, .. } | Warning::NothingLeft { pattern, .. } = &warning {
            ensure!(
                !recipe::is_override_value(config.origins(), &"optimizer".into(), pattern),
                "{warning}"
            );
        }
    }
    Ok(())
}
