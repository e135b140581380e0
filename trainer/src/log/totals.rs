//! The steps' metrics summed up: meters, training rows, and the count of non-finite steps.

use serde::{Deserialize, Serialize};

use super::pending::StepMetrics;
use super::row::without_names;
use crate::{Meter, Meters, Metrics, Settings};

/// The steps in the window of the meters that hooks see.
const WINDOW: usize = 20;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Totals {
    /// The steps that have been added.
    pub steps: u64,
    pub skipped: u64,
    pub skipped_in_a_row: u64,
    /// Their averages start anew with each epoch.
    pub meters: Meters,
    since_row: Meters,
    gradient_norm: Option<Meter>,
    loss_scale: f32,
}

impl Totals {
    /// Adds the next step, which saw `samples` samples.
    pub fn add(&mut self, StepMetrics { figures, status }: StepMetrics, samples: f64) {
        self.steps += 1;
        for (name, value) in figures {
            if !value.is_finite() && !status.skipped {
                tracing::warn!("`{name}` is {value} at step {}; averages leave it out", self.steps);
            }
            for (meters, window) in [(&mut self.meters, WINDOW), (&mut self.since_row, 1)] {
                let meter = meters.entry(name.clone()).or_insert_with(|| Meter::new(window));
                meter.update(value, samples);
            }
        }
        let norm = self.gradient_norm.get_or_insert_with(|| Meter::new(1));
        norm.update(status.gradient_norm.into(), 1.0);
        self.loss_scale = status.loss_scale;
        self.skipped += u64::from(status.skipped);
        self.skipped_in_a_row = if status.skipped { self.skipped_in_a_row + 1 } else { 0 };
    }

    /// The figures of a training row, which averages the steps since the previous one.
    pub fn take_row(&mut self, lr: f64, settings: &Settings) -> Metrics {
        let averages = self.since_row.drain(..).map(|(name, meter)| (name, meter.average()));
        let own = [
            ("lr", Some(lr)),
            ("grad_norm", self.gradient_norm.take().map(|meter| meter.average())),
            ("loss_scale", settings.scaler.map(|_| self.loss_scale.into())),
            ("skipped_steps", (self.skipped > 0).then_some(self.skipped as f64)),
        ];
        let mut values = without_names(averages.collect(), &own.map(|(name, _)| name));
        values.extend(own.into_iter().filter_map(|(name, value)| Some((name.into(), value?))));
        values
    }
}

#[cfg(test)]
mod tests {
    use railkit_kernels::ops::UpdateStatus;

    use super::*;
    use crate::Row;

    #[test]
    fn a_figure_with_a_taken_name_is_not_lost() {
        let figures = Metrics::from([("lr".into(), 2.0), ("step".into(), 3.0)]);
        let mut totals = Totals::default();
        totals.add(StepMetrics { figures, status: UpdateStatus::new(1.0) }, 1.0);
        let row = Row::new(1, 0, "train", totals.take_row(0.5, &Settings::iterations(1)));
        let read: Row = serde_json::from_str(&serde_json::to_string(&row).unwrap()).unwrap();
        assert_eq!(["lr", "task_lr", "task_step"].map(|name| read.values[name]), [0.5, 2.0, 3.0]);
    }
}
