//! `use_wandb`.

use crate::{IMPORTANT, Result, RunFolder};

const WANDB_SCRIPT: &str = "wandb_upload.py";

/// W&B's only documented way in is its Python client, whose `wandb sync` has stopped reading
/// TensorBoard files, so the run gets a script that calls it.
pub(super) fn offer_wandb_upload(folder: &RunFolder) -> Result<()> {
    folder.write(WANDB_SCRIPT, include_bytes!("wandb_upload.py"))?;
    if folder.ranks().writes_run() {
        tracing::info!(
            target: IMPORTANT,
            "use_wandb: nothing is sent by itself. After `pip install wandb` and `wandb login`, \
             run this script with Python, during or after training: {}",
            folder.path().join(WANDB_SCRIPT).display()
        );
    }
    Ok(())
}
