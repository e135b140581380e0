//! From the names of MindSpore, Paddle and PyTorch's wrappers to those of a plain PyTorch model.

use serde::{Deserialize, Serialize};

use crate::{Checkpoint, Format};

/// The rules that a framework's files need to get PyTorch's names and layouts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Preset {
    /// Removes `module.` of `DataParallel` from the front, and `_orig_mod.` of `torch.compile` from anywhere.
    Wrappers,
    /// `gamma`, `beta`, `moving_mean`, `moving_variance` become `weight`, `bias`, `running_mean`, `running_var`.
    MindSpore,
    /// `_mean` and `_variance` become `running_mean` and `running_var`, and the weights of linear layers and of
    /// attention are transposed.
    Paddle,
}

impl Checkpoint {
    /// The rules that give this file PyTorch's names and layouts, if MindSpore or Paddle wrote it.
    pub fn preset(&self) -> Option<Preset> {
        let is_paddles = || {
            self.contents.by_paddle
                || self.path().extension().is_some_and(|end| end == "pdparams" || end == "pdopt")
                || self.tensors().any(|(name, _)| name.ends_with("._variance"))
        };
        match self.format() {
            Format::MindSpore => Some(Preset::MindSpore),
            Format::Pickle if is_paddles() => Some(Preset::Paddle),
            _ => None,
        }
    }
}

impl Preset {
    /// PyTorch's plain name for the tensor `name`.
    pub fn rename(self, name: &str) -> String {
        let (path, leaf) = split_leaf(name);
        let leaf = match (self, leaf) {
            (Self::Wrappers, _) => {
                let parts = name
                    .split('.')
                    .filter(|&part| part != "_orig_mod")
                    .collect::<Vec<_>>()
                    .join(".");
                return parts.trim_start_matches("module.").to_owned();
            }
            (Self::MindSpore, "gamma") => "weight",
            (Self::MindSpore, "beta") => "bias",
            (Self::MindSpore, "moving_mean") | (Self::Paddle, "_mean") => "running_mean",
            (Self::MindSpore, "moving_variance") | (Self::Paddle, "_variance") => "running_var",
            _ => leaf,
        };
        format!("{path}{leaf}")
    }
}

/// `a.b.weight` gives `a.b.` and `weight`.
pub(super) fn split_leaf(name: &str) -> (&str, &str) {
    name.split_at(name.rfind('.').map_or(0, |dot| dot + 1))
}
