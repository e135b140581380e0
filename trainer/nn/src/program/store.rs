//! A network's named tensors, in flat buffers.

use std::cell::Cell;
use std::ops::Range;
use std::sync::Arc;

use railkit_kernels::{Buffer, DType, Device, Span, SpanMut};

use super::carver::Carver;
use crate::Result;
use crate::graph::{Declaration, Declarations, Role};

/// Tensors start on a cache line.
const ALIGNMENT: usize = 16;

/// One tensor of a network, from [`Network::lend`](crate::Network::lend).
#[derive(Debug)]
#[non_exhaustive]
pub struct ParameterMut<'a> {
    /// Its name, shape and role.
    pub declaration: &'a Declaration,
    /// Its values, in [`Declaration::memory_order`].
    pub values: SpanMut<'a>,
    /// The gradient from the last backward pass. As in PyTorch, a tensor on which that loss did not
    /// depend has none, and so an optimiser leaves it alone.
    pub gradient: Option<Span<'a>>,
}

/// The buffers of a [`Store`]. The first three hold the named tensors.
#[derive(Clone, Copy)]
pub(super) enum Bank {
    Parameters,
    Statistics,
    Counters,
    /// Laid out like the parameters.
    Gradients,
    /// Four values for each running statistic.
    Folded,
}

/// Where a named tensor lies, and what is known of it.
pub(super) struct Slot {
    pub bank: Bank,
    pub range: Range<usize>,
    pub has_gradient: Cell<bool>,
    /// For a running mean, whether its norm's folded affine is up to date.
    pub is_folded: Cell<bool>,
}

pub(super) fn bytes(floats: &Range<usize>) -> Range<usize> {
    4 * floats.start..4 * floats.end
}

pub(crate) struct Store {
    pub declarations: Arc<Declarations>,
    pub(super) slots: Vec<Slot>,
    pub(super) banks: [Buffer; 5],
}

impl Store {
    pub fn new(device: &Device, declarations: Arc<Declarations>, seed: u64) -> Result<Self> {
        let mut ends = [0_usize; 3];
        let slot = |tensor: &Declaration| {
            let bank = match tensor.role {
                Role::Trained | Role::Frozen | Role::Constant => Bank::Parameters,
                Role::Statistic => Bank::Statistics,
                Role::Counter => Bank::Counters,
            };
            let start = ends[bank as usize];
            ends[bank as usize] += tensor.elements().next_multiple_of(ALIGNMENT);
            let range = start..start + tensor.elements();
            Slot { bank, range, has_gradient: false.into(), is_folded: false.into() }
        };
        let slots = declarations.list.iter().map(slot).collect();
        let [parameters, statistics, counters] = ends;
        let zeros = |len: usize| device.zeros(DType::F32, len.max(1));
        let banks = [
            zeros(parameters)?,
            zeros(statistics)?,
            zeros(counters)?,
            zeros(parameters)?,
            zeros(4 * statistics)?,
        ];
        let mut store = Self { declarations, slots, banks };
        for ParameterMut { declaration, values, .. } in store.lend()? {
            device.copy(&declaration.first_values(seed)[..], values)?;
        }
        Ok(store)
    }

    pub fn lend(&mut self) -> Result<Vec<ParameterMut<'_>>> {
        self.unfold();
        let [parameters, statistics, counters, gradients, _] = &mut self.banks;
        let mut banks = [parameters, statistics, counters].map(Carver::new);
        let gradients = Buffer::span(gradients);
        let lent = self.declarations.list.iter().zip(&self.slots).map(|(declaration, slot)| {
            let values = banks[slot.bank as usize].take(bytes(&slot.range))?;
            let has_gradient = slot.has_gradient.get() && declaration.role == Role::Trained;
            let gradient = has_gradient.then(|| gradients.slice(slot.range.clone())).transpose()?;
            Ok(ParameterMut { declaration, values: values.reinterpret(DType::F32)?, gradient })
        });
        lent.collect()
    }

    pub fn values(&self, tensor: usize) -> Result<Span<'_>> {
        let Slot { bank, range, .. } = &self.slots[tensor];
        Ok(self.banks[*bank as usize].span().slice(range.clone())?)
    }

    pub fn gradient(&self, tensor: usize) -> Result<Span<'_>> {
        Ok(self.banks[Bank::Gradients as usize].span().slice(self.slots[tensor].range.clone())?)
    }

    /// What adds one to the counters at these indices.
    pub fn increments(&self, counters: &[usize]) -> Vec<f32> {
        let mut increments = vec![0.0; self.banks[Bank::Counters as usize].len()];
        counters.iter().for_each(|&counter| increments[self.slots[counter].range.start] += 1.0);
        increments
    }

    /// Marks every folded norm as out of date.
    pub fn unfold(&self) {
        self.slots.iter().for_each(|slot| slot.is_folded.set(false));
    }

    pub fn forget_gradients(&self) {
        self.slots.iter().for_each(|slot| slot.has_gradient.set(false));
    }
}
