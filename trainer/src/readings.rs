//! Each step's losses and update status, parked on the device until the host wants them.

use railkit_kernels::ops::UpdateStatus;
use railkit_kernels::{Buffer, DType, Device, Place, Span};

use crate::{Collective, Metrics, Result, collective};

/// Holds a hundred steps of a loss with 160 terms. When it is full, the host has to wait.
const PARKING_ELEMENTS: usize = 1 << 14;

/// What one optimiser step measured.
pub(crate) struct StepReading {
    /// The mean of each recorded figure, over the step's batches on all ranks.
    pub figures: Metrics,
    pub status: UpdateStatus,
}

enum Figure {
    Known(f32),
    /// An index into the fetched values, which the parked ones continue.
    At(usize),
}

pub(crate) struct Readings {
    device: Device,
    parking: Buffer,
    parked: usize,
    fetched: Vec<f32>,
    figures: Vec<(String, Figure)>,
    /// The figures of each finished step, and the index of its status.
    steps: Vec<(Vec<(String, Figure)>, usize)>,
}

impl Readings {
    pub fn new(device: Device) -> Result<Self> {
        let parking = device.zeros(DType::F32, PARKING_ELEMENTS)?;
        Ok(Self { device, parking, parked: 0, fetched: vec![], figures: vec![], steps: vec![] })
    }

    /// Whether [`Self::collect`] costs no waiting for the device.
    pub fn are_at_hand(&self) -> bool {
        self.device.place() == Place::Host
    }

    pub fn record(&mut self, name: &str, value: Span<'_>) -> Result<()> {
        let index = self.park(value, 1)?;
        self.figures.push((name.to_owned(), Figure::At(index)));
        Ok(())
    }

    pub fn record_value(&mut self, name: &str, value: f32) {
        self.figures.push((name.to_owned(), Figure::Known(value)));
    }

    pub fn end_step(&mut self, status: Span<'_>) -> Result<()> {
        let index = self.park(status, 4)?;
        self.steps.push((std::mem::take(&mut self.figures), index));
        Ok(())
    }

    /// The readings of the steps since the last call, the same on every rank.
    pub fn collect(&mut self, collective: &dyn Collective) -> Result<Vec<StepReading>> {
        self.fetch()?;
        let (values, steps) = (std::mem::take(&mut self.fetched), std::mem::take(&mut self.steps));
        // As bits, since JSON has no NaN.
        let bits = |figure: &Figure| match *figure {
            Figure::Known(value) => value.to_bits(),
            Figure::At(index) => values[index].to_bits(),
        };
        let own: Vec<Vec<_>> = (steps.iter())
            .map(|(figures, _)| figures.iter().map(|(name, f)| (name.clone(), bits(f))).collect())
            .collect();
        let ranks = collective::gather(collective, &own)?;
        let reading = |(step, (_, status)): (usize, &(_, usize))| {
            let mut sums = indexmap::IndexMap::<&str, (f64, f64)>::new();
            for (name, bits) in ranks.iter().filter_map(|rank| rank.get(step)).flatten() {
                let (sum, count) = sums.entry(name).or_default();
                (*sum, *count) = (*sum + f64::from(f32::from_bits(*bits)), *count + 1.0);
            }
            StepReading {
                figures: sums.iter().map(|(&name, (sum, n))| (name.to_owned(), sum / n)).collect(),
                status: UpdateStatus::from_array(std::array::from_fn(|i| values[status + i])),
            }
        };
        Ok(steps.iter().enumerate().map(reading).collect())
    }

    fn park(&mut self, values: Span<'_>, len: usize) -> Result<usize> {
        if self.parked + len > PARKING_ELEMENTS {
            self.fetch()?;
        }
        let start = self.parked;
        self.device.copy(values, self.parking.span_mut().slice(start..start + len)?)?;
        self.parked += len;
        Ok(self.fetched.len() + start)
    }

    fn fetch(&mut self) -> Result<()> {
        let parked = self.parking.span().slice(0..std::mem::take(&mut self.parked))?;
        self.fetched.extend(self.device.download::<f32>(parked)?);
        Ok(())
    }
}
