//! From what the user typed to the one shape of config that a run is built from.
//!
//! A config is loaded, translated if it is LAVIS's, given the flags, and checked. Whatever says
//! `auto` is then settled from the training data.

mod auto;
mod builtin;
mod check;
mod data;
mod image_size;
mod lavis;
pub mod secrets;
mod settings;
mod shortcuts;
mod sizing;
mod source;
#[cfg(test)]
mod tests;
mod typed;

pub use auto::{Known, raise_cap, settle, settle_nominally};
pub use builtin::{loader, locate, recipes};
pub use check::{Purpose, check, schema, show};
pub use data::{anchor_paths, hold_out_fold, set_in_loaders};
pub use secrets::withhold;
pub use settings::{Settings, loop_settings};
pub use shortcuts::{set_batch_size, set_epochs};
pub use sizing::Profile;
pub use source::{Reading, Reuse, Source, normalise};
pub use typed::{is_typed, is_typed_text};

pub use railkit_components::scope;
use railkit_config::Config;
use serde_json::Value;

/// The resolved config in a run folder.
pub const SAVED: &str = "config.yaml";
pub const TRAIN_LOADER: &str = "train_dataloader";
/// Each split's name and the key of its loader.
pub const LOADERS: [(&str, &str); 3] =
    [("train", TRAIN_LOADER), ("val", "val_dataloader"), ("test", "test_dataloader")];

/// Keeps PaddleDetection's precedence with a config that has left its files.
const PADDLE: &str = "_paddle_precedence";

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
