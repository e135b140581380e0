//! A definition together with its tensors and working memory.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use railkit_kernels::ops::Dims;
use railkit_kernels::{Buffer, DType, Device};

use crate::graph::{Declaration, Role};
use crate::plan::Plan;
use crate::pool::Pool;
use crate::store::Store;
use crate::{Error, Graph, ParameterMut, Profile, Result, Runner, Tensor};

/// The type of activations and their gradients. Parameters and their gradients are always `f32`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Precision {
    /// 32 bits.
    #[default]
    F32,
    /// 16 bits, with the range of `f32`.
    Bf16,
}

type Definition = dyn Fn(&Tensor) -> Vec<Tensor> + Send;

/// A network on a device.
pub struct Network {
    definition: Box<Definition>,
    /// The latest plans for evaluation and for training.
    pub(crate) plans: [Option<Arc<Plan>>; 2],
    /// The elements of the largest input so far, likewise.
    pub(crate) largest: [usize; 2],
    pub(crate) dtype: DType,
    pub(crate) runner: Runner,
    pub(crate) store: Store,
    /// Feature maps and their gradients.
    pub(crate) maps: Pool,
    /// Values per channel, which must not occupy the large buffers.
    pub(crate) rows: Pool,
    /// The affine of each folded norm, by its weight's index, and which of them are up to date.
    pub(crate) folded: HashMap<usize, Buffer>,
    pub(crate) fresh: HashSet<usize>,
    /// What a training pass adds to the counters.
    pub(crate) increments: Buffer,
}

impl Network {
    /// Traces `definition` on an input of `example` size to find its tensors, and initialises them.
    /// Later inputs may have any size that leads to the same tensors.
    pub fn new(
        device: &Device,
        example: Dims,
        seed: u64,
        definition: impl Fn(&Tensor) -> Vec<Tensor> + Send + 'static,
    ) -> Result<Self> {
        let graph = Graph::trace(example, &definition)?;
        let store = Store::new(device, graph.tensors.clone(), seed)?;
        let mut increments = vec![0.0_f32; store.counters.len()];
        for step in Plan::new(&graph, &store.tensors, true, device).steps {
            if let Some(norm) = step.norm.filter(|_| step.batch_statistics) {
                increments[store.layout.range(norm.batches).start] += 1.0;
            }
        }
        Ok(Self {
            definition: Box::new(definition),
            plans: [None, None],
            largest: [0; 2],
            dtype: DType::F32,
            runner: Runner::new(device),
            store,
            maps: Pool::new(device),
            rows: Pool::new(device),
            folded: HashMap::new(),
            fresh: HashSet::new(),
            increments: device.upload(&increments)?,
        })
    }

    /// Sets the precision of later passes.
    pub fn set_precision(&mut self, precision: Precision) {
        self.dtype = if precision == Precision::Bf16 { DType::Bf16 } else { DType::F32 };
    }

    /// The device.
    pub fn device(&self) -> &Device {
        self.runner.device()
    }

    /// The named tensors, in order of first use.
    pub fn tensors(&self) -> &[Declaration] {
        &self.store.tensors
    }

    /// Lends all tensors, in the order of [`Self::tensors`], for an optimiser or a loader to change.
    pub fn lend(&mut self) -> Result<Vec<ParameterMut<'_>>> {
        self.fresh.clear();
        self.store.lend()
    }

    /// Copies each tensor to the host, in the row-major order of its shape.
    pub fn read(&self) -> impl Iterator<Item = Result<(&Declaration, Vec<f32>)>> {
        self.tensors().iter().enumerate().map(|(index, tensor)| {
            let values = self.device().download(self.store.values(index)?)?;
            Ok((tensor, tensor.to_row_major(values)))
        })
    }

    /// Stops computing gradients for the tensors at these indices. As with PyTorch's
    /// `requires_grad`, norms go on using and tracking the batch's statistics.
    pub fn freeze(&mut self, indices: &[usize]) {
        for (index, tensor) in self.store.tensors.iter_mut().enumerate() {
            if tensor.role == Role::Trained && indices.contains(&index) {
                tensor.role = Role::Frozen;
            }
        }
        self.plans = [None, None];
    }

    /// The network's operations for an input of `dims`.
    pub fn graph(&self, dims: Dims) -> Result<Graph> {
        let graph = Graph::trace(dims, &self.definition)?;
        let [traced, own] = [&graph.tensors, &self.store.tensors]
            .map(|tensors| tensors.iter().map(|tensor| (&tensor.name, &tensor.shape)));
        if traced.eq(own) { Ok(graph) } else { Err(Error::Unstable(dims)) }
    }

    /// Starts to time each operation. On a GPU that makes the host wait for each.
    pub fn start_profile(&mut self) {
        *self.runner.profile.get_mut() = Some(Profile::default());
    }

    /// Stops timing, and returns what was measured since [`Self::start_profile`].
    pub fn take_profile(&mut self) -> Profile {
        self.runner.profile.take().unwrap_or_default()
    }

    /// The bytes held for activations and their gradients.
    pub fn working_memory(&self) -> usize {
        self.maps.bytes() + self.rows.bytes()
    }

    /// How many buffers have been allocated for [`Self::working_memory`] so far.
    pub fn allocations(&self) -> usize {
        self.maps.allocations + self.rows.allocations
    }
}

impl std::fmt::Debug for Network {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Network({} tensors on {})", self.tensors().len(), self.device())
    }
}
