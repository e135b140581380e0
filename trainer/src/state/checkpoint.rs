//! What a checkpoint holds besides tensors, and whether a run may go on from it.

use std::path::PathBuf;

use railkit_checkpoint::{State, Weights};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Snapshot;
use super::selection::Selection;
use crate::difference::{differences, indented};
use crate::log::{LogOffset, Totals};
use crate::{Error, IMPORTANT, Metadata, Result, Row, Timeline};

/// What the files of the first stage's best state start with.
const FIRST_STAGE: &str = "first_stage_";
/// The key of the [`RunState`] in the optimiser file's metadata.
const RUN_STATE: &str = "run";

/// A stored format: a new field needs a default.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct RunState {
    pub job: RunSpec,
    /// The optimiser steps taken, and the evaluations due after them done.
    pub step: u64,
    #[serde(rename = "tally")]
    pub totals: Totals,
    pub selection: Selection,
    /// The latest row of each validation split.
    pub evaluations: Vec<Row>,
    /// What the watched split's evaluator said of the weights of those rows.
    #[serde(default)]
    pub evaluators_metadata: Metadata,
    #[serde(rename = "journal")]
    pub log_offset: LogOffset,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stages: Option<Stages>,
}

/// Where a run of two stages stands, once its first has been evaluated.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Stages {
    /// The step of the first stage's best state.
    pub best_step: u64,
    /// The score that the next evaluation must beat. Any will do after a return to that state.
    pub to_beat: Option<f64>,
    /// Whether the next step starts from that state.
    pub returns: bool,
}

/// The optimiser steps taken, and the epoch of the latest.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Position {
    pub step: u64,
    pub epoch: u64,
}

impl Position {
    pub fn to_metadata(self) -> [(String, String); 2] {
        [("step", self.step), ("epoch", self.epoch)].map(|(key, n)| (key.into(), n.to_string()))
    }

    pub fn of(weights: &Weights) -> Option<Self> {
        let number = |key: &str| weights.metadata.get(key)?.parse().ok();
        Some(Self { step: number("step")?, epoch: number("epoch")? })
    }
}

/// What is being run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct RunSpec {
    pub timeline: Timeline,
    pub total_batch_size: usize,
    pub world_size: usize,
    pub data: String,
    /// The fingerprint of the watched split. The first release stored none.
    #[serde(default)]
    pub validation: Option<String>,
    /// The caller's config, or else our own settings.
    pub config: Value,
}

impl RunState {
    pub fn new(job: RunSpec) -> Self {
        let (totals, selection, evaluations, evaluators_metadata, log_offset) = Default::default();
        Self {
            job,
            step: 0,
            totals,
            selection,
            evaluations,
            evaluators_metadata,
            log_offset,
            stages: None,
        }
    }

    pub fn position(&self) -> Position {
        Position { step: self.step, epoch: self.epoch() }
    }

    /// What the evaluator said of the present weights, if it has seen them.
    pub fn present_metadata(&self) -> Metadata {
        let is_evaluated = self.evaluations.first().is_some_and(|row| row.step == self.step);
        if is_evaluated { self.evaluators_metadata.clone() } else { Metadata::new() }
    }

    /// The epoch of the latest step.
    pub fn epoch(&self) -> u64 {
        self.job.timeline.epoch_of(self.step.saturating_sub(1))
    }

    /// Goes on as `job`, and reports what is different about it.
    pub fn continue_as(&mut self, job: RunSpec) -> Result<()> {
        if self.job.validation.is_none() {
            // The first release's fingerprints came from a hash that cannot be repeated.
            self.job.data.clone_from(&job.data);
        }
        if !self.job.falls_on_same_sample(&job, self.step) {
            return Err(Error::PositionMoved(differences(
                &self.job.batch_settings(),
                &job.batch_settings(),
            )));
        }
        let per_epoch = job.timeline.steps_per_epoch();
        let has_epochs_left = job.timeline.epochs() > self.job.timeline.epoch_of(self.step);
        if has_epochs_left
            && per_epoch < self.job.timeline.steps_per_epoch()
            && job.timeline.steps() <= self.step
        {
            return Err(Error::NoStepsLeft { taken: self.step, epochs: self.step / per_epoch + 1 });
        }
        let mut changes = differences(&self.job.config, &job.config);
        changes.extend(differences(&self.job.batch_settings(), &job.batch_settings()));
        if !changes.is_empty() {
            tracing::warn!("resuming under a changed config:{}", indented(&changes));
        }
        let (old, new) = (self.job.timeline.steps(), job.timeline.steps());
        if new > old {
            tracing::info!(
                target: IMPORTANT,
                "the run is extended from {old} to {new} steps; the rate now follows the longer \
                 schedule, so the result differs from that of a run planned at this length"
            );
        }
        if self.job.world_size != job.world_size {
            let (old, new) = (self.job.world_size, job.world_size);
            tracing::info!("the number of ranks changes from {old} to {new}");
        }
        self.job = job;
        Ok(())
    }

    pub fn into_checkpoint(
        self,
        mut now: Snapshot,
        first_stage: Option<Snapshot>,
        metric: Option<f64>,
    ) -> State {
        let text = serde_json::to_string(&self).expect("the state has only text keys");
        now.optimizer.metadata.insert(RUN_STATE.to_owned(), text);
        let kept = first_stage.into_iter().flat_map(|best| best.into_files(FIRST_STAGE));
        State { step: self.step, metric, files: now.into_files("").chain(kept).collect() }
    }
}

impl RunSpec {
    /// Whether `step` starts at the same batch of an unchanged sequence, or else at the same
    /// sample of the same epoch, as with half the batch size and twice the accumulation.
    fn falls_on_same_sample(&self, other: &Self, step: u64) -> bool {
        let in_sequence = |job: &Self| (job.timeline.batches_of(step).start, job.total_batch_size);
        let in_epoch = |job: &Self| {
            let epoch = job.timeline.epoch_of(step);
            let first = job.timeline.batches_of(epoch * job.timeline.steps_per_epoch()).start;
            (epoch, (job.timeline.batches_of(step).start - first) * job.total_batch_size as u64)
        };
        in_sequence(self) == in_sequence(other) || in_epoch(self) == in_epoch(other)
    }

    fn batch_settings(&self) -> Value {
        json!({
            "data": self.data,
            "total batch size": self.total_batch_size,
            "steps per epoch": self.timeline.steps_per_epoch(),
            "batches per step": self.timeline.batches_of(0).end,
        })
    }
}

/// A checkpoint in memory.
pub(crate) struct Resumed {
    pub path: PathBuf,
    pub state: RunState,
    pub now: Snapshot,
    pub first_stage: Option<Snapshot>,
}

impl Resumed {
    /// `is_own` says that the run goes on in the folder that the checkpoint was saved in.
    pub fn read(path: PathBuf, mut saved: State, is_own: bool) -> Result<Self> {
        let refuse = |reason| Error::NotResumable { path: path.clone(), reason };
        let now = Snapshot::from_files(&mut saved.files, "")
            .map_err(|part| refuse(format!("no {part}")))?;
        let first_stage = Snapshot::from_files(&mut saved.files, FIRST_STAGE).ok();
        let text = now.optimizer.metadata.get(RUN_STATE).map_or("", String::as_str);
        let mut state: RunState =
            serde_json::from_str(text).map_err(|error| refuse(error.to_string()))?;
        if !is_own {
            // The rows and the best weights stay with the other folder.
            state.log_offset = LogOffset::default();
            state.selection.forget_best();
        }
        Ok(Self { path, state, now, first_stage })
    }
}
