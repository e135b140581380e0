//! Finding a loader's transforms in a config, however its lists are nested.

use railkit_config::KeyPath;
use serde_json::Value;

use crate::recipe::{TRAIN_LOADER, children};

/// A transform's settings.
pub(super) struct Block<'a> {
    /// The keys that lead to it.
    pub path: Vec<String>,
    pub block: &'a Value,
}

impl Block<'_> {
    pub fn key(&self, setting: &str) -> KeyPath {
        self.path.iter().map(String::as_str).chain([setting]).collect()
    }
}

/// The transforms of these types in a loader, in their order.
pub(super) fn blocks_of<'a>(config: &'a Value, loader: &str, types: &[&str]) -> Vec<Block<'a>> {
    below(Block { path: vec![loader.to_owned()], block: &config[loader] }, types)
}

/// Whether the training loader has a transform of this type.
pub(super) fn trains_with(config: &Value, transform: &str) -> bool {
    !blocks_of(config, TRAIN_LOADER, &[transform]).is_empty()
}

fn below<'a>(node: Block<'a>, types: &[&str]) -> Vec<Block<'a>> {
    if types.iter().any(|name| node.block["type"] == *name) {
        return vec![node];
    }
    let inner = |(key, block)| Block { path: [&node.path[..], &[key]].concat(), block };
    children(node.block).map(inner).flat_map(|inner| below(inner, types)).collect()
}
