//! Other frameworks' configs, rewritten in the shape of the recipes.

mod lavis;
pub mod paddle;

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
    respell_epochs(&mut config)?;
    Ok(config)
}

/// RT-DETR spells it `epoches`. Where both are given, the later of the two was meant to override.
fn respell_epochs(config: &mut Config) -> anyhow::Result<()> {
    if config.is_later("epoches", "epochs") {
        let before = config.clone();
        config.set_from("epochs", before.to_value()["epoches"].take(), &before, "epoches")?;
    }
    config.remove("epoches");
    Ok(())
}
