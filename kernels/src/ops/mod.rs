//! The operations, as plain structs for [`Device::run`](crate::Device::run).
//!
//! Activations are NHWC and `f32` or `bf16`, of one type within an operation. Parameters, their
//! gradients and per-channel values are always `f32`. Each file holds the arguments, their checks
//! and the plain reference that defines the result.

/// Declares a family of operations as a trait with one method each. A method's default is the
/// operation's `reference`, and a backend sees only arguments that have passed its `check`.
macro_rules! operations {
    ($family:ident { $($method:ident: $operation:ty),* $(,)? }) => {
        pub(crate) trait $family {$(
            fn $method(&self, operation: $operation) -> $crate::Result<()> {
                operation.reference()
            }
        )*}

        $(impl $crate::Operation for $operation {
            fn run_on(self, device: &$crate::Device) -> $crate::Result<()> {
                self.check(&$crate::ops::Check::new(stringify!($method), device.place()))?;
                device.backend.$method(self)
            }
        })*
    };
}

mod check;
mod conv;
mod elementwise;
mod loss;
mod norm;
mod operand;
mod pool;
mod shape;
mod update;

pub(crate) use check::Check;
pub use conv::*;
pub use elementwise::*;
#[allow(unused_imports, reason = "the family may be empty")]
pub use loss::*;
pub use norm::*;
pub use operand::*;
pub use pool::*;
pub use shape::*;
#[allow(unused_imports, reason = "the family may be empty")]
pub use update::*;

/// Every family of operations.
pub(crate) trait Kernels:
    ConvKernels + ElementwiseKernels + LossKernels + NormKernels + PoolKernels + UpdateKernels
{
}
