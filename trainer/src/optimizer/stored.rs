//! The optimiser's state in a checkpoint, by the names of the parameters.

use railkit_checkpoint::{Tensor, Weights};
use railkit_kernels::ops::UpdateStatus;

use super::Optimizer;
use crate::weights::snapshot;
use crate::{Layout, Result};

const LOSS_SCALE: &str = "scaler.scale";
const GROWTH_TRACKER: &str = "scaler.growth_tracker";
const AVERAGE_START: &str = "ema.first_step";

impl Optimizer {
    /// `exp_avg.NAME`, `exp_avg_sq.NAME`, `max_exp_avg_sq.NAME` or `momentum_buffer.NAME`; `step.NAME`, and a few scalars.
    pub fn state(&self, layouts: &[Layout]) -> Result<Weights> {
        let moments = self.slots.iter().zip(layouts).flat_map(|(slot, layout)| {
            let kinds = self.settings.moment_names().iter().zip(&slot.moments);
            kinds.map(move |(kind, moment)| {
                (format!("{kind}.{}", layout.name), layout, moment.span())
            })
        });
        let mut state = snapshot(&self.device, moments)?;
        let mut add = |name: String, tensor| state.tensors.insert(name, tensor);
        let steps: Vec<f32> = self.device.download(&self.steps)?;
        for ((slot, layout), steps) in self.slots.iter().zip(layouts).zip(steps) {
            if slot.group.is_some() {
                add(format!("step.{}", layout.name), Tensor::from_f32([], &[steps])?);
            }
        }
        if self.run.scaler.is_some() {
            let mut status = [0.0; 4];
            self.device.copy(&self.status, &mut status[..])?;
            let status = UpdateStatus::from_array(status);
            add(LOSS_SCALE.into(), Tensor::from_f32([], &[status.loss_scale])?);
            add(GROWTH_TRACKER.into(), Tensor::from_i64([], &[status.growth_tracker.into()])?);
        }
        if self.run.ema.is_some() {
            add(AVERAGE_START.into(), Tensor::from_i64([], &[self.average_start])?);
        }
        Ok(state)
    }

    /// The averaged model, if there is one. What has no average is taken from `model`.
    pub fn averages(&self, layouts: &[Layout], model: &Weights) -> Result<Option<Weights>> {
        if self.run.ema.is_none() {
            return Ok(None);
        }
        let averages = self.slots.iter().zip(layouts).filter_map(|(slot, layout)| {
            Some((layout.name.clone(), layout, slot.average.as_ref()?.span()))
        });
        let mut averaged = Weights { tensors: model.tensors.clone(), ..Weights::default() };
        averaged.tensors.extend(snapshot(&self.device, averages)?.tensors);
        Ok(Some(averaged))
    }

    /// Takes up a run after `step` steps. Under changed settings, what was not saved starts afresh.
    pub fn restore(
        &mut self,
        layouts: &[Layout],
        state: &Weights,
        averages: Option<&Weights>,
        step: u64,
    ) -> Result<()> {
        let scalar = |name: &str| -> Result<Option<f32>> {
            let values = state.tensors.get(name).map(Tensor::to_f32).transpose()?;
            Ok(values.and_then(|values| values.first().copied()))
        };
        let mut steps = vec![0.0; layouts.len()];
        let mut fresh = 0;
        for ((slot, layout), steps) in self.slots.iter_mut().zip(layouts).zip(&mut steps) {
            let average = averages.and_then(|averages| averages.tensors.get(&layout.name));
            if let Some((tensor, buffer)) = average.zip(slot.average.as_mut()) {
                layout.write(&self.device, tensor, buffer.span_mut())?;
            }
            let kinds = self.settings.moment_names().iter().take(slot.moments.len());
            let get = |kind: &str| state.tensors.get(&format!("{kind}.{}", layout.name));
            // If amsgrad has just been turned on, the largest known second moment is the latest.
            let saved = kinds.map(|kind| get(kind).or_else(|| get(kind.strip_prefix("max_")?)));
            let Some(saved) = saved.collect::<Option<Vec<_>>>() else {
                fresh += 1;
                continue;
            };
            for (tensor, buffer) in saved.into_iter().zip(&mut slot.moments) {
                layout.write(&self.device, tensor, buffer.span_mut())?;
            }
            *steps = scalar(&format!("step.{}", layout.name))?.unwrap_or_default();
        }
        if fresh > 0 {
            tracing::warn!("the checkpoint has no moments for {fresh} parameters; they start at 0");
        }
        self.device.copy(&steps[..], &mut self.steps)?;

        if let Some(scale) = scalar(LOSS_SCALE)?.filter(|_| self.run.scaler.is_some()) {
            let growth_tracker = scalar(GROWTH_TRACKER)?.unwrap_or_default() as u32;
            let status = UpdateStatus { growth_tracker, ..UpdateStatus::new(scale) };
            self.device.copy(&status.to_array()[..], &mut self.status)?;
        }
        let start = state.tensors.get(AVERAGE_START).map(Tensor::to_i64).transpose()?;
        self.average_start = start.and_then(|start| start.first().copied()).unwrap_or(step as i64);
        Ok(())
    }

    /// Moves the start of the average's warm-up `steps` later, so that a restored average goes on
    /// with the decay that it had.
    pub fn delay_average(&mut self, steps: i64) {
        self.average_start = self.average_start.saturating_add(steps);
    }

    /// The indices of the trained tensors, group by group.
    pub fn groups(&self) -> impl Iterator<Item = &[usize]> {
        self.groups.iter().map(|group| &group.parameters[..])
    }
}
