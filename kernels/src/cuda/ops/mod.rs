//! The launch code of each family of operations. Every `arguments!` lists the fields of the struct
//! of the same name in `cuda/src`.

mod conv;
mod dense;
mod depthwise;
mod elementwise;
mod loss;
mod norm;
mod pool;
mod sweep;
mod tensor;
mod tiling;
mod update;

use super::runtime::{Kernel, Module};
use crate::DType;

const BLOCK: usize = Module::Elementwise.threads() as usize;

/// The grid of a `FOR_EACH_INDEX` kernel.
fn grid_for(count: usize) -> [usize; 3] {
    [count.div_ceil(BLOCK).min(8192), 1, 1]
}

/// The variant of a `TYPED_KERNELS`.
fn typed(kernel: Kernel, dtype: DType) -> Kernel {
    kernel.variant(if dtype == DType::Bf16 { "_bf16" } else { "_f32" })
}
