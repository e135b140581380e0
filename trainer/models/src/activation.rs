//! The activations that a config can choose among.

use railkit_nn::Tensor;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// An activation function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Activation {
    /// ReLU.
    Relu,
    /// ReLU with a slope of 0.01 below zero.
    LeakyRelu,
    /// The exact GELU.
    Gelu,
    /// SiLU.
    #[serde(alias = "swish")]
    Silu,
}

impl Activation {
    /// Applies it to each element.
    pub fn apply(self, x: &Tensor) -> Tensor {
        match self {
            Self::Relu => x.relu(),
            Self::LeakyRelu => x.gt(0.0).where_cond(x, x * 0.01),
            Self::Gelu => x.gelu(),
            Self::Silu => x.silu(),
        }
    }
}
