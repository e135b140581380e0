//! What one instruction sees of memory and of the device.

use std::cell::RefCell;
use std::ops::Range;
use std::time::Instant;

use railkit_kernels::ops::Zero;
use railkit_kernels::{Buffer, Device, Operation, Span, SpanMut};

use super::carver::Carver;
use super::profile::{Label, Profile};
use super::store::{Bank, Slot, Store, bytes};
use super::value::{Home, Value};
use crate::Result;
use crate::graph::PassData;

/// All that programs run on.
pub(crate) struct Machine {
    pub device: Device,
    pub store: Store,
    /// The working memory, which all programs share.
    pub arena: Buffer,
    pub profile: RefCell<Option<Profile>>,
}

/// An instruction runs twice over: once in a dry run, which only notes the values that it asks
/// for, and then in each pass. So what it uses is written down once, and cannot be forgotten.
pub(crate) enum Frame<'a> {
    DryRun(RefCell<Vec<Home>>),
    Pass(Box<Running<'a>>),
}

pub(crate) struct Running<'a> {
    label: &'a Label,
    data: &'a PassData<'a>,
    device: &'a Device,
    profile: &'a RefCell<Option<Profile>>,
    /// The bytes of each working block.
    blocks: &'a [Range<usize>],
    slots: &'a [Slot],
    counters: usize,
    /// The store's banks, and then the arena.
    banks: RefCell<Vec<Carver<'a>>>,
}

impl<'a> Frame<'a> {
    pub(super) fn new(
        Machine { device, store, arena, profile }: &'a mut Machine,
        label: &'a Label,
        blocks: &'a [Range<usize>],
        data: &'a PassData<'a>,
    ) -> Self {
        let (slots, counters) = (&store.slots, store.banks[Bank::Counters as usize].len());
        let banks = store.banks.iter_mut().chain([arena]).map(Carver::new);
        let banks = RefCell::new(banks.collect());
        let running = Running { label, data, device, profile, blocks, slots, counters, banks };
        Self::Pass(running.into())
    }

    pub fn read(&self, value: Value) -> Result<Span<'a>> {
        let Some(running) = self.noting(value.home) else { return Ok(<&[f32]>::default().into()) };
        let (bank, range) = running.locate(value.home);
        let whole = running.banks.borrow_mut()[bank].share(range)?;
        Ok(whole.reinterpret(value.dtype)?.slice(value.start..value.start + value.len)?)
    }

    pub fn write(&self, value: Value) -> Result<SpanMut<'a>> {
        let Some(running) = self.noting(value.home) else {
            return Ok(<&mut [f32]>::default().into());
        };
        let (bank, range) = running.locate(value.home);
        let whole = running.banks.borrow_mut()[bank].take(range)?;
        Ok(whole.reinterpret(value.dtype)?.slice(value.start..value.start + value.len)?)
    }

    pub fn read_optional(&self, value: Option<Value>) -> Result<Option<Span<'a>>> {
        value.map(|value| self.read(value)).transpose()
    }

    pub fn write_optional(&self, value: Option<Value>) -> Result<Option<SpanMut<'a>>> {
        value.map(|value| self.write(value)).transpose()
    }

    /// The gradients of the named tensors at these indices, and whether to add to them.
    pub fn gradients<const N: usize>(
        &self,
        tensors: [Option<usize>; N],
    ) -> Result<([Option<SpanMut<'a>>; N], bool)> {
        self.gradients_to_add_to(tensors, false)
    }

    /// The same, but a writer of only a part always adds, as the rest must be cleared.
    pub fn gradients_to_add_to<const N: usize>(
        &self,
        tensors: [Option<usize>; N],
        writes_a_part: bool,
    ) -> Result<([Option<SpanMut<'a>>; N], bool)> {
        let mut gradients = std::array::from_fn(|_| None);
        let Self::Pass(running) = self else {
            tensors.into_iter().flatten().for_each(|at| _ = self.noting(Home::Gradient(at)));
            return Ok((gradients, false));
        };
        let adds = writes_a_part
            || tensors.iter().flatten().any(|&at| running.slots[at].has_gradient.get());
        for (tensor, gradient) in tensors.into_iter().zip(&mut gradients) {
            let Some(tensor) = tensor else { continue };
            let slot = &running.slots[tensor];
            let mut span = self.write(Value::floats(Home::Gradient(tensor), slot.range.len()))?;
            if !slot.has_gradient.replace(true) && adds {
                running.device.run(Zero(span.reborrow()))?;
            }
            *gradient = Some(span);
        }
        Ok((gradients, adds))
    }

    /// Whether the norm with this running mean must be folded anew. From now on it counts as folded.
    pub fn must_fold(&self, mean: usize) -> bool {
        matches!(self, Self::Pass(running) if !running.slots[mean].is_folded.replace(true))
    }

    pub fn run(&self, operation: impl Operation) -> Result<()> {
        self.call(|device, _| Ok(device.run(operation)?))
    }

    /// Does `work` in a pass, and times it while a profile is being taken.
    pub fn call(&self, work: impl FnOnce(&Device, &PassData) -> Result<()>) -> Result<()> {
        let Self::Pass(running) = self else { return Ok(()) };
        let Running { device, data, label, profile, .. } = **running;
        let Some(profile) = &mut *profile.borrow_mut() else { return work(device, data) };
        device.synchronise()?;
        let started = Instant::now();
        work(device, data)?;
        device.synchronise()?;
        profile.add(label, started.elapsed());
        Ok(())
    }

    /// `None` in a dry run.
    fn noting(&self, home: Home) -> Option<&Running<'a>> {
        match self {
            Self::DryRun(used) => used.borrow_mut().push(home),
            Self::Pass(running) => return Some(running),
        }
        None
    }
}

impl Running<'_> {
    /// The index of a bank, and a range of its bytes.
    fn locate(&self, home: Home) -> (usize, Range<usize>) {
        let of = |tensor: usize| bytes(&self.slots[tensor].range);
        match home {
            Home::Working(block) => (Bank::Folded as usize + 1, self.blocks[block].clone()),
            Home::Tensor(tensor) => (self.slots[tensor].bank as usize, of(tensor)),
            Home::Gradient(tensor) => (Bank::Gradients as usize, of(tensor)),
            Home::Folded(mean) => (Bank::Folded as usize, 4 * of(mean).start..4 * of(mean).end),
            Home::Counters => (Bank::Counters as usize, bytes(&(0..self.counters))),
        }
    }
}
