//! A task's tensors under the names, in the shapes and in the row-major order of PyTorch's.

use std::collections::BTreeMap;

use railkit_checkpoint::{Tensor, Weights};

use crate::{Error, Result, VisionTask};

impl VisionTask {
    /// The shape of each tensor, by name.
    pub fn tensor_shapes(&self) -> BTreeMap<String, Vec<usize>> {
        let tensors = self.network.tensors().iter();
        tensors.map(|tensor| (tensor.name.clone(), tensor.shape.clone())).collect()
    }

    /// Copies the tensors to the host, as `f32`.
    pub fn state_dict(&self) -> Result<Weights> {
        let mut weights = Weights::default();
        for tensor in self.network.read() {
            let (tensor, values) = tensor?;
            weights.tensors.insert(tensor.name.clone(), Tensor::from_f32(&tensor.shape, &values)?);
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
                None => format!("`{name}` is not in the model"),
            };
            return Err(Error::Mismatch(fault));
        }
        let device = self.network.device().clone();
        for own in self.network.lend()? {
            if let Some(tensor) = weights.tensors.get(&own.declaration.name) {
                device.copy(&channels_last(tensor)?[..], own.values)?;
            }
        }
        Ok(())
    }
}

/// The values in the order in which the network keeps them.
fn channels_last(tensor: &Tensor) -> Result<Vec<f32>> {
    let values = tensor.to_f32()?;
    let &[_, channels, height, width] = tensor.shape() else { return Ok(values) };
    let (area, mut memory) = (height * width, Vec::with_capacity(values.len()));
    for filter in values.chunks_exact((channels * area).max(1)) {
        (0..area).for_each(|cell| memory.extend(filter[cell..].iter().step_by(area)));
    }
    Ok(memory)
}
