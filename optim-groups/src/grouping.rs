//! What the caller says about its parameters' groups.

use crate::{LayerDecay, Rule};

/// What happens when two rules match one parameter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(from = "bool", into = "bool")
)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub enum Overlap {
    /// [`Error::Overlap`](crate::Error::Overlap).
    #[default]
    Refuse,
    /// The earlier rule takes it.
    FirstMatch,
}

/// Whether the first match wins.
impl From<bool> for Overlap {
    fn from(first_match: bool) -> Self {
        if first_match { Self::FirstMatch } else { Self::Refuse }
    }
}

impl From<Overlap> for bool {
    fn from(overlap: Overlap) -> Self {
        overlap == Overlap::FirstMatch
    }
}

/// Parameters that get no weight decay, whatever their rule says: `one_dimensional`, `bias_gamma_beta`, or a pattern.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(from = "String", into = "String")
)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub enum NoDecay {
    /// Names whose last part is `bias`, `gamma` or `beta`, as in CenterFace.
    BiasGammaBeta,
    /// Tensors of at most one dimension: biases and the scales of norms, under any name.
    OneDimensional,
    /// Names in which this pattern is found, such as `pos_embed|cls_token`.
    Matching(String),
}

impl From<String> for NoDecay {
    fn from(word: String) -> Self {
        match word.as_str() {
            "bias_gamma_beta" => Self::BiasGammaBeta,
            "one_dimensional" => Self::OneDimensional,
            _ => Self::Matching(word),
        }
    }
}

impl From<NoDecay> for String {
    fn from(rule: NoDecay) -> Self {
        match rule {
            NoDecay::BiasGammaBeta => "bias_gamma_beta".into(),
            NoDecay::OneDimensional => "one_dimensional".into(),
            NoDecay::Matching(pattern) => pattern,
        }
    }
}

/// How parameters are divided. The default puts all trainable ones in a single group.
#[derive(Clone, Debug, Default, PartialEq)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(default, deny_unknown_fields)
)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Grouping {
    /// One group for each, in this order. The remaining parameters form a last group.
    #[cfg_attr(feature = "serde", serde(rename = "params", alias = "rules"))]
    pub rules: Vec<Rule>,
    /// What happens when two rules match one parameter.
    #[cfg_attr(feature = "serde", serde(rename = "first_match"))]
    pub overlap: Overlap,
    /// Splits each group into a part without weight decay, which comes first, and the rest.
    pub no_decay: Vec<NoDecay>,
    /// Splits each group by depth, and scales the rates.
    pub layer_decay: Option<LayerDecay>,
    /// Patterns of parameters to treat as not trainable.
    pub freeze: Vec<String>,
}
