//! Times and rates, in the units that a config chooses.

use crate::Error;
use crate::error::Bound;

/// A moment or a length of training.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(rename_all = "snake_case", deny_unknown_fields)
)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub enum Time {
    /// Optimiser steps.
    Steps(u64),
    /// Whole epochs.
    Epochs(u64),
}

impl Time {
    /// How many of its units, and the steps in each.
    pub(super) fn count_and_unit(self, steps_per_epoch: u64) -> (u64, u64) {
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
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(rename_all = "snake_case", deny_unknown_fields)
)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub enum Rate {
    /// The same for every group.
    Absolute(f64),
    /// A multiple of the group's base rate.
    Factor(f64),
}

/// A rate of 0.
impl Default for Rate {
    fn default() -> Self {
        Self::Factor(0.0)
    }
}

impl Rate {
    pub(crate) fn of(self, base: f64) -> f64 {
        match self {
            Self::Absolute(rate) => rate,
            Self::Factor(factor) => base * factor,
        }
    }

    pub(super) fn check(self, setting: &str) -> Result<(), Error> {
        Bound::NotNegative.check(setting, self.of(1.0))
    }
}
