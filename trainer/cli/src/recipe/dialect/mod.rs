//! Other frameworks' configs, rewritten in the shape of the recipes.

mod lavis;
pub mod paddle;
mod rtdetr;

use railkit_config::{Config, Dialect};
use railkit_registry::Registry;

/// The keys for which there is one built-in component.
const USUAL_TYPES: [(&str, &str); 3] =
    [("ema", "ModelEMA"), ("scaler", "GradScaler"), ("lr_warmup_scheduler", "LinearWarmup")];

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
    add_usual_types(&mut config, registry)?;
    Ok(config)
}

/// Lets `-u ema.decay=0.99` do without `ema.type`, where the recipe has no such block.
fn add_usual_types(config: &mut Config, registry: &Registry) -> anyhow::Result<()> {
    let tree = config.to_value();
    let names_component =
        |key: &String| ["!", "type", "name"].contains(&&**key) || registry.component(key).is_some();
    for (key, component) in USUAL_TYPES {
        if tree[key].as_object().is_some_and(|block| !block.keys().any(names_component)) {
            config.set(&format!("{key}.type"), component, "the default")?;
        }
    }
    Ok(())
}
