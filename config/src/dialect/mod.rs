//! The dialects. Each only decides which files merge in which order; the rest is shared.

mod hydra;
mod hydra_block;
mod hydra_entry;
mod includes;
mod lavis;
mod lavis_run;

use std::fmt;
use std::path::Path;
use std::str::FromStr;
use std::sync::Arc;

pub use lavis::Defaults;

use crate::error::{Error, Report, Result};
use crate::files::Files;
use crate::interpolation::hydra::BLOCK;
use crate::key_path::KeyPath;
use crate::limits::Budget;
use crate::overrides::{self, Override};
use crate::source::{Source, Span};
use crate::tree::Node;
use crate::yaml::{Parser, Reader, Survey};

/// The first line of a saved config starts with this, and goes on with the dialect's name.
const SAVED: &str = "# Merged by railkit; includes and defaults are not read again. Dialect: ";

/// Whose rules of layering a config follows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Dialect {
    /// `__include__`, as in RT-DETR and D-FINE. Files that show no other dialect have this one.
    RtDetr,
    /// `_BASE_` and `!Tag`, as in PaddleDetection 2.
    PpDet,
    /// `_READER_` and `!Tag`, as in PaddleDetection before 2.0.
    PpDetStatic,
    /// `run`, `model` and `datasets` over [`Defaults`], as in LAVIS and Video-LLaMA.
    Lavis,
    /// `defaults` lists and groups, as in nnDetection.
    Hydra,
    /// Plain OmegaConf files with `${...}` and no includes. It is never detected, only chosen.
    OmegaConf,
}

impl Dialect {
    const ALL: [Self; 6] =
        [Self::RtDetr, Self::PpDet, Self::PpDetStatic, Self::Lavis, Self::Hydra, Self::OmegaConf];

    fn name(self) -> &'static str {
        match self {
            Self::RtDetr => "rtdetr",
            Self::PpDet => "ppdet",
            Self::PpDetStatic => "ppdet-static",
            Self::Lavis => "lavis",
            Self::Hydra => "hydra",
            Self::OmegaConf => "omegaconf",
        }
    }

    pub(crate) fn detect(text: &str) -> Self {
        const TELLING: [&str; 10] = [
            "__include__",
            "_BASE_",
            "_READER_",
            "defaults",
            "hydra",
            "run",
            "model",
            "datasets",
            "architecture",
            "max_iters",
        ];
        let file = Survey::new(text, &TELLING);
        let is_paddle = file.has_tags || file.has("architecture");
        let lavis_sections = ["run", "model", "datasets"].iter().filter(|key| file.has_map(key));
        if file.has("__include__") {
            Self::RtDetr
        } else if file.has("_BASE_") {
            Self::PpDet
        } else if file.has("_READER_") || (is_paddle && file.has("max_iters")) {
            Self::PpDetStatic
        } else if file.has_list("defaults") {
            Self::Hydra
        } else if is_paddle {
            Self::PpDet
        } else if file.has_map("hydra") || file.calls_hydra {
            Self::Hydra
        } else if lavis_sections.count() > 1 {
            Self::Lavis
        } else {
            Self::RtDetr
        }
    }

    /// The top-level key that names a file's other layers.
    pub(crate) fn include_key(self) -> Option<&'static str> {
        match self {
            Self::RtDetr => Some("__include__"),
            Self::PpDet => Some("_BASE_"),
            Self::PpDetStatic => Some("_READER_"),
            Self::Hydra => Some("defaults"),
            Self::Lavis | Self::OmegaConf => None,
        }
    }

    pub(crate) fn saved_header(self) -> String {
        format!("{SAVED}{self}\n")
    }

    /// The dialect of a file that [`Config::save`](crate::Config::save) wrote.
    pub(crate) fn of_saved(text: &str) -> Option<Self> {
        text.trim_start().strip_prefix(SAVED)?.lines().next()?.trim().parse().ok()
    }

    /// `more_tags` are the user's own classes, beside those that PaddleDetection registers.
    pub(crate) fn parser(self, more_tags: &[String]) -> Parser {
        let reader = match self {
            Self::RtDetr | Self::PpDet | Self::PpDetStatic => Reader::PyYaml,
            Self::Lavis | Self::Hydra | Self::OmegaConf => Reader::OmegaConf,
        };
        let own_tags = match self {
            Self::PpDet | Self::PpDetStatic => include_str!("paddle_tags.txt"),
            _ => "",
        };
        let tags = own_tags.split_whitespace().map(str::to_owned).chain(more_tags.iter().cloned());
        Parser {
            reader,
            tags: Some(tags.collect()),
            budget: Budget::default(),
            warnings: Vec::new(),
            dropped: Vec::new(),
        }
    }

    pub(crate) fn read_overrides(self, words: &[String]) -> Result<Vec<Override>> {
        let mut overrides = overrides::read(words, self)?;
        if self != Self::Hydra {
            overrides::mark_cancelled(&mut overrides);
        }
        Ok(overrides)
    }
}

impl fmt::Display for Dialect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Dialect {
    type Err = Report;

    fn from_str(name: &str) -> std::result::Result<Self, Report> {
        let known = Self::ALL.into_iter().find(|known| known.name().eq_ignore_ascii_case(name));
        known.ok_or_else(|| {
            Report::new(None, format!("unknown dialect `{name}`"))
                .suggest(name, Self::ALL.map(Self::name))
        })
    }
}

/// One load in progress: the layers so far are merged in `root`.
pub(crate) struct Composition<'a> {
    pub dialect: Dialect,
    pub files: Files<'a>,
    pub parser: Parser,
    pub defaults: Option<&'a Defaults>,
    pub root: Node,
    /// The overrides that are still to be applied.
    pub overrides: Vec<Override>,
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
            change.apply(&mut self.root, self.dialect, &mut self.parser)?;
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
        layer.span.source.take_turn();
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
