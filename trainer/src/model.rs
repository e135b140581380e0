//! What the loop needs of a model: its parameters and their gradients.

use railkit_checkpoint::DType;
use railkit_kernels::{Device, Span, SpanMut};

use crate::BoxError;

/// A set of named `f32` tensors that the trainer may borrow.
pub trait Model {
    /// Where the tensors live. The optimiser's state is kept beside them.
    fn device(&self) -> Device;

    /// Calls `borrower` once with all the tensors, in the same order every time.
    ///
    /// The borrower may change the values, so anything derived from them, such as packed
    /// weights, is stale afterwards.
    fn lend(&mut self, borrower: &mut dyn FnMut(&mut [Parameter<'_>])) -> Result<(), BoxError>;

    /// Tells the model, before training, the indices of the tensors that will not be trained, so
    /// that it can spare itself their gradients.
    fn freeze(&mut self, indices: &[usize]) {
        let _ = indices;
    }
}

/// What changes a tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Role {
    /// The optimiser does.
    Trained,
    /// Nothing does.
    Frozen,
    /// The forward pass does, as with a norm's running mean. Statistics are averaged and saved
    /// like weights, and put back after a non-finite step.
    Statistic,
    /// The model's settings do. It is saved for other frameworks' sake, and never loaded.
    Constant,
}

/// One tensor of a [`Model`], borrowed for a call of [`Model::lend`].
#[non_exhaustive]
pub struct Parameter<'a> {
    /// The name in weights files, which group patterns also match.
    pub name: &'a str,
    /// The shape in weights files.
    pub shape: &'a [usize],
    /// The values, as `f32`.
    pub value: SpanMut<'a>,
    /// The gradient, laid out like the values. Without one, a step leaves the tensor as it is.
    pub gradient: Option<Span<'a>>,
    /// What changes the tensor.
    pub role: Role,
    /// The axes of `shape` as they lie in memory, outermost first; empty for row-major.
    pub memory_order: &'a [usize],
    /// The type in weights files. A tensor of whole numbers has no moving average.
    pub stored_as: DType,
}

impl<'a> Parameter<'a> {
    /// A trained, row-major tensor that has no gradient yet.
    pub fn new(name: &'a str, shape: &'a [usize], value: impl Into<SpanMut<'a>>) -> Self {
        let value = value.into();
        Self {
            name,
            shape,
            value,
            gradient: None,
            role: Role::Trained,
            memory_order: &[],
            stored_as: DType::F32,
        }
    }

    /// Sets the gradient.
    pub fn with_gradient(self, gradient: Option<Span<'a>>) -> Self {
        Self { gradient, ..self }
    }

    /// Sets the role.
    pub fn with_role(self, role: Role) -> Self {
        Self { role, ..self }
    }

    /// Has weights files hold it as `I64` or `Bool`.
    pub fn stored_as(self, stored_as: DType) -> Self {
        Self { stored_as, ..self }
    }

    /// Sets the order of the axes in memory: `[0, 2, 3, 1]` for OIHW weights kept as OHWI.
    pub fn with_memory_order(self, memory_order: &'a [usize]) -> Self {
        Self { memory_order, ..self }
    }
}
