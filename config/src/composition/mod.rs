//! Which files merge in which order, for each dialect.

mod hydra;
mod hydra_block;
mod hydra_entry;
mod includes;
mod lavis;
mod lavis_run;

use std::path::Path;
use std::sync::Arc;

pub use lavis::Defaults;

use crate::dialect::Dialect;
use crate::error::{Error, Report, Result};
use crate::files::Files;
use crate::interpolation::hydra::BLOCK;
use crate::key_path::KeyPath;
use crate::overrides::Override;
use crate::source::{Source, Span};
use crate::tree::Node;
use crate::yaml::Parser;

/// One load in progress: the layers so far are merged in `root`.
pub(crate) struct Composition<'a> {
    pub dialect: Dialect,
    pub files: Files<'a>,
    pub parser: Parser,
    pub defaults: Option<&'a Defaults>,
    pub root: Node,
    /// The overrides that are still to be applied.
    pub overrides: Vec<Override>,
    /// Reports about the overrides that have no effect.
    pub ineffective: Vec<Report>,
    /// The keys that overrides have changed in the `hydra` block, and the words that did.
    pub hydra_overrides: Vec<(KeyPath, Span)>,
}

impl Composition<'_> {
    /// Merges an entry file and all that it brings in.
    pub fn add(&mut self, path: &Path, source: &Arc<Source>) -> Result<()> {
        match self.dialect {
            _ if Dialect::of_saved(&source.text).is_some() => self.add_alone(source),
            Dialect::RtDetr | Dialect::PpDet | Dialect::PpDetStatic => {
                self.add_including(path, source)
            }
            Dialect::Lavis => self.add_lavis(source),
            Dialect::Hydra => self.add_hydra(path, source),
            Dialect::OmegaConf => self.add_alone(source),
        }
    }

    pub fn apply_overrides(&mut self) -> Result<()> {
        for change in std::mem::take(&mut self.overrides) {
            let batch_size = self.batch_size().cloned();
            self.ineffective.extend(change.apply(
                &mut self.root,
                self.dialect,
                &mut self.parser,
            )?);
            if self.batch_size() != batch_size.as_ref()
                || change.path.keys() == includes::BATCH_SIZE
            {
                self.derive_batch_size()?;
            }
            if change.path.keys()[0] == BLOCK {
                self.hydra_overrides.push((change.path, change.key));
            }
        }
        Ok(())
    }

    fn add_alone(&mut self, source: &Arc<Source>) -> Result<()> {
        let layer = self.parse(source)?;
        self.merge(layer)
    }

    fn merge(&mut self, layer: Node) -> Result<()> {
        layer.span.source.mark_as_newest_layer();
        crate::merge::layer(&mut self.root, layer, self.parser.reader)
    }

    /// A file as a map. An empty file is an empty map.
    fn parse(&mut self, source: &Arc<Source>) -> Result<Node> {
        // The tags of a saved config were checked when it was first loaded.
        let is_saved = Dialect::of_saved(&source.text).is_some();
        let tags = self.parser.tags.take_if(|_| is_saved);
        let root = self.parser.parse(&source.whole(), 0);
        self.parser.tags = self.parser.tags.take().or(tags);
        match root? {
            root if root.is_null() => Ok(Node::empty_map(root.span)),
            root if root.as_map().is_some() && root.tag.is_none() => Ok(root),
            root => Err(Error::Syntax(root.report("a config file must hold `key: value` lines"))),
        }
    }
}
