//! The dialects: their names, how a file shows its own, and how each reads YAML.

use std::fmt;
use std::str::FromStr;

use crate::error::Report;
use crate::limits::Budget;
use crate::yaml::{Parser, Reader, TopLevel};

/// The first line of a saved config starts with this, and goes on with the dialect's name.
const SAVED_HEADER: &str =
    "# Merged by railkit; includes and defaults are not read again. Dialect: ";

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
    /// `run`, `model` and `datasets` over [`Defaults`](crate::Defaults), as in LAVIS and Video-LLaMA.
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
        const MARKER_KEYS: [&str; 10] = [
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
        let file = TopLevel::new(text, &MARKER_KEYS);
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
        format!("{SAVED_HEADER}{self}\n")
    }

    /// The dialect of a file that [`Config::save`](crate::Config::save) wrote.
    pub(crate) fn of_saved(text: &str) -> Option<Self> {
        text.trim_start().strip_prefix(SAVED_HEADER)?.lines().next()?.trim().parse().ok()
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
        }
    }
}

impl fmt::Display for Dialect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Dialect {
    type Err = Report;

    fn from_str(name: &str) -> Result<Self, Report> {
        let known = Self::ALL.into_iter().find(|known| known.name().eq_ignore_ascii_case(name));
        known.ok_or_else(|| {
            Report::new(None, format!("unknown dialect `{name}`"))
                .suggest(name, Self::ALL.map(Self::name))
        })
    }
}
