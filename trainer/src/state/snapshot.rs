//! A copy of everything that an optimiser step changes.

use std::collections::BTreeMap;

use railkit_checkpoint::Weights;

use crate::optimizer::Optimizer;
use crate::weights::{borrow, check_fit};
use crate::{Layout, Model, Result, export_weights, import_weights};

/// The files of a checkpoint.
pub(crate) const MODEL: &str = "model";
pub(crate) const EMA: &str = "ema";
const OPTIMIZER: &str = "optimizer";

#[derive(Clone)]
pub(crate) struct Snapshot {
    pub model: Weights,
    pub ema: Option<Weights>,
    pub optimizer: Weights,
}

impl Snapshot {
    pub fn take<M: Model + ?Sized>(
        model: &mut M,
        layouts: &[Layout],
        optimizer: &Optimizer,
    ) -> Result<Self> {
        let model = export_weights(model)?;
        Ok(Self {
            ema: optimizer.averages(layouts, &model)?,
            optimizer: optimizer.state(layouts)?,
            model,
        })
    }

    /// Loads it, as the state after `step` steps.
    pub fn restore<M: Model + ?Sized>(
        &self,
        model: &mut M,
        layouts: &[Layout],
        optimizer: &mut Optimizer,
        step: u64,
    ) -> Result<()> {
        check_fit(layouts, &self.model, true)?;
        import_weights(model, &self.model)?;
        borrow(model, layouts, |parameters| optimizer.start_averages(parameters))?;
        optimizer.restore(layouts, &self.optimizer, self.ema.as_ref(), step)
    }

    /// Its parts, as a checkpoint's files whose names start with `prefix`.
    pub fn into_files(self, prefix: &str) -> impl Iterator<Item = (String, Weights)> {
        let files = [(MODEL, Some(self.model)), (EMA, self.ema), (OPTIMIZER, Some(self.optimizer))];
        files.into_iter().filter_map(move |(name, file)| Some((format!("{prefix}{name}"), file?)))
    }

    /// The inverse of [`Self::into_files`], or the name of the part that is missing.
    pub fn from_files(
        files: &mut BTreeMap<String, Weights>,
        prefix: &str,
    ) -> Result<Self, &'static str> {
        let mut take = |name| files.remove(&format!("{prefix}{name}")).ok_or(name);
        Ok(Self { ema: take(EMA).ok(), model: take(MODEL)?, optimizer: take(OPTIMIZER)? })
    }
}
