//! What all the steps of one run have at hand.

use std::cell::{Cell, OnceCell};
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
    /// This run and the folds that follow it, which share the time.
    pub runs_left: usize,
    /// Whether it was `--time` that interrupted a run.
    pub ran_out_of_time: &'a Cell<bool>,
    /// Installed when training first starts, so that until then Ctrl-C stops at once.
    pub signals: &'a OnceCell<Signals>,
}

impl Session<'_> {
    /// Whether any rank says yes.
    pub fn on_any_rank(&self, own: bool) -> anyhow::Result<bool> {
        let all = self.collective.all_gather(&[own.into()]).map_err(anyhow::Error::from_boxed)?;
        Ok(all.iter().any(|rank| rank[..] == [1]))
    }

    /// Rank 0's `value`, on every rank.
    pub fn broadcast<T: Serialize + DeserializeOwned>(&self, value: &T) -> anyhow::Result<T> {
        let all = self.collective.all_gather(&serde_json::to_vec(value)?);
        Ok(serde_json::from_slice(&all.map_err(anyhow::Error::from_boxed)?[0])?)
    }
}
