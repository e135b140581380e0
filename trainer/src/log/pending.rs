//! Each step's losses and update status, kept on the device until the host wants them.

use railkit_kernels::ops::UpdateStatus;
use railkit_kernels::{Buffer, DType, Device, Place, Span};

use crate::gather::gather;
use crate::{Collective, Metrics, Result};

/// Holds a hundred steps of a loss with 160 terms. When it is full, the host has to wait.
const STAGING_ELEMENTS: usize = 1 << 14;

/// What one optimiser step measured.
pub(crate) struct StepMetrics {
    /// The mean of each recorded figure, over the step's batches on all ranks.
    pub figures: Metrics,
    pub status: UpdateStatus,
}

enum PendingValue {
    Known(f32),
    /// An index into the fetched values, which the staged ones continue.
    At(usize),
}

pub(crate) struct PendingMetrics {
    device: Device,
    staging: Buffer,
    staged: usize,
    fetched: Vec<f32>,
    figures: Vec<(String, PendingValue)>,
    /// The figures of each finished step, and the index of its status.
    steps: Vec<(Vec<(String, PendingValue)>, usize)>,
}

impl PendingMetrics {
    pub fn new(device: Device) -> Result<Self> {
        let staging = device.zeros(DType::F32, STAGING_ELEMENTS)?;
        Ok(Self { device, staging, staged: 0, fetched: vec![], figures: vec![], steps: vec![] })
    }

    /// Whether [`Self::collect`] costs no waiting for the device.
    pub fn are_on_host(&self) -> bool {
        self.device.place() == Place::Host
    }

    pub fn record(&mut self, name: &str, value: Span<'_>) -> Result<()> {
        let index = self.stage(value, 1)?;
        self.figures.push((name.to_owned(), PendingValue::At(index)));
        Ok(())
    }

    pub fn record_value(&mut self, name: &str, value: f32) {
        self.figures.push((name.to_owned(), PendingValue::Known(value)));
    }

    pub fn end_step(&mut self, status: Span<'_>) -> Result<()> {
        let index = self.stage(status, 4)?;
        self.steps.push((std::mem::take(&mut self.figures), index));
        Ok(())
    }

    /// The metrics of the steps since the last call, the same on every rank.
    pub fn collect(&mut self, collective: &dyn Collective) -> Result<Vec<StepMetrics>> {
        self.fetch()?;
        let (values, steps) = (std::mem::take(&mut self.fetched), std::mem::take(&mut self.steps));
        // As bits, since JSON has no NaN.
        let bits = |figure: &PendingValue| match *figure {
            PendingValue::Known(value) => value.to_bits(),
            PendingValue::At(index) => values[index].to_bits(),
        };
        let own: Vec<Vec<_>> = (steps.iter())
            .map(|(figures, _)| figures.iter().map(|(name, f)| (name.clone(), bits(f))).collect())
            .collect();
        let ranks = gather(collective, &own)?;
        let metrics = |(step, (_, status)): (usize, &(_, usize))| {
            let mut sums = indexmap::IndexMap::<&str, (f64, f64)>::new();
            for (name, bits) in ranks.iter().filter_map(|rank| rank.get(step)).flatten() {
                let (sum, count) = sums.entry(name).or_default();
                (*sum, *count) = (*sum + f64::from(f32::from_bits(*bits)), *count + 1.0);
            }
            StepMetrics {
                figures: sums.iter().map(|(&name, (sum, n))| (name.to_owned(), sum / n)).collect(),
                status: UpdateStatus::from_array(std::array::from_fn(|i| values[status + i])),
            }
        };
        Ok(steps.iter().enumerate().map(metrics).collect())
    }

    fn stage(&mut self, values: Span<'_>, len: usize) -> Result<usize> {
        if self.staged + len > STAGING_ELEMENTS {
            self.fetch()?;
        }
        let start = self.staged;
        self.device.copy(values, self.staging.span_mut().slice(start..start + len)?)?;
        self.staged += len;
        Ok(self.fetched.len() + start)
    }

    fn fetch(&mut self) -> Result<()> {
        let staged = self.staging.span().slice(0..std::mem::take(&mut self.staged))?;
        self.fetched.extend(self.device.download::<f32>(staged)?);
        Ok(())
    }
}
