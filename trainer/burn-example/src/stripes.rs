//! Generated pictures of rows, columns or a chequerboard, read through railkit's sampler.

use std::sync::Arc;

use burn::tensor::{Device, Int, Tensor, TensorData};
use railkit_sampler::{
    BatchSize, BoxError, Collect, Context, Order, Pipeline, Reader, Source, Transform,
};
use rand::RngExt;

use crate::settings::Settings;

const SIDE: usize = 6;

pub struct Picture {
    /// Channels, rows, columns.
    pixels: Vec<f32>,
    class: i32,
}

struct Stripes;

impl Source for Stripes {
    type Sample = Picture;

    fn len(&self) -> usize {
        384
    }

    fn load(&self, index: usize) -> Result<Picture, BoxError> {
        let (class, shift) = (index % 3, index / 3);
        let pixel = |at: usize| {
            let (row, column) = (at / SIDE % SIDE, at % SIDE);
            if ([row, column, row + column][class] + shift).is_multiple_of(2) { 1.0 } else { -1.0 }
        };
        Ok(Picture { pixels: (0..3 * SIDE * SIDE).map(pixel).collect(), class: class as i32 })
    }
}

struct Noise(f32);

impl Transform<Picture> for Noise {
    fn name(&self) -> &str {
        "Noise"
    }

    fn apply(&self, picture: &mut Picture, context: &mut Context<Picture>) -> Result<(), BoxError> {
        for pixel in &mut picture.pixels {
            *pixel += self.0 * context.rng().random_range(-1.0..1.0);
        }
        Ok(())
    }
}

/// Another seed gives another order and other noise.
pub fn reader(settings: &Settings, seed: u64) -> Result<Reader<Picture, Vec<Picture>>, BoxError> {
    let mut reading = railkit_sampler::Settings::new(BatchSize::Total(settings.batch_size));
    (reading.order, reading.seed, reading.workers) = (Order::Shuffled, seed, settings.workers);
    let pipeline = Pipeline::new(Collect).transform(Noise(settings.noise));
    Ok(Reader::new(Arc::new(Stripes), pipeline, &reading)?)
}

/// NCHW pictures and their classes.
pub fn stack(batch: Vec<Picture>, device: &Device) -> (Tensor<4>, Tensor<1, Int>) {
    let count = batch.len();
    let (pixels, classes): (Vec<_>, Vec<_>) =
        batch.into_iter().map(|picture| (picture.pixels, picture.class)).unzip();
    let pictures = TensorData::new(pixels.concat(), [count, 3, SIDE, SIDE]);
    let classes = TensorData::new(classes, [count]);
    (Tensor::from_data(pictures, device), Tensor::from_data(classes, device))
}
