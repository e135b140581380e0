//! Generated pictures, read through railkit's sampler.

use std::sync::Arc;

use candle_core::{Device, Tensor};
use railkit_sampler::{BatchSize, Collect, Order, Pipeline, Reader, Settings, Source};
use railkit_trainer::{Batches, BoxError, TrainData};

const SIDE: usize = 6;
const BATCH_SIZE: usize = 16;
const TRAINING_PICTURES: usize = 512;

/// NCHW pictures and their classes.
pub type Batch = (Tensor, Tensor);
type Sample = (Vec<f32>, u32);

struct Pictures;

impl Source for Pictures {
    type Sample = Sample;

    fn len(&self) -> usize {
        TRAINING_PICTURES
    }

    fn load(&self, index: usize) -> Result<Sample, BoxError> {
        let class = index % 3;
        let noise = |at: usize| ((index * 3 * SIDE * SIDE + at) as f64).powi(2).sin() as f32;
        let pixel = |at: usize| noise(at) + f32::from(at / (SIDE * SIDE) == class);
        Ok(((0..3 * SIDE * SIDE).map(pixel).collect(), class as u32))
    }
}

fn stack(samples: Vec<Sample>) -> Result<Batch, BoxError> {
    let (pixels, classes): (Vec<_>, Vec<_>) = samples.into_iter().unzip();
    let pictures = Tensor::from_vec(pixels.concat(), (classes.len(), 3, SIDE, SIDE), &Device::Cpu)?;
    Ok((pictures, Tensor::new(classes, &Device::Cpu)?))
}

pub fn validation_batch() -> Result<Batch, BoxError> {
    let unseen = (TRAINING_PICTURES..).take(120).map(|index| Pictures.load(index));
    stack(unseen.collect::<Result<_, _>>()?)
}

pub struct Colours(Reader<Sample, Vec<Sample>>);

impl Colours {
    pub fn new() -> Result<Self, BoxError> {
        let mut settings = Settings::new(BatchSize::Total(BATCH_SIZE));
        settings.order = Order::Shuffled;
        Ok(Self(Reader::new(Arc::new(Pictures), Pipeline::new(Collect), &settings)?))
    }
}

impl TrainData for Colours {
    type Batch = Batch;

    fn batches_per_epoch(&self) -> u64 {
        (TRAINING_PICTURES / BATCH_SIZE) as u64
    }

    fn total_batch_size(&self) -> usize {
        BATCH_SIZE
    }

    fn batches_from(&mut self, first: u64) -> Result<Batches<'_, Batch>, BoxError> {
        Ok(Box::new(self.0.steps(first..u64::MAX).map(|batch| stack(batch?.data))))
    }
}
