//! What `cargo metadata` says of the workspace's own packages.
//!
//! The crate `cargo_metadata` would turn on a feature of `serde_json` for the whole workspace.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Deserialize;

use crate::workspace;

#[derive(Deserialize)]
pub struct Metadata {
    pub workspace_root: PathBuf,
    pub packages: Vec<Package>,
}

#[derive(Deserialize)]
pub struct Package {
    pub name: String,
    pub version: String,
    pub manifest_path: PathBuf,
    /// The registries that it may go to; `None` for any.
    publish: Option<Vec<String>>,
    pub features: BTreeMap<String, Vec<String>>,
    pub dependencies: Vec<Dependency>,
    pub targets: Vec<Target>,
    /// The licence, the keywords and so on.
    #[serde(flatten)]
    pub other_fields: serde_json::Value,
}

#[derive(Deserialize)]
pub struct Dependency {
    pub name: String,
    pub rename: Option<String>,
    /// `dev`, `build`, or `None` for a normal one.
    pub kind: Option<String>,
    pub optional: bool,
}

#[derive(Deserialize)]
pub struct Target {
    pub kind: Vec<String>,
    pub src_path: PathBuf,
}

impl Metadata {
    pub fn read(root: &Path) -> Result<Self> {
        let mut cargo = workspace::cargo(&["metadata", "--no-deps", "--format-version=1"]);
        Ok(serde_json::from_str(&workspace::read(cargo.current_dir(root))?)?)
    }
}

impl Package {
    pub fn is_published(&self) -> bool {
        self.publish.as_ref().is_none_or(|registries| !registries.is_empty())
    }
}

impl Target {
    /// Whether a user of the package compiles it.
    pub fn is_shipped(&self) -> bool {
        !self.kind.iter().any(|kind| ["test", "bench", "example"].contains(&kind.as_str()))
    }
}
