//! What the caller says about its parameters and their groups.

use crate::error::Bound;
use crate::{Error, LayerDecay};

/// What grouping needs to know of a tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Parameter<'a> {
    /// Its full, dotted name.
    pub name: &'a str,
    /// Its dimensions.
    pub shape: &'a [usize],
    /// Whether the model lets it be trained.
    pub trainable: bool,
}

impl<'a> Parameter<'a> {
    /// A trainable parameter.
    pub fn new(name: &'a str, shape: &'a [usize]) -> Self {
        Self { name, shape, trainable: true }
    }

    /// Sets torch's `requires_grad`.
    #[must_use]
    pub fn trainable(self, trainable: bool) -> Self {
        Self { trainable, ..self }
    }
}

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
}

/// A pattern, and the settings of the parameters that it matches.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Rule {
    /// A regular expression, with look-around, that is searched anywhere in each name.
    pub pattern: String,
    /// The group's own settings.
    pub overrides: Overrides,
}

impl Rule {
    /// A rule that overrides nothing yet.
    pub fn new(pattern: impl Into<String>) -> Self {
        Self { pattern: pattern.into(), overrides: Overrides::default() }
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
                bound.check(&format!("`{name}` of the group `{}`", self.pattern), value)
            })
        })
    }
}

/// What happens when two rules match one parameter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Overlap {
    /// [`Error::Overlap`].
    #[default]
    Refuse,
    /// The earlier rule takes it.
    FirstMatch,
}

/// Parameters that get no weight decay, whatever their rule says.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum NoDecay {
    /// Names whose last part is `bias`, `gamma` or `beta`, as in CenterFace.
    BiasGammaBeta,
    /// Tensors of at most one dimension: biases and the scales of norms, under any name.
    OneDimensional,
    /// Names in which this pattern is found, such as `pos_embed|cls_token`.
    Matching(String),
}

/// How parameters are divided. The default puts all trainable ones in a single group.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Grouping {
    /// One group for each, in this order. The remaining parameters form a last group.
    pub rules: Vec<Rule>,
    /// What happens when two rules match one parameter.
    pub overlap: Overlap,
    /// Splits each group into a part without weight decay, which comes first, and the rest.
    pub no_decay: Vec<NoDecay>,
    /// Splits each group by depth, and scales the rates.
    pub layer_decay: Option<LayerDecay>,
    /// Patterns of parameters to treat as not trainable.
    pub freeze: Vec<String>,
}
