//! Lists of transforms, run on a few pictures or by a reader on a whole data set.

mod preparation;
mod source;

use std::sync::Arc;

use railkit_sampler::{self as sampler, BoxError, Collate, Key, Reader, Settings};

use self::source::CachedSource;
pub use self::source::Loading;
use crate::transform::{BatchContext, Context};
use crate::{Batch, Dataset, Error, Image, Pixels, Result, Sample, Target, Transform};

/// What is done to each sample, and then to each batch.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Pipeline {
    /// Run on each sample, in order.
    pub transforms: Vec<Arc<dyn Transform>>,
    /// Run on the samples of a batch together, in order.
    pub batch_transforms: Vec<Arc<dyn Transform>>,
}

impl Pipeline {
    /// Appends a sample transform.
    #[must_use]
    pub fn then(mut self, transform: impl Transform + 'static) -> Self {
        self.transforms.push(Arc::new(transform));
        self
    }

    /// Appends a batch transform.
    #[must_use]
    pub fn then_batch(mut self, transform: impl Transform + 'static) -> Self {
        self.batch_transforms.push(Arc::new(transform));
        self
    }

    /// Makes a batch of pictures that are in no data set, as for prediction. Ids count from zero.
    pub fn apply_to(&self, images: impl IntoIterator<Item = Image>) -> Result<Batch> {
        let sample = |(index, image)| Sample::new(image, index as i64, index, Target::default());
        let mut samples: Vec<Sample> = images.into_iter().enumerate().map(sample).collect();
        self.transform(&mut samples, 0)?;
        Ok(Batch::stack(samples))
    }

    /// Runs every transform on `samples`, as in epoch 0 of a data set that has no mixing partners.
    pub fn transform(&self, samples: &mut [Sample], seed: u64) -> Result<()> {
        self.check()?;
        let mut keys = (0..).map(|number| Key::new(seed).at(number));
        for (transform, key) in self.transforms.iter().zip(&mut keys) {
            for (sample, number) in samples.iter_mut().zip(0..) {
                let outcome = transform.apply(sample, &mut Context::detached(key.at(number)));
                outcome.map_err(|cause| failure(&**transform, cause))?;
            }
        }
        for (transform, key) in self.batch_transforms.iter().zip(keys) {
            let outcome = transform.apply_batch(samples, &mut BatchContext::detached(key));
            outcome.map_err(|cause| failure(&**transform, cause))?;
        }
        Ok(())
    }

    /// A reader of stacked batches.
    pub fn reader(
        &self,
        dataset: impl Into<Arc<Dataset>>,
        loading: Loading,
        settings: &Settings,
    ) -> Result<Reader<Sample, Batch>> {
        self.reader_into(Stack, dataset, loading, settings)
    }

    /// A reader whose samples are joined by `collate`, such as the sampler's named `Fields`.
    pub fn reader_into<C: Collate<Sample, Output: Send + 'static> + 'static>(
        &self,
        collate: C,
        dataset: impl Into<Arc<Dataset>>,
        loading: Loading,
        settings: &Settings,
    ) -> Result<Reader<Sample, C::Output>> {
        self.check()?;
        let fixed = self.transforms.iter().take_while(|transform| transform.is_fixed()).count();
        let (fixed, varying) = self.transforms.split_at(fixed);
        let adapt = |transform: &Arc<dyn Transform>| Box::new(ReaderTransform(transform.clone()));
        let pipeline = sampler::Pipeline::new(collate)
            .transforms(varying.iter().map(|transform| adapt(transform) as _))
            .batch_transforms(self.batch_transforms.iter().map(|transform| adapt(transform) as _));
        Ok(Reader::new(
            Arc::new(CachedSource::new(dataset.into(), fixed, loading)),
            pipeline,
            settings,
        )?)
    }

    fn check(&self) -> Result<()> {
        let mut all = self.transforms.iter().chain(&self.batch_transforms);
        all.try_for_each(|one| one.check().map_err(|cause| failure(&**one, cause.into())))
    }
}

fn failure(transform: &dyn Transform, cause: BoxError) -> Error {
    Error::Transform { name: transform.name().to_owned(), cause }
}

/// One of our transforms in either of the reader's lists.
struct ReaderTransform(Arc<dyn Transform>);

impl sampler::Transform<Sample> for ReaderTransform {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn apply(&self, sample: &mut Sample, context: &mut Context) -> Result<(), BoxError> {
        self.0.apply(sample, context)
    }
}

impl sampler::BatchTransform<Sample> for ReaderTransform {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn apply(&self, samples: &mut [Sample], context: &mut BatchContext) -> Result<(), BoxError> {
        self.0.apply_batch(samples, context)
    }
}

struct Stack;

impl Collate<Sample> for Stack {
    type Output = Batch;

    fn collate(&self, samples: Vec<Sample>) -> Result<Batch, BoxError> {
        Ok(Batch::stack(samples))
    }

    fn bytes(&self, batch: &Batch) -> usize {
        match &batch.pixels {
            Pixels::U8(bytes, _) => bytes.len(),
            Pixels::F32(values) => size_of_val(values.as_slice()),
        }
    }
}
