//! A definition together with its tensors, its plans and its working memory.

#[cfg(feature = "onnx")]
mod export;
mod memory;
mod pass;

use std::sync::Arc;

use railkit_kernels::ops::Dims;
use railkit_kernels::{DType, Device};

pub use self::pass::{Output, Pass};
use crate::Result;
use crate::graph::{Declaration, Feed, Graph, Mode, Purpose, Recorder, Role, Tensor, Trace};
use crate::plan::Plan;
use crate::program::{Machine, ParameterMut, Precision, Profile, Store};

type Definition = dyn Fn(&Tensor) -> Vec<Tensor> + Send;

/// A network on a device.
pub struct Network {
    definition: Box<Definition>,
    machine: Machine,
    precision: Precision,
    /// The most recently used come first.
    plans: Vec<Arc<Plan>>,
    allocations: usize,
}

impl Network {
    /// Traces `definition` on an input of `example` size, for training and for evaluation, to find its
    /// tensors, and initialises them. Later inputs may have any size that leads to no other tensors.
    pub fn new(
        device: &Device,
        example: Dims,
        seed: u64,
        definition: impl Fn(&Tensor) -> Vec<Tensor> + Send + 'static,
    ) -> Result<Self> {
        let mut declarations = Arc::default();
        for purpose in [Purpose::Training, Purpose::Evaluation] {
            let recorder = Recorder { declarations, ..Recorder::new(purpose) };
            declarations = Graph::record(recorder, example, &definition)?.declarations;
        }
        let (store, arena) = (Store::new(device, declarations, seed)?, device.zeros(DType::U8, 1)?);
        Ok(Self {
            definition: Box::new(definition),
            machine: Machine { device: device.clone(), store, arena, profile: None.into() },
            precision: Precision::F32,
            plans: Vec::new(),
            allocations: 0,
        })
    }

    /// Sets the precision of later passes.
    pub fn set_precision(&mut self, precision: Precision) {
        self.precision = precision;
    }

    /// The device.
    pub fn device(&self) -> &Device {
        &self.machine.device
    }

    /// The named tensors, in order of first use.
    pub fn tensors(&self) -> &[Declaration] {
        &self.machine.store.declarations.list
    }

    /// Lends all tensors, in the order of [`Self::tensors`], for an optimiser or a loader to change.
    pub fn lend(&mut self) -> Result<Vec<ParameterMut<'_>>> {
        self.machine.store.lend()
    }

    /// Copies each tensor to the host, in the row-major order of its shape.
    pub fn read(&self) -> impl Iterator<Item = Result<(&Declaration, Vec<f32>)>> {
        let tensors = self.tensors().iter().enumerate();
        tensors.map(|(index, tensor)| Ok((tensor, self.read_tensor(index)?)))
    }

    fn read_tensor(&self, index: usize) -> Result<Vec<f32>> {
        let values = self.device().download(self.machine.store.values(index)?)?;
        Ok(self.tensors()[index].to_row_major(values))
    }

    /// Stops computing gradients for the tensors at these indices. As with PyTorch's
    /// `requires_grad`, norms go on using and tracking the batch's statistics.
    pub fn freeze(&mut self, indices: &[usize]) {
        freeze(&mut Arc::make_mut(&mut self.machine.store.declarations).list, indices);
        self.plans.clear();
    }

    /// What the network does to an input of `dims` in evaluation mode.
    pub fn graph(&self, dims: Dims) -> Result<Graph> {
        Graph::record(self.recorder(Purpose::Evaluation), dims, &self.definition)
    }

    /// Applies the definition to a batch, without computing anything yet.
    pub fn trace<'a>(&self, mut feed: Feed<'a>, mode: Mode) -> Result<Trace<'a>> {
        let purpose = if mode == Mode::Training { Purpose::Training } else { Purpose::Evaluation };
        let mut recorder = self.recorder(purpose);
        recorder.other_ranks = feed.ranks.map_or(0, |(count, _)| count - 1);
        recorder.scales_loss = feed.loss_scale.is_some();
        let images = Tensor::images(recorder, feed.dims);
        for (name, shape, values) in feed.inputs.drain(..) {
            let node = images.constant(&shape, values).node;
            images.recorder().inputs.push((name, node));
        }
        let outputs = (self.definition)(&images);
        images.require(!outputs.is_empty(), &"outputs", || "there is none".into());
        images.take_error()?;
        Ok(Trace { feed, images, outputs })
    }

    fn recorder(&self, purpose: Purpose) -> Recorder {
        Recorder::closed(purpose, self.machine.store.declarations.clone())
    }

    /// Starts to time each operation. On a GPU that makes the host wait for each.
    pub fn start_profile(&mut self) {
        *self.machine.profile.get_mut() = Some(Profile::default());
    }

    /// Stops timing, and returns what was measured since [`Self::start_profile`].
    pub fn take_profile(&mut self) -> Profile {
        self.machine.profile.take().unwrap_or_default()
    }
}

fn freeze(tensors: &mut [Declaration], indices: &[usize]) {
    for &index in indices {
        if let Some(tensor) = tensors.get_mut(index).filter(|tensor| tensor.role == Role::Trained) {
            tensor.role = Role::Frozen;
        }
    }
}

impl std::fmt::Debug for Network {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Network({} tensors on {})", self.tensors().len(), self.device())
    }
}
