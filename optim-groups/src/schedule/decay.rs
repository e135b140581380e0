//! The curves that a rate can follow.

use std::f64::consts::PI;

use super::{CustomCurve, OneCycle, Rate, Time};
use crate::Error;
use crate::error::Bound;

/// The curve that the rate follows. Times count from the start of training, warm-up included.
#[derive(Clone, Debug, Default, PartialEq)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(rename_all = "snake_case", deny_unknown_fields)
)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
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
        #[cfg_attr(feature = "serde", serde(default))]
        floor: Rate,
    },
    /// Half a cosine that starts when the warm-up ends, moves at every step and stays at the
    /// floor: PaddleDetection's `CosineDecay`.
    CosineAfterWarmup {
        /// When the floor is reached.
        end: Time,
        /// The lowest rate.
        #[cfg_attr(feature = "serde", serde(default))]
        floor: Rate,
    },
    /// The base rate, then half a cosine that moves at every step, then the floor: DEIM's `flatcosine`.
    FlatCosine {
        /// When the rate starts to fall.
        start: Time,
        /// When the floor is reached.
        end: Time,
        /// The lowest rate.
        #[cfg_attr(feature = "serde", serde(default))]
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
        #[cfg_attr(feature = "serde", serde(default))]
        floor: Rate,
    },
    /// torch's `OneCycleLR`.
    OneCycle(OneCycle),
    /// A curve of your own, from [`Decay::custom`]. It can be neither read from a file nor written to one.
    #[cfg_attr(feature = "serde", serde(skip))]
    Custom(CustomCurve),
}

impl Decay {
    /// torch's `LambdaLR`: the base rate times `factor(step, steps_per_epoch)`, which must be finite and not negative.
    ///
    /// ```
    /// use railkit_optim_groups::{Decay, Schedule};
    ///
    /// let inverse_root = Decay::custom(|step, _| (step as f64 + 1.0).sqrt().recip());
    /// assert_eq!(Schedule::new(inverse_root, None)?.rate(0.1, 3, 100), 0.05);
    /// # Ok::<(), railkit_optim_groups::Error>(())
    /// ```
    pub fn custom(factor: impl Fn(u64, u64) -> f64 + Send + Sync + 'static) -> Self {
        Self::Custom(CustomCurve::new(factor))
    }

    /// PaddleDetection's `PiecewiseDecay` with a single `gamma`: the factors are `gamma`,
    /// `gamma / 10`, `gamma / 100` and so on, and not powers of `gamma`.
    pub fn paddle_piecewise(milestones: impl IntoIterator<Item = Time>, gamma: f64) -> Self {
        let factors = (0..).map(|piece| Rate::Factor(gamma / 10f64.powi(piece)));
        Self::Piecewise(milestones.into_iter().zip(factors).collect())
    }

    pub(super) fn check(&self) -> Result<(), Error> {
        let positive = |setting, time: &Time| Bound::Positive.check(setting, time.steps(1) as f64);
        match self {
            Self::Constant | Self::Custom(_) => Ok(()),
            Self::OneCycle(cycle) => cycle.check(),
            Self::MultiStep { gamma, .. } => Bound::NotNegative.check("`gamma`", *gamma),
            Self::Piecewise(pieces) => {
                pieces.iter().try_for_each(|(_, rate)| rate.check("a piece's rate"))
            }
            Self::Cosine { period: end, floor } | Self::CosineAfterWarmup { end, floor } => {
                positive("the cosine's length", end).and(floor.check("the lowest rate"))
            }
            Self::FlatCosine { floor, .. } => floor.check("the lowest rate"),
            Self::Polynomial { end, power } => positive("the decay's length", end)
                .and(Bound::NotNegative.check("the power", *power)),
            Self::Exponential { every, gamma, floor } => positive("the time between drops", every)
                .and(Bound::NotNegative.check("`gamma`", *gamma))
                .and(floor.check("the lowest rate")),
        }
    }

    pub(super) fn rate(&self, base: f64, step: u64, per_epoch: u64, warmup: u64) -> f64 {
        // A floor above a group's base rate would make its "decay" climb.
        let floor_of = |floor: &Rate| floor.of(base).min(base);
        let cosine = |floor, progress: f64| {
            floor_of(floor) + (base - floor_of(floor)) * (1.0 + (PI * progress).cos()) / 2.0
        };
        let steps_between = |start, end: &Time| end.steps(per_epoch).saturating_sub(start).max(1);
        let progress_between = |start, end| {
            let length = steps_between(start, end);
            step.saturating_sub(start).min(length) as f64 / length as f64
        };
        match self {
            Self::Constant => base,
            Self::OneCycle(cycle) => cycle.rate(base, step, per_epoch),
            Self::Custom(curve) => base * curve.factor(step, per_epoch),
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
            Self::CosineAfterWarmup { end, floor } => cosine(floor, progress_between(warmup, end)),
            Self::FlatCosine { start, end, floor } => {
                cosine(floor, progress_between(start.steps(per_epoch), end))
            }
            Self::Polynomial { end, power } => {
                let length = steps_between(warmup, end);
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
