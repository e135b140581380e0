//! A network with its criterion and its postprocessor.

use std::sync::Arc;

use railkit_kernels::ops::Dims;
use railkit_kernels::{Buffer, DType, Device};
use railkit_nn::{Feed, Input, Mode, Network, Precision, Profile};
use railkit_vision::{BBox, Batch, Detection, Normalization, Pixels, Predictions, Size, Target};

use crate::{Architecture, Criterion, Decoded, Error, IMAGE_SIZES, Postprocessor, Result};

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
    /// Decides the first weights, and dropout.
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
    pub(crate) sync_bn: bool,
    pub(crate) seed: u64,
    /// The last loss's terms.
    pub(crate) terms: Buffer,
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
        let task = Self::for_inference(architecture, postprocessor, runtime)?;
        Ok(Self { criterion: Some(criterion), ..task })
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
        let terms = device.zeros(DType::F32, 1)?;
        Ok(Self { architecture, criterion: None, postprocessor, network, sync_bn, seed, terms })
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

    /// Whether the postprocessor gives boxes, rather than classes. Nothing is computed.
    pub fn is_detector(&self) -> Result<bool> {
        let size = Size::new(EXAMPLE.w as u32, EXAMPLE.h as u32);
        let pixels = Pixels::U8(vec![0; size.area() * 3], Normalization::IDENTITY);
        let batch = Batch::new(size, pixels, vec![Target::default()]);
        let trace = self.network.trace(feed(&batch), Mode::Evaluation)?;
        Ok(matches!(self.postprocessor.decode(trace.outputs(), size)?, Decoded::Detections { .. }))
    }

    /// Predicts with the norms' running statistics. Boxes are in the batch's pixels.
    pub fn predict(&mut self, batch: &Batch) -> Result<Predictions> {
        let trace = self.network.trace(feed(batch), Mode::Evaluation)?;
        let results = match self.postprocessor.decode(trace.outputs(), batch.size)? {
            Decoded::Classes(scores) => vec![scores],
            Decoded::Detections { boxes, scores, labels } => vec![scores, boxes, labels],
        };
        let (images, rows) = (batch.len(), results[0].shape().last().copied().unwrap_or(0));
        let expected = [&[images, rows][..], &[images, rows, 4], &[images, rows]];
        if let Some((result, shape)) =
            results.iter().zip(expected).find(|(it, shape)| it.shape() != *shape)
        {
            let given = result.shape();
            return Err(Error::Mismatch(format!(
                "the postprocessor gives {given:?} in place of {shape:?}"
            )));
        }
        let values = self.network.run(trace, &results)?.read()?;
        let of_image = (0..images).map(|image| image * rows..(image + 1) * rows);
        let [scores, boxes, labels] = &values[..] else {
            return Ok(Predictions::Classes(
                of_image.map(|rows| values[0][rows].to_vec()).collect(),
            ));
        };
        let detection = |row: usize| {
            let [x0, y0, x1, y1] = boxes.as_chunks().0[row];
            let bbox = BBox::new(x0, y0, x1, y1);
            (scores[row] > 0.0).then(|| Detection::new(bbox, labels[row] as usize, scores[row]))
        };
        Ok(Predictions::Detections(
            of_image.map(|rows| rows.filter_map(detection).collect()).collect(),
        ))
    }

    /// Starts to time each operation.
    pub fn start_profile(&mut self) {
        self.network.start_profile();
    }

    /// Stops timing, and returns what was measured since [`Self::start_profile`].
    pub fn take_profile(&mut self) -> Profile {
        self.network.take_profile()
    }
}

pub(crate) fn feed(batch: &Batch) -> Feed<'_> {
    let dims = Dims::new(batch.len(), batch.size.height as usize, batch.size.width as usize, 3);
    let images = match &batch.pixels {
        Pixels::U8(bytes, by) => {
            Input::Pixels { bytes: bytes[..].into(), scale: by.scale, shift: by.shift }
        }
        Pixels::F32(values) => Input::Values(values[..].into()),
    };
    let feed = Feed::new(dims, images);
    if batch.unpadded_sizes.iter().all(|&size| size == batch.size) {
        return feed;
    }
    let sides =
        batch.unpadded_sizes.iter().flat_map(|size| [size.height as f32, size.width as f32]);
    feed.with_input(IMAGE_SIZES, &[batch.len(), 2], sides.collect())
}

impl std::fmt::Debug for VisionTask {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "VisionTask({:?})", self.network)
    }
}
