//! Smith's one-cycle policy, as `torch.optim.lr_scheduler.OneCycleLR` has it.

use std::f64::consts::PI;

use super::{Rate, Time};
use crate::Error;
use crate::error::Bound;

/// The rate rises to a peak and falls far below its start, while the momentum moves the other way.
/// The settings and their defaults are torch's. After the last step both stay where they are.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(deny_unknown_fields)
)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct OneCycle {
    /// The length of the cycle: torch's `total_steps`.
    pub end: Time,
    /// The peak. By default it is each group's base rate.
    #[cfg_attr(feature = "serde", serde(default = "defaults::max_lr"))]
    pub max_lr: Rate,
    /// The share of the cycle in which the rate rises.
    #[cfg_attr(feature = "serde", serde(default = "defaults::pct_start"))]
    pub pct_start: f64,
    /// The shape of each phase.
    #[cfg_attr(feature = "serde", serde(default))]
    pub anneal_strategy: Anneal,
    /// Whether [`Schedule::momentum`](crate::Schedule::momentum) gives a momentum.
    #[cfg_attr(feature = "serde", serde(default = "defaults::cycle_momentum"))]
    pub cycle_momentum: bool,
    /// The momentum at the rate's peak.
    #[cfg_attr(feature = "serde", serde(default = "defaults::base_momentum"))]
    pub base_momentum: f64,
    /// The momentum at the start and at the end.
    #[cfg_attr(feature = "serde", serde(default = "defaults::max_momentum"))]
    pub max_momentum: f64,
    /// The first rate is the peak over this.
    #[cfg_attr(feature = "serde", serde(default = "defaults::div_factor"))]
    pub div_factor: f64,
    /// The last rate is the first over this.
    #[cfg_attr(feature = "serde", serde(default = "defaults::final_div_factor"))]
    pub final_div_factor: f64,
    /// Falls back to the first rate in as long as it rose, and only then on to the last.
    #[cfg_attr(feature = "serde", serde(default))]
    pub three_phase: bool,
}

/// How a phase of a [`OneCycle`] gets from its first value to its last.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(rename_all = "snake_case")
)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub enum Anneal {
    /// Along half a cosine.
    #[default]
    Cos,
    /// Along a straight line.
    Linear,
}

/// serde takes a field's default only from a function.
mod defaults {
    pub fn max_lr() -> super::Rate {
        super::Rate::Factor(1.0)
    }
    pub fn pct_start() -> f64 {
        0.3
    }
    pub fn cycle_momentum() -> bool {
        true
    }
    pub fn base_momentum() -> f64 {
        0.85
    }
    pub fn max_momentum() -> f64 {
        0.95
    }
    pub fn div_factor() -> f64 {
        25.0
    }
    pub fn final_div_factor() -> f64 {
        1e4
    }
}

impl OneCycle {
    /// A cycle of this length, with torch's defaults.
    pub fn new(end: Time) -> Self {
        Self {
            end,
            max_lr: defaults::max_lr(),
            pct_start: defaults::pct_start(),
            anneal_strategy: Anneal::default(),
            cycle_momentum: defaults::cycle_momentum(),
            base_momentum: defaults::base_momentum(),
            max_momentum: defaults::max_momentum(),
            div_factor: defaults::div_factor(),
            final_div_factor: defaults::final_div_factor(),
            three_phase: false,
        }
    }

    pub(super) fn check(&self) -> Result<(), Error> {
        self.max_lr.check("`max_lr`")?;
        [
            ("the cycle's length", self.end.steps(1) as f64, Bound::Positive),
            ("`pct_start`", self.pct_start, Bound::Share),
            ("`base_momentum`", self.base_momentum, Bound::BelowOne),
            ("`max_momentum`", self.max_momentum, Bound::BelowOne),
            ("`div_factor`", self.div_factor, Bound::Positive),
            ("`final_div_factor`", self.final_div_factor, Bound::Positive),
        ]
        .into_iter()
        .try_for_each(|(setting, value, bound)| bound.check(setting, value))
    }

    pub(super) fn rate(&self, base: f64, step: u64, per_epoch: u64) -> f64 {
        let peak = self.max_lr.of(base);
        let first = peak / self.div_factor;
        self.between([first, peak, first / self.final_div_factor], step, per_epoch)
    }

    pub(super) fn momentum(&self, step: u64, per_epoch: u64) -> Option<f64> {
        let values = [self.max_momentum, self.base_momentum, self.max_momentum];
        self.cycle_momentum.then(|| self.between(values, step, per_epoch))
    }

    /// The value at `step` of what is given at the first step, at the rate's peak and at the last step.
    fn between(&self, [first, peak, last]: [f64; 3], step: u64, per_epoch: u64) -> f64 {
        let total = self.end.steps(per_epoch) as f64;
        let (top, end) = (self.pct_start * total - 1.0, total - 1.0);
        let step = (step as f64).min(end);
        let ((start, from), (stop, to)) = match self.three_phase {
            _ if step <= top => ((0.0, first), (top, peak)),
            false => ((top, peak), (end, last)),
            true if step <= 2.0 * top => ((top, peak), (2.0 * top, first)),
            true => ((2.0 * top, first), (end, last)),
        };
        // torch divides by 0 in a phase of no length.
        let progress = if stop > start { (step - start) / (stop - start) } else { 1.0 };
        match self.anneal_strategy {
            Anneal::Cos => to + (from - to) / 2.0 * ((PI * progress).cos() + 1.0),
            Anneal::Linear => from + (to - from) * progress,
        }
    }
}
