//! The adapter through which `railkit-trainer` trains a [`VisionTask`].

use railkit_kernels::Device;
use railkit_nn::graph;
use railkit_trainer::{BoxError, Model, Parameter, Role, Step, Task};
use railkit_vision::Batch;

use crate::VisionTask;
use crate::gradients::Backward;
use crate::state_dict::stored_type;

impl Model for VisionTask {
    fn device(&self) -> Device {
        self.network.device().clone()
    }

    fn lend(&mut self, borrower: &mut dyn FnMut(&mut [Parameter<'_>])) -> Result<(), BoxError> {
        let parameters = self.network.lend()?.into_iter().map(|parameter| {
            let tensor = parameter.declaration;
            let role = match tensor.role {
                graph::Role::Trained => Role::Trained,
                graph::Role::Frozen => Role::Frozen,
                graph::Role::Statistic | graph::Role::Counter => Role::Statistic,
                graph::Role::Constant => Role::Constant,
            };
            Parameter::new(&tensor.name, &tensor.shape, parameter.values)
                .with_gradient(parameter.gradient)
                .with_role(role)
                .stored_as(stored_type(tensor))
                .with_memory_order(tensor.memory_order())
        });
        borrower(&mut parameters.collect::<Vec<_>>());
        Ok(())
    }

    fn freeze(&mut self, indices: &[usize]) {
        self.network.freeze(indices);
    }
}

impl Task for VisionTask {
    type Batch = Batch;

    fn train_step(&mut self, batch: Batch, step: &Step<'_>) -> Result<(), BoxError> {
        let backward = Backward {
            collective: step.collective(),
            loss_scale: step.loss_scale(),
            accumulates: step.accumulates(),
            batch_index: step.batch(),
            gradient_ready: &|index, gradient| Ok(step.gradient_ready(index, gradient)?),
        };
        for (index, name) in self.differentiate(&batch, backward)?.iter().enumerate() {
            step.record(name, self.terms.span().slice(index..index + 1)?)?;
        }
        Ok(())
    }
}
