//! The learning rate as a function of the step.

mod custom;
mod decay;
mod one_cycle;
mod units;
mod warmup;

pub use self::custom::CustomCurve;
pub use self::decay::Decay;
pub use self::one_cycle::{Anneal, OneCycle};
pub use self::units::{Rate, Time};
pub use self::warmup::Warmup;
use crate::Error;

/// A [`Decay`] with an optional [`Warmup`]. The default is constant.
///
/// A warm-up always runs to its end and never moves a milestone, even if it outlasts an epoch.
#[derive(Clone, Debug, Default, PartialEq)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(try_from = "Unchecked")
)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct Schedule {
    decay: Decay,
    warmup: Option<Warmup>,
}

/// A curve, and perhaps a warm-up before it.
#[cfg(feature = "serde")]
#[derive(Default, serde::Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
struct Unchecked {
    decay: Decay,
    warmup: Option<Warmup>,
}

#[cfg(feature = "serde")]
impl TryFrom<Unchecked> for Schedule {
    type Error = Error;

    fn try_from(Unchecked { decay, warmup }: Unchecked) -> Result<Self, Error> {
        Self::new(decay, warmup)
    }
}

impl Schedule {
    /// Refuses negative or non-finite rates and factors, and lengths of 0.
    pub fn new(decay: Decay, warmup: Option<Warmup>) -> Result<Self, Error> {
        decay.check()?;
        warmup.iter().try_for_each(|warmup| warmup.start.check("the warm-up's first rate"))?;
        Ok(Self { decay, warmup })
    }

    /// The rate of optimiser step `step`, from 0, for a group whose base rate is `base`.
    pub fn rate(&self, base: f64, step: u64, steps_per_epoch: u64) -> f64 {
        let length = self.warmup_steps(steps_per_epoch);
        let curve = self.decay.rate(base, step, steps_per_epoch.max(1), length);
        self.warmup.map_or(curve, |warmup| warmup.ramp(base, curve, step, length))
    }

    /// What replaces every group's momentum, or Adam's first beta, at this step. Only a [`OneCycle`] has one.
    pub fn momentum(&self, step: u64, steps_per_epoch: u64) -> Option<f64> {
        let Decay::OneCycle(cycle) = &self.decay else { return None };
        cycle.momentum(step, steps_per_epoch.max(1))
    }

    /// The length of the warm-up.
    pub fn warmup_steps(&self, steps_per_epoch: u64) -> u64 {
        self.warmup.map_or(0, |warmup| warmup.length.steps(steps_per_epoch.max(1)))
    }
}
