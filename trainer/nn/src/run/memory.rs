//! What a pass takes, from its plan alone.

use std::sync::Arc;

use railkit_kernels::ops::Dims;
use railkit_kernels::{DType, Place};

use super::{Network, freeze};
use crate::Result;
use crate::graph::{Element, Graph, Purpose, Tensor};
use crate::plan::{Conditions, Plan};

impl Network {
    /// The bytes held for activations and their gradients.
    pub fn working_memory(&self) -> usize {
        if self.allocations == 0 { 0 } else { self.machine.arena.len() }
    }

    /// How often [`Self::working_memory`] has had to grow.
    pub fn allocations(&self) -> usize {
        self.allocations
    }

    /// Whether a training pass over `dims` has a norm that takes its statistics from the batch.
    pub fn uses_batch_statistics(&self, dims: Dims) -> Result<bool> {
        Ok(self.plan_without_running(dims, true, &[])?.fewest_norm_values.is_some())
    }

    /// The working memory of a pass over `dims`, without its loss's own, once the tensors at the
    /// indices `frozen` are [frozen](Self::freeze). Nothing is allocated.
    pub fn planned_memory(&self, dims: Dims, training: bool, frozen: &[usize]) -> Result<usize> {
        Ok(self.plan_without_running(dims, training, frozen)?.program.bytes())
    }

    fn plan_without_running(&self, dims: Dims, training: bool, frozen: &[usize]) -> Result<Plan> {
        let recorder =
            self.recorder(if training { Purpose::Training } else { Purpose::Evaluation });
        let graph = Graph::record(recorder, dims, |images| {
            let outputs = (self.definition)(images);
            if training && !outputs.is_empty() { vec![any_loss(&outputs)] } else { outputs }
        })?;
        let mut declarations = graph.declarations.clone();
        freeze(&mut Arc::make_mut(&mut declarations).list, frozen);
        let conditions = Conditions {
            training,
            precision: self.precision,
            scales_loss: false,
            synchronises_norms: false,
            staged_images: (self.device().place() != Place::Host).then_some(DType::U8),
        };
        Plan::new(graph, declarations, conditions, (self.device(), &self.machine.store))
    }
}

/// A loss that takes no memory but for the outputs' gradients. It is never run.
fn any_loss(outputs: &[Tensor]) -> Tensor {
    let [loss] = outputs[0].kernel("loss", &[], [(&[], Element::Float)], |_, _, _| Ok(()));
    let gradients = Vec::from_iter(outputs.iter().map(|output| {
        let [gradient] =
            output.kernel("loss", &[], [(output.shape(), output.element())], |_, _, _| Ok(()));
        gradient
    }));
    loss.with_gradients(&Vec::from_iter(outputs.iter().zip(&gradients)))
}
