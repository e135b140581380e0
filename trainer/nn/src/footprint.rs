//! The memory that a pass will take, from its plan alone.
//!
//! This takes and returns buffers in the order of the two passes, and so of the pool; a test holds
//! them equal. The values per channel are too small to count.

use railkit_kernels::Place;
use railkit_kernels::ops::Dims;

use crate::graph::Role;
use crate::plan::{Kind, Plan, Step};
use crate::{Network, Result};

impl Network {
    /// Whether a training pass over `dims` has a norm that takes its statistics from the batch.
    pub fn uses_batch_statistics(&self, dims: Dims) -> Result<bool> {
        let plan = Plan::new(&self.graph(dims)?, self.tensors(), true, self.device());
        Ok(plan.steps.iter().any(|step| step.batch_statistics))
    }

    /// The bytes of activations and their gradients that a first pass over `dims` will allocate,
    /// once the tensors at the indices `frozen` are [frozen](Self::freeze). Nothing is allocated.
    pub fn planned_memory(&self, dims: Dims, training: bool, frozen: &[usize]) -> Result<usize> {
        let mut tensors = self.tensors().to_vec();
        for &index in frozen {
            if let Some(tensor) = tensors.get_mut(index).filter(|t| t.role == Role::Trained) {
                tensor.role = Role::Frozen;
            }
        }
        let plan = Plan::new(&self.graph(dims)?, &tensors, training, self.device());
        let mut rehearsal = Rehearsal::new(&plan, self.dtype.size());
        rehearsal.forward(self.device().place() != Place::Host);
        if training {
            rehearsal.backward();
        }
        Ok(rehearsal.allocated)
    }
}

/// A pass in which each buffer is only its capacity in bytes.
struct Rehearsal<'a> {
    plan: &'a Plan,
    element_bytes: usize,
    free: Vec<usize>,
    allocated: usize,
    /// For each step, its results, a max pool's winners, and its gradient so far.
    results: Vec<Vec<usize>>,
    winners: Vec<Option<usize>>,
    gradients: Vec<Option<usize>>,
}

impl<'a> Rehearsal<'a> {
    fn new(plan: &'a Plan, element_bytes: usize) -> Self {
        let steps = plan.steps.len();
        Self {
            plan,
            element_bytes,
            free: Vec::new(),
            allocated: 0,
            results: vec![Vec::new(); steps],
            winners: vec![None; steps],
            gradients: vec![None; steps],
        }
    }

    fn take(&mut self, bytes: usize) -> usize {
        let fitting = (0..self.free.len()).filter(|&index| self.free[index] >= bytes);
        match fitting.min_by_key(|&index| self.free[index]) {
            Some(index) => self.free.swap_remove(index),
            None => {
                self.allocated = self.allocated.saturating_add(bytes);
                bytes
            }
        }
    }

    fn take_map(&mut self, index: usize) -> usize {
        self.take(self.plan.steps[index].dims.elements().saturating_mul(self.element_bytes))
    }

    /// `stages_pixels` says that the images' bytes are first copied to the device.
    fn forward(&mut self, stages_pixels: bool) {
        let steps = &self.plan.steps;
        self.results[0] = vec![self.take_map(0)];
        let staged = stages_pixels.then(|| self.take(steps[0].dims.elements()));
        self.free.extend(staged);
        let mut readers: Vec<_> = steps.iter().map(|step| step.readers).collect();
        for (index, step) in steps.iter().enumerate() {
            for _ in 0..result_count(step) {
                let result = self.take_map(index);
                self.results[index].push(result);
            }
            if matches!(step.kind, Kind::MaxPool(_)) && step.needs_gradient {
                self.winners[index] = Some(self.take(step.dims.elements()));
            }
            for source in step.sources() {
                readers[source] -= 1;
                if readers[source] == 0 && !steps[source].kept {
                    self.free.append(&mut self.results[source]);
                }
            }
        }
    }

    fn backward(&mut self) {
        let Plan { steps, outputs, .. } = self.plan;
        let seeds = Vec::from_iter(outputs.iter().map(|&output| self.take_map(output)));
        outputs.iter().zip(seeds).for_each(|(&output, seed)| self.hand_over(output, seed));
        for (index, step) in steps.iter().enumerate().rev() {
            if let Some(gradient) = self.gradients[index].take() {
                // Other steps add to their input's gradient in place.
                let adds_apart = matches!(step.kind, Kind::Identity);
                let is_first = self.gradients[step.input].is_none();
                if steps[step.input].needs_gradient && (is_first || adds_apart) {
                    let contribution = self.take_map(step.input);
                    self.hand_over(step.input, contribution);
                }
                match step.residual {
                    Some(residual) => self.hand_over(residual, gradient),
                    None => self.free.push(gradient),
                }
            }
            self.free.append(&mut self.results[index]);
            self.free.extend(self.winners[index].take());
        }
    }

    fn hand_over(&mut self, index: usize, gradient: usize) {
        match self.gradients[index] {
            None if self.plan.steps[index].needs_gradient => self.gradients[index] = Some(gradient),
            _ => self.free.push(gradient),
        }
    }
}

/// How many maps a step writes: a convolution may keep its result both before and after the norm.
fn result_count(step: &Step) -> usize {
    match step.kind {
        Kind::Idle => 0,
        Kind::Conv(_) if !step.is_folded() => 1 + usize::from(step.written),
        _ => 1,
    }
}
