//! The criterion's settings.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::{only, within};
use crate::{Error, Result};

/// A loss that a criterion's `losses` can list.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Loss {
    /// The varifocal loss, by which a score learns its box's IoU.
    Vfl,
    /// The focal loss.
    Focal,
    /// DEIM's matchability-aware loss, which also learns from poorly placed matches.
    Mal,
    /// The boxes' L1 distance and GIoU: `loss_bbox` and `loss_giou`.
    Boxes,
    /// D-FINE's losses on the sides' distributions: `loss_fgl` and `loss_ddf`.
    Local,
}

/// The factor of each term. One that has none is left out.
#[allow(missing_docs)]
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct LossWeights {
    pub loss_vfl: Option<f32>,
    pub loss_focal: Option<f32>,
    pub loss_mal: Option<f32>,
    pub loss_bbox: Option<f32>,
    pub loss_giou: Option<f32>,
    pub loss_fgl: Option<f32>,
    pub loss_ddf: Option<f32>,
}

/// What a criterion's block says beside its `matcher`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct LossSettings {
    /// The losses.
    pub losses: Vec<Loss>,
    /// Their terms' factors.
    pub weight_dict: LossWeights,
    /// The weight of the background in `vfl`, and of an object in `focal`.
    #[serde(default = "alpha")]
    pub alpha: f32,
    /// The exponent in `vfl`, `focal` and `mal`.
    #[serde(default = "gamma")]
    pub gamma: f32,
    /// The weight of the background in `mal`; 1 if not given.
    #[serde(default)]
    pub mal_alpha: Option<f32>,
    /// Whether boxes learn from the matches of all heads together; by default only in D-FINE and DEIM.
    #[serde(default)]
    pub use_uni_set: Option<bool>,
    /// Only null is possible.
    #[serde(default)]
    pub boxes_weight_format: Option<String>,
    /// Only false is possible.
    #[serde(default)]
    pub share_matched_indices: bool,
    /// Makes no difference: the classes follow from the model.
    #[serde(default)]
    pub num_classes: Option<usize>,
    /// Makes no difference: the bins follow from the model.
    #[serde(default)]
    pub reg_max: Option<usize>,
    /// Makes no difference, as in the original: none of these losses has a class for "no object".
    #[serde(default)]
    pub eos_coef: Option<f32>,
}

fn alpha() -> f32 {
    0.2
}

fn gamma() -> f32 {
    2.0
}

impl LossSettings {
    /// The defaults, for these losses.
    pub fn new(losses: Vec<Loss>, weight_dict: LossWeights) -> Self {
        Self {
            losses,
            weight_dict,
            alpha: alpha(),
            gamma: gamma(),
            mal_alpha: None,
            use_uni_set: None,
            boxes_weight_format: None,
            share_matched_indices: false,
            num_classes: None,
            reg_max: None,
            eos_coef: None,
        }
    }

    /// Refuses settings that are out of range.
    pub fn check(&self) -> Result<()> {
        if self.terms().next().is_none() {
            let expected = "a list with a loss that `weight_dict` has a factor for".into();
            return Err(Error::Setting {
                name: "losses",
                expected,
                actual: format!("{:?}", self.losses),
            });
        }
        self.terms().try_for_each(|(term, weight)| within(term.name(), weight, 0.0..=1e6))?;
        within("alpha", self.alpha, 0.0..=1.0)?;
        within("gamma", self.gamma, 0.0..=10.0)?;
        within("mal_alpha", self.mal_alpha.unwrap_or(1.0), 0.0..=1e6)?;
        only("boxes_weight_format", self.boxes_weight_format.as_deref().unwrap_or("null"), "null")?;
        only("share_matched_indices", self.share_matched_indices, false)
    }

    /// The terms that count, with their factors.
    pub(super) fn terms(&self) -> impl Iterator<Item = (Term, f32)> {
        let weights = &self.weight_dict;
        let all = [
            (Loss::Vfl, Term::Varifocal, weights.loss_vfl),
            (Loss::Focal, Term::Focal, weights.loss_focal),
            (Loss::Mal, Term::Matchability, weights.loss_mal),
            (Loss::Boxes, Term::L1, weights.loss_bbox),
            (Loss::Boxes, Term::Giou, weights.loss_giou),
            (Loss::Local, Term::Sides, weights.loss_fgl),
            (Loss::Local, Term::Distillation, weights.loss_ddf),
        ];
        let listed = all.into_iter().filter(|(loss, ..)| self.losses.contains(loss));
        listed.filter_map(|(_, term, weight)| Some((term, weight?)))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Term {
    Varifocal,
    Focal,
    Matchability,
    L1,
    Giou,
    Sides,
    Distillation,
}

impl Term {
    pub fn name(self) -> &'static str {
        match self {
            Self::Varifocal => "loss_vfl",
            Self::Focal => "loss_focal",
            Self::Matchability => "loss_mal",
            Self::L1 => "loss_bbox",
            Self::Giou => "loss_giou",
            Self::Sides => "loss_fgl",
            Self::Distillation => "loss_ddf",
        }
    }
}
