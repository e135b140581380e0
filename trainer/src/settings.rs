//! Everything about the loop that a config can set.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// The settings of a run. Give either `epochs` or `max_iters`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Settings {
    /// Train for this many passes over the data.
    pub epochs: Option<u64>,
    /// Train on this many batches.
    pub max_iters: Option<u64>,
    /// The batches that count as an epoch; one pass over the data if not given.
    pub iters_per_inner_epoch: Option<u64>,
    /// The batches whose gradients are averaged for one optimiser step.
    pub accum_grad_iters: u64,
    /// Scale the gradients down to this global L2 norm; 0 leaves them as they are.
    pub clip_max_norm: f64,
    /// Keep an exponential moving average of the weights, and evaluate and export that.
    pub ema: Option<Ema>,
    /// Scale the loss, so that small gradients survive in 16 bits.
    pub scaler: Option<Scaler>,
    /// End the run after this many non-finite steps in a row.
    pub max_non_finite_steps: u64,
    /// Write a training row every this many optimiser steps, and at the end of each epoch.
    pub print_freq: u64,
    /// Evaluate every this many epochs, and after the last.
    pub eval_freq: u64,
    /// Save a checkpoint every this many epochs; 0 saves only at the end.
    pub checkpoint_freq: u64,
    /// Also save every this many optimiser steps.
    pub checkpoint_steps: Option<u64>,
    /// Also save when this many minutes have passed since the last save.
    pub checkpoint_minutes: Option<f64>,
    /// How many of the newest checkpoints to keep.
    pub keep_last: usize,
    /// How many of the best checkpoints to keep besides.
    pub keep_best: usize,
    /// The metric of the first validation split that picks the best model; its first if not given.
    pub best_metric: Option<String>,
    /// Which way is better. If not given, lower for a name with `loss` or `error`, else higher.
    pub best_mode: Option<Better>,
    /// Stop when that metric no longer improves.
    pub early_stopping: Option<EarlyStopping>,
    /// As in D-FINE, go back to the best state so far when this many epochs are done, and again after
    /// each later evaluation that shows no gain.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub second_stage_epoch: Option<u64>,
    /// Say how to send the run to Weights & Biases.
    pub use_wandb: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            epochs: None,
            max_iters: None,
            iters_per_inner_epoch: None,
            accum_grad_iters: 1,
            clip_max_norm: 0.0,
            ema: None,
            scaler: None,
            max_non_finite_steps: 25,
            print_freq: 50,
            eval_freq: 1,
            checkpoint_freq: 1,
            checkpoint_steps: None,
            checkpoint_minutes: None,
            keep_last: 2,
            keep_best: 0,
            best_metric: None,
            best_mode: None,
            early_stopping: None,
            second_stage_epoch: None,
            use_wandb: false,
        }
    }
}

impl Settings {
    /// The defaults, for a run of `epochs` epochs.
    pub fn epochs(epochs: u64) -> Self {
        Self { epochs: Some(epochs), ..Self::default() }
    }

    /// The defaults, for a run of `max_iters` batches.
    pub fn iterations(max_iters: u64) -> Self {
        Self { max_iters: Some(max_iters), ..Self::default() }
    }

    /// Reports every setting that is out of range.
    pub fn check(&self) -> Result<()> {
        Error::unless_empty(self.problems())
    }

    pub(crate) fn problems(&self) -> Vec<String> {
        let mut problems = Vec::new();
        let mut require = |holds: bool, problem: &str| {
            if !holds {
                problems.push(problem.to_owned());
            }
        };
        require(
            self.epochs.is_some() != self.max_iters.is_some(),
            "give either `epochs` or `max_iters`",
        );
        for (key, count) in [
            ("epochs", self.epochs),
            ("max_iters", self.max_iters),
            ("iters_per_inner_epoch", self.iters_per_inner_epoch),
            ("accum_grad_iters", Some(self.accum_grad_iters)),
            ("max_non_finite_steps", Some(self.max_non_finite_steps)),
            ("print_freq", Some(self.print_freq)),
            ("eval_freq", Some(self.eval_freq)),
            ("checkpoint_steps", self.checkpoint_steps),
            ("keep_last", Some(self.keep_last as u64)),
            ("early_stopping.patience", self.early_stopping.map(|stopping| stopping.patience)),
            ("scaler.growth_interval", self.scaler.map(|scaler| scaler.growth_interval.into())),
        ] {
            require(count != Some(0), &format!("`{key}` must be at least 1"));
        }
        require(self.clip_max_norm >= 0.0, "`clip_max_norm` must not be negative");
        require(
            self.checkpoint_minutes.is_none_or(|minutes| minutes > 0.0),
            "`checkpoint_minutes` must be above 0",
        );
        require(
            self.ema.is_none_or(|ema| (0.0..1.0).contains(&ema.decay)),
            "`ema.decay` must be at least 0 and below 1",
        );
        require(
            self.early_stopping.is_none_or(|stopping| stopping.min_delta >= 0.0),
            "`early_stopping.min_delta` must not be negative",
        );
        if let Some(scaler) = self.scaler {
            require(
                scaler.init_scale > 0.0 && scaler.init_scale.is_finite(),
                "`scaler.init_scale` must be finite and above 0",
            );
            require(scaler.growth_factor > 1.0, "`scaler.growth_factor` must be above 1");
            require(
                scaler.backoff_factor > 0.0 && scaler.backoff_factor < 1.0,
                "`scaler.backoff_factor` must lie between 0 and 1",
            );
        }
        problems
    }
}

/// An exponential moving average of the weights, as RT-DETR's `ModelEMA`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Ema {
    /// The share of the old average that a step keeps, once warmed up.
    pub decay: f64,
    /// The time constant of the warm-up, in steps; 0 for none.
    pub warmups: u64,
    /// The steps for which the average stays the first weights.
    #[serde(skip_serializing_if = "is_zero")]
    pub start: u64,
}

/// A setting that the first release lacked would otherwise count as a change when its runs resume.
fn is_zero(count: &u64) -> bool {
    *count == 0
}

impl Default for Ema {
    fn default() -> Self {
        Self::new(0.9999, 2000)
    }
}

impl Ema {
    /// An average whose decay rises to `decay` with the time constant `warmups`.
    pub fn new(decay: f64, warmups: u64) -> Self {
        Self { decay, warmups, start: 0 }
    }

    /// The decay of update number `update`, counted from 1.
    pub(crate) fn decay_at(&self, update: u64) -> f64 {
        match update.saturating_sub(self.start) {
            0 => 1.0,
            update => self.decay * (1.0 - (-(update as f64) / self.warmups as f64).exp()),
        }
    }
}

/// Dynamic loss scaling, as PyTorch's `GradScaler`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Scaler {
    /// The first scale.
    pub init_scale: f32,
    /// Multiplies the scale after `growth_interval` finite steps in a row.
    pub growth_factor: f32,
    /// Multiplies the scale after a non-finite step.
    pub backoff_factor: f32,
    /// See `growth_factor`.
    pub growth_interval: u32,
}

impl Default for Scaler {
    fn default() -> Self {
        Self { init_scale: 65536.0, growth_factor: 2.0, backoff_factor: 0.5, growth_interval: 2000 }
    }
}

/// Which way a metric improves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Better {
    /// Higher is better.
    #[serde(rename = "max")]
    Higher,
    /// Lower is better.
    #[serde(rename = "min")]
    Lower,
}

/// When to give up on the watched metric.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct EarlyStopping {
    /// Stop after this many evaluations in a row without an improvement, counted after the warm-up.
    pub patience: u64,
    /// Only a gain above this counts as an improvement.
    #[serde(default)]
    pub min_delta: f64,
}

impl EarlyStopping {
    /// Stops after `patience` evaluations without a gain above `min_delta`.
    pub fn new(patience: u64, min_delta: f64) -> Self {
        Self { patience, min_delta }
    }
}
