//! The learning rate as a function of the step.

use std::f64::consts::PI;

use crate::error::Bound;
use crate::{Error, Warmup};

/// A moment or a length of training.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Time {
    /// Optimiser steps.
    Steps(u64),
    /// Whole epochs.
    Epochs(u64),
}

impl Time {
    /// How many of its units, and the steps in each.
    fn count_and_unit(self, steps_per_epoch: u64) -> (u64, u64) {
        match self {
            Self::Steps(count) => (count, 1),
            Self::Epochs(count) => (count, steps_per_epoch),
        }
    }

    pub(crate) fn steps(self, steps_per_epoch: u64) -> u64 {
        let (count, unit) = self.count_and_unit(steps_per_epoch);
        count.saturating_mul(unit)
    }
}

/// A learning rate, by itself or relative to a group's base rate.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rate {
    /// The same for every group.
    Absolute(f64),
    /// A multiple of the group's base rate.
    Factor(f64),
}

impl Rate {
    pub(crate) fn of(self, base: f64) -> f64 {
        match self {
            Self::Absolute(rate) => rate,
            Self::Factor(factor) => base * factor,
        }
    }

    fn check(self, setting: &str) -> Result<(), Error> {
        Bound::NotNegative.check(setting, self.of(1.0))
    }
}

/// The curve that the rate follows. Times count from the start of training, warm-up included.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Decay {
    /// The base rate throughout.
    #[default]
    Constant,
    /// torch's `MultiStepLR`.
    MultiStep {
        /// In any order; one that is listed twice counts twice.
        milestones: Vec<Time>,
        /// The factor that each milestone applies.
        gamma: f64,
    },
    /// The base rate, then each piece's rate from its time on: PaddleDetection's `PiecewiseDecay`.
    Piecewise(Vec<(Time, Rate)>),
    /// torch's `CosineAnnealingLR`, and LAVIS's `linear_warmup_cosine_lr`. As in torch, it rises
    /// again after the period.
    Cosine {
        /// When the floor is reached. In epochs, the rate moves once an epoch.
        period: Time,
        /// The lowest rate.
        floor: Rate,
    },
    /// Half a cosine that starts when the warm-up ends, moves at every step and stays at the
    /// floor: PaddleDetection's `CosineDecay`.
    CosineAfterWarmup {
        /// When the floor is reached.
        end: Time,
        /// The lowest rate.
        floor: Rate,
    },
    /// `(1 - progress)^power` from the end of the warm-up, as in nnDetection. It stops one step
    /// short of 0.
    Polynomial {
        /// The length of training.
        end: Time,
        /// 1 is a straight line.
        power: f64,
    },
    /// torch's `StepLR` and `ExponentialLR`, and LAVIS's `linear_warmup_step_lr`.
    Exponential {
        /// How often the rate drops.
        every: Time,
        /// The factor of each drop.
        gamma: f64,
        /// The lowest rate.
        floor: Rate,
    },
}

impl Decay {
    /// PaddleDetection's `PiecewiseDecay` with a single `gamma`: the factors are `gamma`,
    /// `gamma / 10`, `gamma / 100` and so on, and not powers of `gamma`.
    pub fn paddle_piecewise(milestones: impl IntoIterator<Item = Time>, gamma: f64) -> Self {
        let factors = (0..).map(|piece| Rate::Factor(gamma / 10f64.powi(piece)));
        Self::Piecewise(milestones.into_iter().zip(factors).collect())
    }

    fn check(&self) -> Result<(), Error> {
        let positive = |setting, time: &Time| Bound::Positive.check(setting, time.steps(1) as f64);
        match self {
            Self::Constant => Ok(()),
            Self::MultiStep { gamma, .. } => Bound::NotNegative.check("`gamma`", *gamma),
            Self::Piecewise(pieces) => {
                pieces.iter().try_for_each(|(_, rate)| rate.check("a piece's rate"))
            }
            Self::Cosine { period: end, floor } | Self::CosineAfterWarmup { end, floor } => {
                positive("the cosine's length", end).and(floor.check("the lowest rate"))
            }
            Self::Polynomial { end, power } => positive("the decay's length", end)
                .and(Bound::NotNegative.check("the power", *power)),
            Self::Exponential { every, gamma, floor } => positive("the time between drops", every)
                .and(Bound::NotNegative.check("`gamma`", *gamma))
                .and(floor.check("the lowest rate")),
        }
    }

    fn rate(&self, base: f64, step: u64, per_epoch: u64, warmup: u64) -> f64 {
        // A floor above a group's base rate would make its "decay" climb.
        let floor_of = |floor: &Rate| floor.of(base).min(base);
        let cosine = |floor, progress: f64| {
            floor_of(floor) + (base - floor_of(floor)) * (1.0 + (PI * progress).cos()) / 2.0
        };
        let after_warmup = |end: &Time| end.steps(per_epoch).saturating_sub(warmup).max(1);
        match self {
            Self::Constant => base,
            Self::MultiStep { milestones, gamma } => {
                let passed = milestones.iter().filter(|at| at.steps(per_epoch) <= step).count();
                base * gamma.powf(passed as f64)
            }
            Self::Piecewise(pieces) => {
                let begun = pieces.iter().filter(|(at, _)| at.steps(per_epoch) <= step);
                begun
                    .max_by_key(|(at, _)| at.steps(per_epoch))
                    .map_or(base, |(_, rate)| rate.of(base))
            }
            Self::Cosine { period, floor } => {
                let (count, unit) = period.count_and_unit(per_epoch);
                cosine(floor, (step / unit) as f64 / count as f64)
            }
            Self::CosineAfterWarmup { end, floor } => {
                let length = after_warmup(end);
                cosine(floor, step.saturating_sub(warmup).min(length) as f64 / length as f64)
            }
            Self::Polynomial { end, power } => {
                let length = after_warmup(end);
                let done = step.saturating_add(1).saturating_sub(warmup).min(length - 1);
                base * (1.0 - done as f64 / length as f64).powf(*power)
            }
            Self::Exponential { every, gamma, floor } => {
                let drops = step / every.steps(per_epoch);
                (base * gamma.powf(drops as f64)).max(floor_of(floor))
            }
        }
    }
}

/// A [`Decay`] with an optional [`Warmup`]. The default is constant.
///
/// A warm-up always runs to its end and never moves a milestone, even if it outlasts an epoch.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Schedule {
    decay: Decay,
    warmup: Option<Warmup>,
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

    /// The length of the warm-up.
    pub fn warmup_steps(&self, steps_per_epoch: u64) -> u64 {
        self.warmup.map_or(0, |warmup| warmup.length.steps(steps_per_epoch.max(1)))
    }
}
