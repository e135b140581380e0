//! The settings that the backbones of RT-DETR and D-FINE share.

use std::path::Path;

use railkit_checkpoint::Rules;
use railkit_nn::{Freeze, Norm, Tensor};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Level, Pretrained};
use crate::{Error, Result};

pub(super) const RTDETR_RELEASE: &str =
    "https://github.com/lyuwenyu/storage/releases/download/v0.1";

/// A backbone's `pretrained`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected true, false or where the weights are")]
pub enum FirstWeights {
    /// Whether it starts from its published ImageNet weights.
    Published(bool),
    /// A file or a URL.
    From(String),
}

impl FirstWeights {
    /// A copy of the published `file` in `local_dir` spares its download from `release`.
    pub(super) fn locate(&self, release: &str, file: &str, local_dir: Option<&str>) -> Pretrained {
        let local = local_dir.map(|dir| Path::new(dir).join(file)).filter(|copy| copy.is_file());
        let source = match (self, local) {
            (Self::Published(false), _) => None,
            (Self::Published(true), Some(copy)) => Some(copy.to_string_lossy().into_owned()),
            (Self::Published(true), None) => Some(format!("{release}/{file}")),
            (Self::From(source), _) => Some(source.clone()),
        };
        Pretrained::new(source, Rules::unwrapping())
    }
}

/// Runs one stage's `layers` with the norm that they are to use. A frozen stage's norms go on
/// tracking statistics, unless the norms are frozen too.
pub(super) fn stage<T>(
    x: &Tensor,
    is_frozen: bool,
    freeze_norm: bool,
    layers: impl FnOnce(&Tensor, Norm) -> T,
) -> T {
    let (freeze, norm) = match freeze_norm {
        true => (Freeze::Norms, Norm::default().without_counter()),
        false => (Freeze::Nothing, Norm::default().always_tracking()),
    };
    x.freezing(if is_frozen { Freeze::Everything } else { freeze }, |x| layers(x, norm))
}

/// The stages' results that `return_idx` names.
pub(super) fn returned(stages: Vec<Tensor>, return_idx: &[usize]) -> Vec<Level> {
    let chosen = stages.into_iter().enumerate().filter(|(index, _)| return_idx.contains(index));
    chosen.map(|(index, maps)| Level { stride: 4 << index, maps }).collect()
}

pub(super) fn check_return_idx(return_idx: &[usize], stages: usize) -> Result<()> {
    if !return_idx.is_empty() && return_idx.iter().all(|&index| index < stages) {
        return Ok(());
    }
    let expected = format!("a list of stages from 0 to {}", stages - 1);
    Err(Error::Setting { name: "return_idx", expected, actual: format!("{return_idx:?}") })
}
