//! Watching a run.

use std::path::Path;
use std::time::Duration;

use crate::{Best, BoxError, Meters, Row, Timeline};

/// Is told what happens in a run, on every rank to which it was added. A closure of the same
/// signature is a hook.
pub trait Hook {
    /// Reacts to `event`. An error ends the run.
    fn on(&mut self, event: &Event<'_>) -> Result<Flow, BoxError>;
}

impl<F: FnMut(&Event<'_>) -> Result<Flow, BoxError>> Hook for F {
    fn on(&mut self, event: &Event<'_>) -> Result<Flow, BoxError> {
        self(event)
    }
}

/// Whether a hook lets the run go on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Flow {
    /// Go on.
    Continue,
    /// Save a checkpoint and stop on all ranks, as after SIGINT.
    Interrupt,
}

/// Something that has happened.
#[derive(Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// All checks have passed and training starts.
    #[non_exhaustive]
    Started {
        /// The length of the run.
        timeline: &'a Timeline,
        /// The steps already taken; above 0 in a resumed run.
        step: u64,
    },
    /// An optimiser step was taken.
    Stepped(&'a Progress<'a>),
    /// A row for `metrics.jsonl`: every `print_freq` steps, and after each evaluation.
    Logged(&'a Row),
    /// A split is about to be evaluated.
    #[non_exhaustive]
    Evaluating {
        /// Its name.
        split: &'a str,
    },
    /// The run has ended and its files are on disk.
    #[non_exhaustive]
    Finished {
        /// How it went.
        outcome: &'a Outcome,
        /// The run folder.
        folder: &'a Path,
    },
}

/// Where a run stands after a step.
#[derive(Debug)]
#[non_exhaustive]
pub struct Progress<'a> {
    /// The optimiser steps taken.
    pub step: u64,
    /// The epoch of the latest step, from 0.
    pub epoch: u64,
    /// The length of the run.
    pub timeline: &'a Timeline,
    /// The losses, averaged over the ranks. On a GPU they move only every `print_freq` steps,
    /// because reading them makes the host wait.
    pub meters: &'a Meters,
    /// The rate of the default group in the latest step.
    pub lr: f64,
    /// Recent throughput over all ranks.
    pub samples_per_second: f64,
    /// The remaining steps at that pace, without evaluations.
    pub time_left: Duration,
}

/// Why a run ended. In JSON it is the variant's name, such as `stopped_early`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Ending {
    /// It took all its steps.
    Completed,
    /// The watched metric stopped improving.
    StoppedEarly,
    /// A signal or a hook stopped it; it can be resumed.
    Interrupted,
}

/// How a run went.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Outcome {
    /// Why it ended.
    pub ending: Ending,
    /// The optimiser steps taken, skipped ones included.
    pub step: u64,
    /// The steps that were skipped because a gradient was not finite.
    pub skipped_steps: u64,
    /// The best evaluation.
    pub best: Option<Best>,
    /// Each split's row for the best weights. An interrupted run has no test rows, and no
    /// validation rows either unless it has found better weights since it was started.
    pub evaluations: Vec<Row>,
}
