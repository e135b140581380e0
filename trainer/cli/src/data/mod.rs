//! Data sets, transforms, loaders and evaluators as components.

use railkit_registry::Registry;

/// Adds the data components.
pub fn register(_registry: &mut Registry) -> anyhow::Result<()> {
    Ok(())
}
