//! The training state that RT-DETR, D-FINE and DEIM save as `last.pth`.

use std::collections::HashMap;
use std::path::Path;

use railkit_checkpoint::{Checkpoint, Preset, Rules, Tensor, Weights, convert};

use super::Snapshot;
use crate::optimizer::Optimizer;
use crate::{Error, Layout, Model, Result, Timeline};

const MODEL: &str = "model";
const AVERAGE: &str = "ema.module";
/// Followed by a parameter's number, a dot, and the name of one of its moments.
const MOMENTS: &str = "optimizer.state.";

pub(crate) struct TorchState {
    file: Checkpoint,
    epochs: u64,
}

impl TorchState {
    /// `None` if `path` is no PyTorch file with an optimiser and an epoch.
    pub fn open(path: &Path) -> Result<Option<Self>> {
        if !path.extension().is_some_and(|end| end == "pth" || end == "pt") || !path.is_file() {
            return Ok(None);
        }
        let file = Checkpoint::open(path)?;
        let last_epoch = file.metadata().get("last_epoch").and_then(|epoch| epoch.as_u64());
        let has_moments = file.tensors().any(|(name, _)| name.starts_with(MOMENTS));
        Ok(last_epoch
            .filter(|_| has_moments)
            .map(|last| Self { file, epochs: last.saturating_add(1) }))
    }

    pub fn path(&self) -> &Path {
        self.file.path()
    }

    /// Loads it, and returns the step at which its next epoch starts in this run.
    pub fn restore<M: Model + ?Sized>(
        &self,
        model: &mut M,
        layouts: &[Layout],
        optimizer: &mut Optimizer,
        timeline: &Timeline,
    ) -> Result<u64> {
        let step = self.epochs.saturating_mul(timeline.steps_per_epoch()).min(timeline.steps());
        let snapshot = Snapshot {
            model: self.subtree(MODEL)?,
            ema: self.has_average().then(|| self.subtree(AVERAGE)).transpose()?,
            optimizer: self.moments(layouts, optimizer)?,
        };
        snapshot.restore(model, layouts, optimizer, step)?;
        let updates = self.file.metadata().get("ema.updates").and_then(|updates| updates.as_i64());
        optimizer.delay_average(updates.unwrap_or(0).saturating_neg());
        Ok(step)
    }

    /// The averaged weights, or else the trained ones.
    pub fn best_weights(&self) -> Result<Weights> {
        self.subtree(if self.has_average() { AVERAGE } else { MODEL })
    }

    fn has_average(&self) -> bool {
        self.file.tensors().any(|(name, _)| name.starts_with(AVERAGE))
    }

    fn subtree(&self, name: &str) -> Result<Weights> {
        let mut rules = Rules::unwrapping();
        rules.subtree = Some(name.into());
        Ok(convert(&self.file, &rules)?)
    }

    /// PyTorch numbers the parameters group by group, and within a group in the state dict's order.
    fn moments(&self, layouts: &[Layout], optimizer: &Optimizer) -> Result<Weights> {
        let names = self.file.names_in_order().filter_map(|name| name.strip_prefix("model."));
        let places: HashMap<_, usize> =
            names.map(|name| Preset::Wrappers.rename(name)).zip(0..).collect();
        let mut numbered = Vec::new();
        for group in optimizer.groups() {
            let mut members = Vec::from_iter(group.iter().map(|&index| &layouts[index]));
            members.sort_by_key(|layout| places.get(&layout.name));
            numbered.extend(members);
        }
        let mut state = Weights::default();
        let tensors = self.file.tensors().map(|(name, _)| (name, None));
        let numbers = self.file.metadata().iter().map(|(name, value)| (&**name, value.as_f64()));
        // Before version 1.12, PyTorch kept each parameter's `step` as a plain number.
        for (name, plain) in tensors.chain(numbers.filter(|(_, value)| value.is_some())) {
            let Some((number, kind)) = name.strip_prefix(MOMENTS).and_then(|it| it.split_once('.'))
            else {
                continue;
            };
            let tensor = plain
                .map_or_else(|| self.file.read(name), |it| Tensor::from_f32([], &[it as f32]))?;
            let layout = number.parse::<usize>().ok().and_then(|number| numbered.get(number));
            let Some(layout) = layout.filter(|it| kind == "step" || it.shape == tensor.shape())
            else {
                let reason = format!(
                    "its optimiser's parameter {number} is not this run's, so the model, what is frozen or the groups differ"
                );
                return Err(Error::NotResumable { path: self.path().into(), reason });
            };
            state.tensors.insert(format!("{kind}.{}", layout.name), tensor);
            // PyTorch's SGD counts no steps, and a first step replaces the momentum by the gradient.
            if kind == "momentum_buffer" {
                let steps = Tensor::from_f32([], &[1.0])?;
                state.tensors.entry(format!("step.{}", layout.name)).or_insert(steps);
            }
        }
        Ok(state)
    }
}
