#![doc = include_str!("../README.md")]
#![cfg_attr(docsrs, feature(doc_cfg))]

#[cfg(feature = "train")]
mod criteria;
pub mod data;
mod detection_cap;
mod error;
#[cfg(feature = "train")]
mod evaluators;
mod models;
#[cfg(feature = "train")]
mod optimizers;
mod rtdetr;
#[cfg(feature = "train")]
mod schedules;
mod scope;
mod tasks;
pub mod weights;

pub use detection_cap::{RaisedCap, raised_cap};
pub use error::{Error, Result};
#[cfg(feature = "train")]
pub use evaluators::EvaluatorSpec;
use railkit_registry::Registry;
#[cfg(feature = "train")]
pub use schedules::{RunLength, SchedulerSpec};
pub use scope::scope;
pub use tasks::{TaskBuilder, TaskParts, inference_task, task, task_targets};

/// A registry with every built-in component.
pub fn builtin() -> Result<Registry, railkit_registry::Error> {
    let mut registry = Registry::new();
    models::register(&mut registry)?;
    rtdetr::register(&mut registry)?;
    tasks::register(&mut registry)?;
    data::register(&mut registry)?;
    #[cfg(feature = "train")]
    {
        criteria::register(&mut registry)?;
        optimizers::register(&mut registry)?;
        schedules::register(&mut registry)?;
        evaluators::register(&mut registry)?;
    }
    Ok(registry)
}
