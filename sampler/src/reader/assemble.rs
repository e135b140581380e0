//! Builds the batch of one step. The result depends on the step alone, not on who builds it or when.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

use rand_chacha::rand_core::Rng as _;

use super::context::{EpochAndStep, Slot};
use super::fetcher::Fetcher;
use super::guard;
use crate::{Batch, BatchContext, Context, Epoch, Error, Key, Pipeline, Tail};

/// How many samples an error about a whole batch names.
const NAMES_SHOWN: usize = 8;

pub(super) struct Assembler<S, B> {
    pub(super) fetcher: Fetcher<S>,
    pub(super) pipeline: Pipeline<S, B>,
    sample_key: Key,
    batch_key: Key,
    /// One for each sample transform, then one for each batch transform.
    streams: Vec<u64>,
    /// Workers straddle an epoch's end, and a compatibility order is costly to build twice.
    recent_epochs: Mutex<[Option<Epoch>; 2]>,
}

impl<S, B> Assembler<S, B> {
    pub(super) fn new(fetcher: Fetcher<S>, pipeline: Pipeline<S, B>) -> Self {
        let key = Key::new(fetcher.settings.seed);
        let names = pipeline.transforms.iter().map(|transform| transform.name());
        let names = names.chain(pipeline.batch_transforms.iter().map(|transform| transform.name()));
        // Keyed by name and not by place, so that adding a transform leaves the others' draws alone.
        let mut uses = HashMap::new();
        let streams = names
            .map(|name| {
                let count = *uses.entry(name).and_modify(|count| *count += 1).or_insert(0);
                key.named(name).at(count).rng().next_u64()
            })
            .collect();
        let (sample_key, batch_key) = (key.named("sample"), key.named("batch"));
        Self { fetcher, pipeline, sample_key, batch_key, streams, recent_epochs: Mutex::default() }
    }

    /// `None` if this rank has no sample at `step`, or once `stop` is set.
    pub(super) fn batch(&self, step: u64, stop: &AtomicBool) -> Result<Option<Batch<B>>, Error> {
        let plan = &self.fetcher.plan;
        let when = EpochAndStep { epoch: step / plan.steps_per_epoch(), step };
        let order = self.order(when.epoch);
        let epoch_key = self.sample_key.at(when.epoch);
        let (mut slots, mut samples, mut rejected) = (Vec::new(), Vec::new(), 0);
        for position in plan.positions(step % plan.steps_per_epoch()) {
            if stop.load(Ordering::Relaxed) {
                return Ok(None);
            }
            let Some(index) = order.get(position) else { continue };
            let planned = Slot { index, key: epoch_key.at(position as u64) };
            if let Some((slot, sample)) = self.fill(planned, when, &mut rejected)? {
                slots.push(slot);
                samples.push(sample);
            }
        }
        if samples.is_empty() {
            return Ok(None);
        }
        let data = self.collate(samples, &slots, when)?;
        let indices = slots.iter().map(|slot| slot.index).collect();
        Ok(Some(Batch { data, step, epoch: when.epoch, indices, rejected }))
    }

    fn order(&self, epoch: u64) -> Epoch {
        let mut recent = self.recent_epochs.lock().unwrap_or_else(PoisonError::into_inner);
        let cached = &mut recent[(epoch % 2) as usize];
        cached.take_if(|order| order.number() != epoch);
        cached.get_or_insert_with(|| self.fetcher.plan.epoch(epoch)).clone()
    }

    /// The planned sample, or the first usable one of its keyed stand-ins.
    fn fill(
        &self,
        planned: Slot,
        when: EpochAndStep,
        rejected: &mut usize,
    ) -> Result<Option<(Slot, S)>, Error> {
        let Fetcher { source, plan, settings, .. } = &self.fetcher;
        let (mut slot, mut attempts) = (planned, 0);
        loop {
            let last = match self.fetcher.load(slot.index)? {
                Err(unreadable) => unreadable.to_string(),
                Ok(mut sample) => match self.transform(&mut sample, slot, when)? {
                    Some(by) => format!("{by} left {} without labels", source.name(slot.index)),
                    None => return Ok(Some((slot, sample))),
                },
            };
            *rejected += 1;
            attempts += 1;
            if settings.tail == Tail::Exact {
                tracing::debug!("left out: {last}");
                return Ok(None);
            }
            if attempts > settings.max_redraws {
                return Err(Error::Redraws { step: when.step, attempts, last });
            }
            let key = planned.key.named("redraw").at(attempts as u64);
            slot = Slot {
                index: plan.sampler().other_than(slot.index, key).unwrap_or(slot.index),
                key,
            };
        }
    }

    /// Under `drop_empty`, returns the name of what left the sample without labels, if it has none.
    fn transform(
        &self,
        sample: &mut S,
        slot: Slot,
        when: EpochAndStep,
    ) -> Result<Option<&str>, Error> {
        let Fetcher { source, settings, .. } = &self.fetcher;
        let is_empty = |sample: &S| settings.drop_empty && !source.has_labels(sample);
        let mut emptied_by = is_empty(sample).then_some("loading");
        for (transform, &stream) in self.pipeline.transforms.iter().zip(&self.streams) {
            let mut context =
                Context::new(Some(&self.fetcher), when, slot.index, slot.key.at(stream));
            guard(|| transform.apply(sample, &mut context)).map_err(|cause| Error::Transform {
                transform: transform.name().to_owned(),
                sample: source.name(slot.index),
                cause,
            })?;
            // A later mixup may bring labels back.
            emptied_by = is_empty(sample).then(|| emptied_by.unwrap_or(transform.name()));
        }
        Ok(emptied_by)
    }

    /// Runs the batch transforms, and then the collation.
    fn collate(&self, mut samples: Vec<S>, slots: &[Slot], when: EpochAndStep) -> Result<B, Error> {
        let failed = |transform: &str, cause| Error::BatchTransform {
            transform: transform.to_owned(),
            step: when.step,
            samples: self.names(slots),
            cause,
        };
        let key = self.batch_key.at(when.step);
        let streams = &self.streams[self.pipeline.transforms.len()..];
        for (transform, &stream) in self.pipeline.batch_transforms.iter().zip(streams) {
            let mut context = BatchContext::new(&self.fetcher, when, slots, key, stream);
            guard(|| transform.apply(&mut samples, &mut context))
                .map_err(|cause| failed(transform.name(), cause))?;
        }
        guard(|| self.pipeline.collate.collate(samples)).map_err(|cause| failed("collation", cause))
    }

    fn names(&self, slots: &[Slot]) -> String {
        let shown = slots.iter().take(NAMES_SHOWN).map(|slot| self.fetcher.source.name(slot.index));
        let more =
            (slots.len() > NAMES_SHOWN).then(|| format!("{} more", slots.len() - NAMES_SHOWN));
        shown.chain(more).collect::<Vec<_>>().join(", ")
    }
}
