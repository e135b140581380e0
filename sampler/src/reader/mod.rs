//! Loads, transforms and batches samples on worker threads.

mod assemble;
mod context;
mod fetcher;
mod pipeline;
mod prefetch;
mod settings;
mod source;

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use self::assemble::Assembler;
pub use self::context::{BatchContext, Context};
use self::fetcher::Fetcher;
pub use self::pipeline::{BatchTransform, Collate, Collect, Pipeline, Transform};
pub use self::prefetch::Batches;
pub use self::settings::{Mix, OnUnreadable, Settings, parse_memsize};
pub use self::source::Source;
use crate::{BoxError, Error, Plan, Sampler, Tail};

/// One rank's part of a global batch.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Batch<B> {
    /// The collated samples.
    pub data: B,
    /// The global batch, from 0 and across epochs.
    pub step: u64,
    /// The epoch, from 0.
    pub epoch: u64,
    /// The source's index of each sample in `data`.
    pub indices: Vec<usize>,
    /// How many samples were unreadable or emptied by a transform, and so replaced or left out.
    pub rejected: usize,
}

/// Reads batches of `B` from a source of `S`, starting at any step.
///
/// It has no position of its own: to resume, ask for the steps that remain.
pub struct Reader<S, B> {
    assembler: Arc<Assembler<S, B>>,
}

impl<S: 'static, B: Send + 'static> Reader<S, B> {
    /// Checks the settings and, under `drop_empty`, filters the source. Loads nothing yet.
    pub fn new(
        source: Arc<dyn Source<Sample = S>>,
        pipeline: Pipeline<S, B>,
        settings: &Settings,
    ) -> Result<Self, Error> {
        let Settings { order, seed, .. } = settings;
        let sampler = if settings.drop_empty {
            Sampler::filtered(source.len(), |index| source.is_labelled(index), order, *seed)?
        } else {
            Sampler::new(source.len(), order, *seed)?
        };
        let (samples, dropped) = (sampler.len(), source.len() - sampler.len());
        let plan = Plan::new(sampler, settings.batch_size, settings.shard, settings.tail)?;
        if plan.steps_per_epoch() == 0 && settings.tail != Tail::Exact {
            return Err(Error::NoBatches { samples, dropped, batch: plan.total_batch_size() });
        }
        if dropped > 0 {
            tracing::info!("`drop_empty` leaves out {dropped} of {} samples", source.len());
        }
        let fetcher = Fetcher::new(source, plan, settings.clone());
        Ok(Self { assembler: Arc::new(Assembler::new(fetcher, pipeline)) })
    }

    /// Which samples are read at which step, after filtering.
    pub fn plan(&self) -> &Plan {
        &self.assembler.fetcher.plan
    }

    /// The same on every rank.
    pub fn steps_per_epoch(&self) -> u64 {
        self.plan().steps_per_epoch()
    }

    /// The samples that have been skipped as unreadable so far, in the source's order.
    pub fn unreadable(&self) -> Vec<usize> {
        self.assembler.fetcher.unreadable()
    }

    /// The batches of one epoch.
    pub fn epoch(&self, epoch: u64) -> Batches<B> {
        let start = epoch.saturating_mul(self.steps_per_epoch());
        self.steps(start..start.saturating_add(self.steps_per_epoch()))
    }

    /// The batches of a range of steps, across epochs: `0..max_iter`, or `resumed..u64::MAX`.
    ///
    /// Under [`Tail::Exact`], a step in which this rank has no sample yields nothing.
    pub fn steps(&self, steps: Range<u64>) -> Batches<B> {
        // Without this, a rank that never has a sample would search an endless range.
        let is_idle = self.plan().positions(0).next().is_none();
        let assembler = self.assembler.clone();
        let job = move |step, stop: &AtomicBool| {
            let outcome = assembler.batch(step, stop);
            let batch = outcome.iter().flatten().next();
            let bytes = batch.map_or(0, |batch| assembler.pipeline.collate.bytes(&batch.data));
            (outcome, bytes as u64)
        };
        Batches::start(
            Box::new(job),
            if is_idle { 0..0 } else { steps },
            &self.assembler.fetcher.settings,
        )
    }
}

/// Runs a user's code, and turns its panic into an error.
fn guard<T>(work: impl FnOnce() -> Result<T, BoxError>) -> Result<T, BoxError> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
        Err(format!("it panicked: {text}").into())
    })
}
