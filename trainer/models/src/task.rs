//! A network with its criterion and its postprocessor.

use std::sync::Arc;

use railkit_collective::{BoxError, Collective, SingleProcess};
use railkit_kernels::ops::Dims;
use railkit_kernels::{Buffer, DType, Device, Span, SpanMut};
use railkit_nn::{Input, Mode, Network, Precision, Profile};
use railkit_vision::{Batch, Pixels, Predictions};

use crate::{Architecture, Criterion, Error, Loss, Postprocessor, Result, Staging};

/// The input on which an architecture is traced to find its tensors.
pub(crate) const EXAMPLE: Dims = Dims::new(1, 256, 256, 3);

/// Where and how a [`VisionTask`] computes.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Runtime {
    /// The device.
    pub device: Device,
    /// The type of activations.
    pub precision: Precision,
    /// Decides the first weights.
    pub seed: u64,
    /// Whether norms use the statistics of all ranks' images.
    pub sync_bn: bool,
}

impl Runtime {
    /// `f32` on `device`, with seed 0 and each rank's own statistics.
    pub fn new(device: Device) -> Self {
        Self { device, precision: Precision::F32, seed: 0, sync_bn: false }
    }

    /// The same with activations of another type.
    pub fn with_precision(self, precision: Precision) -> Self {
        Self { precision, ..self }
    }
}

/// A detector or a classifier that can be trained and can predict.
pub struct VisionTask {
    architecture: Arc<dyn Architecture>,
    pub(crate) criterion: Option<Box<dyn Criterion>>,
    pub(crate) postprocessor: Box<dyn Postprocessor>,
    pub(crate) network: Network,
    sync_bn: bool,
    staging: Staging,
    pub(crate) terms: Buffer,
}

/// What a training step says about its backward pass.
pub(crate) struct Backward<'a> {
    pub collective: &'a dyn Collective,
    pub loss_scale: Option<Span<'a>>,
    pub accumulates: bool,
    pub gradient_ready: &'a dyn Fn(usize, Span<'_>) -> Result<(), BoxError>,
}

impl VisionTask {
    /// Builds the network with random weights. [`Self::load_state_dict`] loads others.
    pub fn new(
        architecture: Box<dyn Architecture>,
        criterion: Box<dyn Criterion>,
        postprocessor: Box<dyn Postprocessor>,
        runtime: &Runtime,
    ) -> Result<Self> {
        criterion.check()?;
        let terms = runtime.device.zeros(DType::F32, criterion.terms().len())?;
        let task = Self::for_inference(architecture, postprocessor, runtime)?;
        Ok(Self { criterion: Some(criterion), terms, ..task })
    }

    /// As [`Self::new`], without a criterion: it predicts and exports, but cannot be trained.
    pub fn for_inference(
        architecture: Box<dyn Architecture>,
        postprocessor: Box<dyn Postprocessor>,
        &Runtime { ref device, precision, seed, sync_bn }: &Runtime,
    ) -> Result<Self> {
        postprocessor.check()?;
        let architecture: Arc<dyn Architecture> = architecture.into();
        let definition = architecture.clone();
        let mut network =
            Network::new(device, EXAMPLE, seed, move |images| definition.outputs(images))?;
        network.set_precision(precision);
        let (staging, terms) = (Staging::new(device)?, device.zeros(DType::F32, 1)?);
        Ok(Self { architecture, criterion: None, postprocessor, network, sync_bn, staging, terms })
    }

    /// The network's definition.
    pub fn architecture(&self) -> &dyn Architecture {
        &*self.architecture
    }

    /// The network's [tensors with a row for each class](Architecture::class_tensors).
    pub fn class_tensors(&self) -> Result<Vec<String>> {
        Ok(self.architecture.class_tensors(&self.network.graph(EXAMPLE)?))
    }

    /// The network, with its tensors.
    pub fn network(&self) -> &Network {
        &self.network
    }

    /// The network, to run it without the criterion or the postprocessor.
    pub fn network_mut(&mut self) -> &mut Network {
        &mut self.network
    }

    /// Predicts with the norms' running statistics. Boxes are in the batch's pixels.
    pub fn predict(&mut self, batch: &Batch) -> Result<Predictions> {
        let pass = self.network.forward(dims(batch), input(batch), Mode::Evaluation)?;
        let (runner, outputs) = pass.outputs();
        self.postprocessor.decode(runner, &outputs, batch.size, &mut self.staging)
    }

    /// One forward and backward pass outside a trainer, which leaves the gradients with the network.
    /// Returns the values of [`Criterion::terms`], on the device.
    pub fn gradients(&mut self, batch: &Batch) -> Result<Span<'_>> {
        let backward = Backward {
            collective: &SingleProcess::default(),
            loss_scale: None,
            accumulates: false,
            gradient_ready: &|_, _| Ok(()),
        };
        self.differentiate(batch, backward)?;
        Ok(self.terms.span())
    }

    /// Starts to time each operation.
    pub fn start_profile(&mut self) {
        self.network.start_profile();
    }

    /// Stops timing, and returns what was measured since [`Self::start_profile`].
    pub fn take_profile(&mut self) -> Profile {
        self.network.take_profile()
    }

    pub(crate) fn differentiate(&mut self, batch: &Batch, backward: Backward) -> Result<()> {
        let Backward { collective, loss_scale: scale, accumulates, gradient_ready } = backward;
        let Some(criterion) = &self.criterion else {
            return Err(Error::Mismatch("the model was built without a criterion".into()));
        };
        let reduce = |sums: SpanMut| collective.all_reduce(sums);
        let synchronised = self.sync_bn && collective.ranks().world_size > 1;
        let mode = if synchronised { Mode::Synchronised(&reduce) } else { Mode::Training };

        let mut pass = self.network.forward(dims(batch), input(batch), mode)?;
        let (runner, outputs) = pass.seed()?;
        let (staging, terms) = (&mut self.staging, self.terms.span_mut());
        criterion.compute(Loss { runner, outputs, batch, staging, scale, collective, terms })?;
        Ok(pass.backward(accumulates, &mut |index, gradient| gradient_ready(index, gradient))?)
    }
}

fn dims(batch: &Batch) -> Dims {
    Dims::new(batch.len(), batch.size.height as usize, batch.size.width as usize, 3)
}

fn input(batch: &Batch) -> Input<'_> {
    match &batch.pixels {
        Pixels::U8(bytes, by) => {
            Input::Pixels { bytes: bytes[..].into(), scale: by.scale, shift: by.shift }
        }
        Pixels::F32(values) => Input::Values(values[..].into()),
    }
}

impl std::fmt::Debug for VisionTask {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "VisionTask({:?})", self.network)
    }
}
