//! From the request and the data to a run's final config.
//!
//! ```text
//! Request -> Draft -> FinalConfig
//! ```
//!
//! A [`Request`] chooses a config, translates its dialect and applies the flags. The resulting
//! [`Draft`] says where the data and the weights are, and may still hold `auto`. Once those are
//! open, [`FinalConfig::new`] takes in all that they tell. Neither type can be changed from outside
//! this module.

mod auto;
mod builtin;
mod check;
mod class_rows;
mod datasets;
mod dialect;
mod draft;
mod final_config;
mod inference;
mod length;
mod overrides;
mod plan;
mod request;
mod schema;
mod secrets;
mod settings;
mod shortcuts;
mod source;
mod targets;
#[cfg(test)]
mod tests;

pub use auto::{DataStatistics, Facts, ResumedRun, multi_scale_sizes, raise_cap, symmetry_for};
pub use builtin::{loader, locate, recipes};
pub use check::{Purpose, show};
pub use class_rows::{rows_of_config, rows_of_weights};
pub use draft::Draft;
pub use final_config::FinalConfig;
pub use overrides::is_override_value;
pub use plan::{Plan, Resume, fold_count};
use railkit_config::Config;
pub use request::Request;
pub use schema::schema;
use serde_json::Value;
pub use settings::{Settings, loop_settings};
pub use source::{LabelOptions, Source};

pub const TRAIN_LOADER: &str = "train_dataloader";
pub const VAL_LOADER: &str = "val_dataloader";
pub const TEST_LOADER: &str = "test_dataloader";
pub const SCORED_LOADERS: [&str; 2] = [VAL_LOADER, TEST_LOADER];
/// Each split's name and the key of its loader.
pub const LOADERS: [(&str, &str); 3] =
    [("train", TRAIN_LOADER), ("val", VAL_LOADER), ("test", TEST_LOADER)];
/// The value of a setting that is left to the data.
const AUTO: &str = "auto";

/// The entries of a block or the items of a list, each with its key.
fn children(node: &Value) -> impl Iterator<Item = (String, &Value)> {
    let items = node.as_array().into_iter().flatten().enumerate();
    let entries = node.as_object().into_iter().flatten().map(|(key, value)| (key.clone(), value));
    items.map(|(index, item)| (index.to_string(), item)).chain(entries)
}

/// A resolved tree as a config. `origin` says where it comes from.
pub fn from_value(tree: &Value, origin: &str) -> anyhow::Result<Config> {
    let mut config = loader().load_str("{}")?;
    config.set("", tree.clone(), origin)?;
    Ok(config)
}
