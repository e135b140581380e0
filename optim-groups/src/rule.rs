//! One group: its pattern, its name and its own settings.

use crate::Error;
use crate::error::Bound;

/// The optimiser settings in which a group differs. `None` leaves the optimiser's own.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Overrides {
    /// The base learning rate.
    pub lr: Option<f64>,
    /// The weight decay.
    pub weight_decay: Option<f64>,
    /// Adam's two decay rates.
    pub betas: Option<[f64; 2]>,
    /// Adam's term in the denominator.
    pub eps: Option<f64>,
    /// SGD's momentum.
    pub momentum: Option<f64>,
    /// SGD's dampening.
    pub dampening: Option<f64>,
    /// Whether SGD uses Nesterov's momentum.
    pub nesterov: Option<bool>,
    /// Whether Adam divides by the largest second moment so far.
    pub amsgrad: Option<bool>,
}

/// A pattern, and the settings of the parameters that it matches.
///
/// It is written as a group of RT-DETR's configs: `{params: PATTERN, name: backbone, lr: 1e-5}`.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(from = "written::Group", into = "written::Group")
)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Rule {
    /// A regular expression, with look-around, that is searched anywhere in each name.
    pub pattern: String,
    /// What tables and logs call the group. No two rules may have the same.
    pub name: Option<String>,
    /// The group's own settings.
    pub overrides: Overrides,
}

impl Rule {
    /// A rule that overrides nothing yet.
    pub fn new(pattern: impl Into<String>) -> Self {
        Self { pattern: pattern.into(), name: None, overrides: Overrides::default() }
    }

    /// Its name, or else its pattern.
    pub fn label(&self) -> &str {
        self.name.as_deref().unwrap_or(&self.pattern)
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        let Overrides { lr, weight_decay, betas, eps, momentum, dampening, .. } = self.overrides;
        let numbers = [
            ("lr", lr, Bound::NotNegative),
            ("weight_decay", weight_decay, Bound::NotNegative),
            ("betas[0]", betas.map(|betas| betas[0]), Bound::BelowOne),
            ("betas[1]", betas.map(|betas| betas[1]), Bound::BelowOne),
            ("eps", eps, Bound::NotNegative),
            ("momentum", momentum, Bound::NotNegative),
            ("dampening", dampening, Bound::NotNegative),
        ];
        numbers.into_iter().try_for_each(|(name, value, bound)| {
            value.map_or(Ok(()), |value| {
                bound.check(&format!("`{name}` of the group `{}`", self.label()), value)
            })
        })
    }
}

/// A rule as it is written. `flatten` would hide unknown keys, and where in a file a mistake is.
#[cfg(feature = "serde")]
mod written {
    use super::{Overrides, Rule};

    /// A group of parameters with settings of its own.
    #[derive(serde::Serialize, serde::Deserialize)]
    #[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
    #[serde(deny_unknown_fields)]
    pub(super) struct Group {
        /// A regular expression, with look-around, that is searched in each parameter's name.
        #[serde(alias = "pattern")]
        params: String,
        /// What tables and logs call the group.
        #[serde(skip_serializing_if = "Option::is_none")]
        name: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        lr: Option<f64>,
        #[serde(skip_serializing_if = "Option::is_none")]
        weight_decay: Option<f64>,
        #[serde(skip_serializing_if = "Option::is_none")]
        betas: Option<[f64; 2]>,
        #[serde(skip_serializing_if = "Option::is_none")]
        eps: Option<f64>,
        #[serde(skip_serializing_if = "Option::is_none")]
        momentum: Option<f64>,
        #[serde(skip_serializing_if = "Option::is_none")]
        dampening: Option<f64>,
        #[serde(skip_serializing_if = "Option::is_none")]
        nesterov: Option<bool>,
        #[serde(skip_serializing_if = "Option::is_none")]
        amsgrad: Option<bool>,
    }

    impl From<Group> for Rule {
        fn from(group: Group) -> Self {
            let Group {
                lr, weight_decay, betas, eps, momentum, dampening, nesterov, amsgrad, ..
            } = group;
            let overrides =
                Overrides { lr, weight_decay, betas, eps, momentum, dampening, nesterov, amsgrad };
            Self { pattern: group.params, name: group.name, overrides }
        }
    }

    impl From<Rule> for Group {
        fn from(Rule { pattern: params, name, overrides }: Rule) -> Self {
            let Overrides { lr, weight_decay, betas, eps, momentum, dampening, nesterov, amsgrad } =
                overrides;
            Self {
                params,
                name,
                lr,
                weight_decay,
                betas,
                eps,
                momentum,
                dampening,
                nesterov,
                amsgrad,
            }
        }
    }
}
