//! Gradients gathered into a few large buffers, each summed over the ranks as soon as it is full.
//!
//! Buckets hold the trained tensors in reverse, which is about the order in which a backward pass
//! finishes them. They start in a fixed order, so ranks that finish tensors in different orders, or
//! lack a gradient, still make the same calls. The last bucket also counts the ranks that had each
//! gradient.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use railkit_kernels::ops::Zero;
use railkit_kernels::{Buffer, DType, Device, Span};

use crate::{Collective, Error, Layout, Parameter, Result};

/// 8 MiB: enough to hide a collective's latency, and a ResNet-18 still fills several.
const BUCKET_ELEMENTS: usize = 2 << 20;
/// Keeps each gradient aligned for vector loads.
const ALIGNMENT: usize = 16;

pub(crate) struct Buckets {
    device: Device,
    collective: Arc<dyn Collective>,
    /// For each of the model's tensors, its bucket and its place there, if it is trained.
    places: Vec<Option<(usize, Range<usize>)>>,
    counts: Range<usize>,
    /// The buckets that are not with the collective: all of them between steps.
    held: VecDeque<Buffer>,
    /// For each bucket, the parts that it has, and those that it still awaits in this step.
    parts: Vec<usize>,
    awaited: Vec<usize>,
    /// For each tensor, 1 if this rank has put its gradient in.
    delivered: Vec<f32>,
}

impl Buckets {
    pub fn new(
        device: Device,
        collective: Arc<dyn Collective>,
        layouts: &[Layout],
        trained: &[bool],
    ) -> Result<Self> {
        let (mut lengths, mut parts) = (vec![0], vec![0]);
        let mut place = |len: usize, may_start_bucket: bool| {
            if may_start_bucket && lengths[lengths.len() - 1] >= BUCKET_ELEMENTS {
                lengths.push(0);
                parts.push(0);
            }
            let bucket = lengths.len() - 1;
            let start = lengths[bucket];
            lengths[bucket] += len.next_multiple_of(ALIGNMENT);
            parts[bucket] += 1;
            (bucket, start..start + len)
        };
        let mut places = vec![None; layouts.len()];
        for index in (0..layouts.len()).rev().filter(|&index| trained[index]) {
            places[index] = Some(place(layouts[index].elements(), true));
        }
        let (_, counts) = place(layouts.len(), false);
        let held = lengths.iter().map(|&len| device.zeros(DType::F32, len));
        let held = held.collect::<Result<_, _>>()?;
        let (awaited, delivered) = (parts.clone(), vec![0.0; layouts.len()]);
        Ok(Self { device, collective, places, counts, held, parts, awaited, delivered })
    }

    /// Takes this rank's final gradient of tensor `index`, and starts the buckets that are full.
    pub fn deliver(&mut self, index: usize, gradient: Span<'_>) -> Result<()> {
        if self.delivered.get(index) != Some(&0.0) {
            let problem = format!("`gradient_ready({index})` names no tensor, or came twice");
            return Err(Error::Contract(problem));
        }
        self.delivered[index] = 1.0;
        self.places[index].clone().map_or(Ok(()), |place| self.fill(place, Some(gradient)))
    }

    /// Takes the gradients that were not delivered, and waits for all sums.
    pub fn reduce(&mut self, parameters: &[Parameter<'_>]) -> Result<()> {
        for (index, parameter) in parameters.iter().enumerate().rev() {
            if let Some(place) = self.places[index].clone().filter(|_| self.delivered[index] == 0.0)
            {
                self.delivered[index] = parameter.gradient.is_some().into();
                self.fill(place, parameter.gradient)?;
            }
        }
        let delivered = std::mem::replace(&mut self.delivered, vec![0.0; parameters.len()]);
        self.fill((self.parts.len() - 1, self.counts.clone()), Some(delivered[..].into()))?;
        self.held = self.collective.finish_all_reduces().map_err(Error::Collective)?.into();
        if self.held.len() != self.parts.len() {
            return Err(Error::Collective("the backend did not give every bucket back".into()));
        }
        self.awaited.clone_from(&self.parts);
        Ok(())
    }

    /// The sum of the ranks' gradients of tensor `index`, after [`Self::reduce`].
    pub fn gradient(&self, index: usize) -> Result<Option<Span<'_>>> {
        let place = self.places[index].clone();
        Ok(place.map(|(bucket, range)| self.held[bucket].span().slice(range)).transpose()?)
    }

    /// For each tensor, the number of ranks that had its gradient, after [`Self::reduce`].
    pub fn present(&self) -> Result<Span<'_>> {
        Ok(self.held[self.parts.len() - 1].span().slice(self.counts.clone())?)
    }

    /// Writes `values`, or zeros, to their place.
    fn fill(&mut self, (bucket, range): (usize, Range<usize>), values: Option<Span>) -> Result<()> {
        let started = self.parts.len() - self.held.len();
        let output = self.held[bucket - started].span_mut().slice(range)?;
        match values {
            Some(values) => self.device.copy(values, output)?,
            None => self.device.run(Zero(output))?,
        }
        self.awaited[bucket] -= 1;
        let full = self.awaited[started..].iter().take_while(|&&parts| parts == 0).count();
        let mut full = self.held.drain(..full);
        full.try_for_each(|bucket| {
            self.collective.start_all_reduce(bucket).map_err(Error::Collective)
        })
    }
}
