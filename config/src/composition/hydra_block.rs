//! The `hydra` block. It is merged like any other, serves `${hydra:...}`, and is then left out.

use std::path::Path;

use serde_json::json;

use super::Composition;
use crate::error::{Report, Result};
use crate::interpolation::Resolvers;
use crate::interpolation::hydra::{self, BLOCK};
use crate::overrides::Override;
use crate::source::Source;
use crate::{files, json};

impl Composition<'_> {
    /// Lays down Hydra's defaults and the facts of this launch, before any file.
    pub fn open_hydra_block(&mut self, entry: &Path) -> Result<()> {
        let defaults = include_str!("hydra_block.yaml").to_owned();
        self.add_alone(&Source::word("Hydra's defaults", defaults))?;
        let (own, task): (Vec<_>, Vec<_>) = self
            .overrides
            .iter()
            .partition(|change| change.key.text().split(['.', '/']).next() == Some(BLOCK));
        let words = |changes: Vec<&Override>| {
            Vec::from_iter(changes.iter().map(|change| change.key.source.text.clone()))
        };
        // Hydra names a job after its script, for which the entry file stands.
        let name = files::stem(entry);
        let cwd = std::env::current_dir().ok().map(|cwd| cwd.to_string_lossy().into_owned());
        let launch = json!({BLOCK: {
            "job": {"name": name, "config_name": name},
            "runtime": {"cwd": cwd},
            "overrides": {"hydra": words(own), "task": words(task)},
        }});
        self.merge(json::from_json(&launch, &Source::word("Hydra's defaults", name).whole()))
    }

    /// Resolves the config, and notes the overrides of the block that nothing has read.
    pub fn close_hydra_block(&mut self, resolvers: &Resolvers) -> Result<()> {
        let (root, read) = hydra::resolve(&self.root, resolvers)?;
        self.root = root;
        for (path, typed) in &self.hydra_overrides {
            if !read.iter().any(|key| key.keys().iter().zip(path.keys()).all(|(a, b)| a == b)) {
                let report = Report::at(typed, "this override has no effect")
                    .hint("Hydra's own settings count only where `${hydra:...}` reads them");
                self.ineffective.push(report);
            }
        }
        Ok(())
    }
}
