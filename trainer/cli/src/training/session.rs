//! What all the steps of one run have at hand.

use std::cell::OnceCell;
use std::path::Path;
use std::sync::Arc;

use railkit_registry::Registry;
use railkit_trainer::{Collective, Signals};
use serde::{Serialize, de::DeserializeOwned};

use super::Options;
use super::device::Hardware;
use crate::recipe::{Draft, Plan, Settings};

pub struct Session<'a> {
    pub plan: &'a Plan,
    pub options: &'a Options,
    /// This run's config before its data is open.
    pub draft: &'a Draft,
    pub settings: &'a Settings,
    pub hardware: &'a Hardware,
    pub registry: &'a Registry,
    pub collective: Arc<dyn Collective>,
    /// The folder that was asked for. Folds, and evaluations of the run there, go into it.
    pub named_folder: &'a Path,
    /// Installed when training first starts, so that until then Ctrl-C stops at once.
    pub signals: &'a OnceCell<Signals>,
}

impl Session<'_> {
    /// Rank 0's `value`, on every rank.
    pub fn broadcast<T: Serialize + DeserializeOwned>(&self, value: &T) -> anyhow::Result<T> {
        let all = self.collective.all_gather(&serde_json::to_vec(value)?);
        Ok(serde_json::from_slice(&all.map_err(anyhow::Error::from_boxed)?[0])?)
    }
}
