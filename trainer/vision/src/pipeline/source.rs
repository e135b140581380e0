//! A data set as the reader's source of samples, with the cache.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use railkit_sampler::{BoxError, Key, Source};

use super::failure;
use crate::error::message::shown;
use crate::transform::Context;
use crate::{Dataset, Error, MAX_PIXELS, Sample, Size, Transform};

/// How images come from the disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Loading {
    /// The most bytes of pixels that are kept for later epochs; 1 GiB by default.
    pub cache_bytes: usize,
    /// Larger images are refused; [`MAX_PIXELS`] by default.
    pub max_pixels: usize,
}

impl Default for Loading {
    fn default() -> Self {
        Self { cache_bytes: 1 << 30, max_pixels: MAX_PIXELS }
    }
}

/// Loads samples and runs the pipeline's leading fixed transforms, so that the cache holds their
/// result, which is usually much smaller than the file's pixels.
///
/// Nothing is evicted: every epoch reads every sample, so no policy would beat keeping the first.
pub(crate) struct CachedSource {
    dataset: Arc<Dataset>,
    fixed: Vec<Arc<dyn Transform>>,
    max_pixels: usize,
    cache: Vec<OnceLock<Box<Sample>>>,
    bytes_left: AtomicUsize,
}

impl CachedSource {
    pub(crate) fn new(
        dataset: Arc<Dataset>,
        fixed: &[Arc<dyn Transform>],
        loading: Loading,
    ) -> Self {
        Self {
            cache: vec![OnceLock::new(); dataset.len()],
            dataset,
            fixed: fixed.to_vec(),
            max_pixels: loading.max_pixels,
            bytes_left: loading.cache_bytes.into(),
        }
    }

    fn remember(&self, index: usize, sample: &Sample) {
        let bytes = sample.image.pixels().len();
        let take = |left: usize| left.checked_sub(bytes);
        if self.bytes_left.fetch_update(Ordering::Relaxed, Ordering::Relaxed, take).is_ok()
            && self.cache[index].set(Box::new(sample.clone())).is_err()
        {
            self.bytes_left.fetch_add(bytes, Ordering::Relaxed);
        }
    }
}

impl Source for CachedSource {
    type Sample = Sample;

    fn len(&self) -> usize {
        self.dataset.len()
    }

    fn load(&self, index: usize) -> Result<Sample, BoxError> {
        if let Some(sample) = self.cache[index].get() {
            return Ok(Sample::clone(sample));
        }
        let record = &self.dataset.records()[index];
        let mut sample = record.sample(index, self.max_pixels).map_err(|error| match error {
            // The reader names the file itself.
            Error::File { cause, .. } => BoxError::from(cause),
            other => other.into(),
        })?;
        for transform in &self.fixed {
            let outcome = transform.apply(&mut sample, &mut Context::detached(Key::new(0)));
            outcome.map_err(|cause| failure(&**transform, cause))?;
        }
        // Now, so that a cached sample holds no more than its budget and gives what a fresh one does.
        sample.image.draw_border();
        self.remember(index, &sample);
        Ok(sample)
    }

    fn name(&self, index: usize) -> String {
        shown(&self.dataset.records()[index].path)
    }

    fn is_labelled(&self, index: usize) -> bool {
        let record = &self.dataset.records()[index];
        !record.target(record.size.unwrap_or(Size::new(u32::MAX, u32::MAX))).is_empty()
    }

    fn has_labels(&self, sample: &Sample) -> bool {
        !sample.target.is_empty()
    }
}
