use super::{Rate, Time};

/// A ramp from a starting rate up to the schedule's curve, wherever that is by then.
///
/// The frameworks differ in where the ramp starts, so each has a constructor. It is written as
/// `{length: {steps: 500}, start: {factor: 0.1}, leading: false}`, where the start is 0 unless given.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(deny_unknown_fields)
)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct Warmup {
    pub(crate) length: Time,
    #[cfg_attr(feature = "serde", serde(default))]
    pub(crate) start: Rate,
    /// Whether step 0 is already one increment above the start.
    #[cfg_attr(feature = "serde", serde(default))]
    leading: bool,
    /// Whether it rises as a square, and not in a straight line.
    #[cfg_attr(feature = "serde", serde(default, skip_serializing_if = "std::ops::Not::not"))]
    quadratic: bool,
}

impl Warmup {
    /// Step 0 uses `start`, and the first step after `length` is on the curve.
    /// This is PaddleDetection's `LinearWarmup`, with `start_factor` as a [`Rate::Factor`].
    pub fn linear(length: Time, start: Rate) -> Self {
        Self { length, start, leading: false, quadratic: false }
    }

    /// Step 0 is one increment above `start`, and the last step of `length` is on the curve.
    /// This is nnDetection's warm-up, with `warm_lr` as a [`Rate::Absolute`].
    pub fn leading(length: Time, start: Rate) -> Self {
        Self { length, start, leading: true, quadratic: false }
    }

    /// RT-DETR's `LinearWarmup`.
    pub fn rtdetr(warmup_duration: u64) -> Self {
        Self::leading(Time::Steps(warmup_duration), Rate::Factor(0.0))
    }

    /// DEIM's, which rises from 0 as the square of its progress.
    pub fn deim(warmup_iter: u64) -> Self {
        Self { quadratic: true, ..Self::linear(Time::Steps(warmup_iter), Rate::Factor(0.0)) }
    }

    /// LAVIS's. A negative start means the base rate, and step 0 uses the start even without steps.
    pub fn lavis(warmup_steps: u64, warmup_start_lr: f64) -> Self {
        let start =
            if warmup_start_lr < 0.0 { Rate::Factor(1.0) } else { Rate::Absolute(warmup_start_lr) };
        Self::linear(Time::Steps(warmup_steps.max(1)), start)
    }

    /// This ramp for a run of `steps` steps. One that would last to the end, so that the rate never
    /// got to its curve, takes a twelfth of the run instead.
    #[must_use]
    pub fn fitted(self, steps: u64, steps_per_epoch: u64) -> Self {
        let fits = self.length.steps(steps_per_epoch) < steps;
        if fits { self } else { Self { length: Time::Steps((steps / 12).max(1)), ..self } }
    }

    /// The rate at `step` of a ramp of `length` steps, given the curve's own rate there.
    pub(crate) fn ramp(&self, base: f64, curve: f64, step: u64, length: u64) -> f64 {
        let done = step.saturating_add(self.leading.into());
        if done >= length {
            return curve;
        }
        // A group whose rate lies below an absolute start must not be driven above it.
        let start = self.start.of(base).min(curve);
        let rise = (curve - start) * done as f64 / length as f64;
        start + if self.quadratic { rise * done as f64 / length as f64 } else { rise }
    }
}
