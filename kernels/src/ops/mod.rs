//! The operations, as plain structs for [`Device::run`](crate::Device::run).
//!
//! Activations are NHWC and `f32` or `bf16`, of one type within an operation. Parameters, their
//! gradients and per-channel values are always `f32`. The reference also takes `f64` activations.
//! Each file holds the arguments, their checks and the plain reference that defines the result.

/// Declares a family of operations as a trait with one method each. Every backend states what
/// it does for each, and sees only arguments that have passed the operation's `check`.
macro_rules! operations {
    ($family:ident { $($method:ident: $operation:ty),* $(,)? }) => {
        pub(crate) trait $family {$(
            fn $method(&self, operation: $operation) -> $crate::Result<()>;
        )*}

        impl $family for $crate::ops::Reference {$(
            fn $method(&self, operation: $operation) -> $crate::Result<()> {
                operation.reference()
            }
        )*}

        $(impl $crate::Operation for $operation {
            fn run_on(self, $crate::ops::backend::Target(device): $crate::ops::backend::Target<'_>) -> $crate::Result<()> {
                let check = $crate::ops::Check::new(stringify!($method), device.place());
                let check = check.owned_by(device.owner());
                self.check(&check.allowing_f64(device.has_f64()))?;
                device.$method(self)
            }
        })*
    };
}

pub(crate) mod backend;
mod check;
mod conv;
mod elementwise;
mod loss;
mod norm;
mod operand;
mod pool;
mod shape;
mod tensor;
mod update;

pub(crate) use check::Check;
pub use conv::*;
pub use elementwise::*;
pub use loss::*;
pub use norm::*;
pub use operand::*;
pub use pool::*;
pub use shape::*;
pub use tensor::*;
pub use update::*;

/// The backend that runs each operation's plain definition.
pub(crate) struct Reference;

/// Every family of operations.
pub(crate) trait Kernels:
    ConvKernels
    + ElementwiseKernels
    + LossKernels
    + NormKernels
    + PoolKernels
    + TensorKernels
    + UpdateKernels
{
}
