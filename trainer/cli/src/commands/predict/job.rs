//! The loop over the images, in which no single image can cost the results of the others.

use anyhow::{Context, Result};
use indicatif::ProgressBar;
use railkit_trainer::Signals;
use rayon::prelude::*;

use super::answer::Answer;
use super::input::Input;
use super::output::Output;
use super::rows::Rows;
use crate::console::{printable, shown};
use crate::predictor::{Image, Prediction, Predictor};

/// Images that are decoded, and later drawn, side by side. It bounds the memory for large photos.
const IMAGES_AT_ONCE: usize = 8;
/// After this many failures in a row the fault is the model's or the device's, not an image's.
const FAILURES_IN_A_ROW: usize = 8;

pub(super) enum Ending {
    Finished,
    Interrupted,
    ModelFailed(anyhow::Error),
}

pub(super) struct Job<'a> {
    predictor: Predictor,
    /// The user's, or else the weights' own once they have turned out to be a detector's.
    threshold: Option<f32>,
    output: &'a Output<'a>,
    bar: ProgressBar,
    failures_in_a_row: usize,
    pub rows: Rows,
    /// The number of images that have their results.
    pub done: usize,
    /// The number of those whose pictures are missing.
    pub unsaved: usize,
}

impl<'a> Job<'a> {
    pub fn new(
        predictor: Predictor,
        threshold: Option<f32>,
        output: &'a Output,
        rows: Rows,
    ) -> Self {
        let bar = ProgressBar::new(0);
        Self { predictor, threshold, output, bar, failures_in_a_row: 0, rows, done: 0, unsaved: 0 }
    }

    pub fn threshold(&self) -> Option<f32> {
        self.threshold
    }

    /// However it ends, the rows of the images that are done have been saved.
    pub fn run(&mut self, inputs: &[Input]) -> Result<Ending> {
        let signals = Signals::install()?;
        self.bar.set_length(inputs.len() as u64);
        let mut ending = None;
        for chunk in inputs.chunks(IMAGES_AT_ONCE) {
            ending = self.run_chunk(chunk, &signals)?;
            if ending.is_some() {
                break;
            }
        }
        self.bar.finish_and_clear();
        // A call that did nothing leaves the results of an earlier one alone.
        if self.done > 0 || !self.output.results_file().exists() {
            self.rows.save()?;
        }
        Ok(ending.unwrap_or(Ending::Finished))
    }

    fn run_chunk(&mut self, inputs: &[Input], signals: &Signals) -> Result<Option<Ending>> {
        let images: Vec<_> = inputs.par_iter().map(Input::image).collect();
        let (mut answered, mut ending) = (Vec::new(), None);
        for (input, image) in inputs.iter().zip(images) {
            if signals.received() {
                ending = Some(Ending::Interrupted);
                break;
            }
            self.bar.inc(1);
            match image.and_then(|image| Ok((self.answer(input, &image)?, image))) {
                Ok((answer, image)) => {
                    self.rows.add(input, image.size(), &answer)?;
                    self.done += 1;
                    self.rows.save_if_due()?;
                    answered.push((input, image, answer));
                }
                Err(error) if self.failures_in_a_row >= FAILURES_IN_A_ROW => {
                    ending = Some(Ending::ModelFailed(error));
                    break;
                }
                Err(error) => self.warn(&error),
            }
        }
        if self.output.pictures {
            let (output, categories) = (self.output, self.predictor.categories());
            let save = |(input, image, answer): (&Input, Image, Answer)| {
                output.save_picture(&answer.draw(image, categories), &input.picture).err()
            };
            let errors: Vec<_> = answered.into_par_iter().filter_map(save).collect();
            errors.iter().for_each(|error| self.warn(error));
            self.unsaved += errors.len();
        }
        Ok(ending)
    }

    fn answer(&mut self, input: &Input, image: &Image) -> Result<Answer> {
        let prediction = self.predictor.predict(image);
        self.failures_in_a_row = if prediction.is_ok() { 0 } else { self.failures_in_a_row + 1 };
        let prediction =
            prediction.with_context(|| format!("cannot predict on {}", shown(&input.path)))?;
        if let Prediction::Objects(_) = prediction {
            self.threshold.get_or_insert_with(|| self.predictor.threshold());
        }
        Answer::new(prediction, self.threshold.unwrap_or(0.0))
    }

    fn warn(&self, error: &anyhow::Error) {
        self.bar.suspend(|| tracing::warn!("{}", printable(&format!("{error:#}"))));
    }
}
