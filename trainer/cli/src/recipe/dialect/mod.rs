//! Other frameworks' configs, rewritten in the shape of the recipes.

mod lavis;
pub mod paddle;
mod rtdetr;

use railkit_config::{Config, Dialect};
use railkit_registry::Registry;

/// A loaded config of any dialect, resolved, under railkit's own keys.
pub fn translate(config: &Config, registry: &Registry) -> anyhow::Result<Config> {
    let mut config = config.resolved()?;
    match config.dialect() {
        Dialect::Lavis => config = lavis::translate(&config)?,
        Dialect::PpDet | Dialect::PpDetStatic => drop(config.remove("filename")),
        _ => {}
    }
    paddle::remove_stored_marker(&mut config, registry)?;
    config.remove("__include__");
    rtdetr::translate(&mut config)?;
    Ok(config)
}
