//! The built-in components, and the types that a component of your own builds.
//!
//! | key in a config | builds |
//! |---|---|
//! | `model` | `Box<dyn` [`Architecture`](railkit_models::Architecture)`>` |
//! | a model's `backbone` | `Box<dyn` [`Backbone`](railkit_models::Backbone)`>` |
//! | `criterion` | `Box<dyn` [`Criterion`](railkit_models::Criterion)`>` |
//! | `postprocessor` | `Box<dyn` [`Postprocessor`](railkit_models::Postprocessor)`>` |
//! | `task` | [`Assemble`] |
//! | `lr_scheduler` | [`Curve`] |
//! | loaders, data sets, transforms, `evaluator` | see [`data`](crate::data) |

mod models;
mod optimizers;
mod schedules;
mod tasks;

use railkit_registry::Registry;
pub use schedules::{Curve, Length};
pub(crate) use tasks::task_targets;
pub use tasks::{Assemble, Parts, task};

/// A registry with every built-in component.
pub fn builtin() -> anyhow::Result<Registry> {
    let mut registry = Registry::new();
    models::register(&mut registry)?;
    tasks::register(&mut registry)?;
    optimizers::register(&mut registry)?;
    schedules::register(&mut registry)?;
    crate::data::register(&mut registry)?;
    Ok(registry)
}
