//! A dense convolution's bare product, which the own kernels and cuDNN can both compute.

use std::fmt;

use crate::DType;
use crate::ops::ConvShape;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Pass {
    Forward,
    InputGradient,
    WeightGradient,
}

/// As `Math` in `gemm.cuh`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Math {
    Bf16,
    Tf32,
    Exact,
}

impl Math {
    pub(super) fn dtype(self) -> DType {
        if self == Self::Bf16 { DType::Bf16 } else { DType::F32 }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Problem {
    pub(super) pass: Pass,
    pub(super) math: Math,
    pub(super) shape: ConvShape,
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { pass, math, shape } = self;
        let math = match math {
            Math::Bf16 => "bf16",
            Math::Tf32 => "tf32",
            Math::Exact => "f32",
        };
        write!(f, "{pass:?} {math} {shape}, padding {}", shape.window.padding)
    }
}
