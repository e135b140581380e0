//! A task's tensors under the names, in the shapes and in the row-major order of PyTorch's.

use std::collections::BTreeMap;

use railkit_checkpoint::{DType, Tensor, Weights};
use railkit_nn::Element;
use railkit_nn::graph::{Declaration, Role};

use crate::{Error, Result, VisionTask};

impl VisionTask {
    /// The shape of each tensor that a weights file must give, by name.
    pub fn tensor_shapes(&self) -> BTreeMap<String, Vec<usize>> {
        let tensors = self.network.tensors().iter().filter(|it| it.role != Role::Constant);
        tensors.map(|tensor| (tensor.name.clone(), tensor.shape.clone())).collect()
    }

    /// Whether `name` is saved, but follows from the model's settings and so is never loaded.
    pub fn is_constant(&self, name: &str) -> bool {
        self.network.tensors().iter().any(|it| it.role == Role::Constant && it.name == name)
    }

    /// Copies the tensors to the host, in PyTorch's types.
    pub fn state_dict(&self) -> Result<Weights> {
        let mut weights = Weights::default();
        for tensor in self.network.read() {
            let (tensor, values) = tensor?;
            let stored = Tensor::from_f32(&tensor.shape, &values)?.narrowed(stored_type(tensor))?;
            weights.tensors.insert(tensor.name.clone(), stored);
        }
        Ok(weights)
    }

    /// Overwrites the tensors that `weights` names, and keeps the others. A name or a shape that the
    /// model does not have is an error, and then nothing is changed.
    pub fn load_state_dict(&mut self, weights: &Weights) -> Result<()> {
        let shapes = self.tensor_shapes();
        for (name, tensor) in &weights.tensors {
            let given = tensor.shape();
            let fault = match shapes.get(name) {
                // Frameworks disagree on whether a scalar has the shape [] or [1].
                Some(own) if own == given || (own.is_empty() && given == [1]) => continue,
                Some(own) => format!("`{name}` is {given:?}, but the model has {own:?}"),
                None if self.is_constant(name) => continue,
                None => format!("`{name}` is not in the model"),
            };
            return Err(Error::Mismatch(fault));
        }
        let device = self.network.device().clone();
        for own in self.network.lend()? {
            if let Some(tensor) = weights.tensors.get(&own.declaration.name)
                && own.declaration.role != Role::Constant
            {
                device.copy(&own.declaration.to_memory_order(tensor.to_f32()?)[..], own.values)?;
            }
        }
        Ok(())
    }
}

pub(crate) fn stored_type(tensor: &Declaration) -> DType {
    match tensor.stored_as {
        Element::Bool => DType::Bool,
        Element::Index => DType::I64,
        _ => DType::F32,
    }
}
