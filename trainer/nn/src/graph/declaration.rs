//! A network's named tensors, without their values.

use std::collections::HashMap;

use super::init::Init;
use super::operation::Element;

/// The named tensors in order of first use. Layers refer to them by index.
#[derive(Clone, Debug, Default)]
pub(crate) struct Declarations {
    pub list: Vec<Declaration>,
    pub indices: HashMap<String, usize>,
}

/// A named `f32` tensor of a network.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Declaration {
    /// The name in PyTorch's state dict.
    pub name: String,
    /// The shape in PyTorch's state dict.
    pub shape: Vec<usize>,
    /// What changes it.
    pub role: Role,
    /// Its first values.
    pub init: Init,
    /// The type that PyTorch's state dict has for it. Here its values are always `f32`.
    pub stored_as: Element,
    /// Row-major first values. Where one is NaN, `init` gives it.
    pub(crate) given_values: Vec<f32>,
    /// Whether it is a convolution's weight, which lies in memory with its input channels innermost.
    pub(crate) is_channels_last: bool,
}

impl Declaration {
    /// Its first values, in memory order.
    pub(crate) fn first_values(&self, seed: u64) -> Vec<f32> {
        let mut values = self.init.first_values(&self.name, &self.shape, seed);
        let given = self.to_memory_order(self.given_values.clone());
        values
            .iter_mut()
            .zip(given)
            .filter(|(_, given)| !given.is_nan())
            .for_each(|(to, given)| *to = given);
        values
    }

    /// The number of values.
    pub fn elements(&self) -> usize {
        self.shape.iter().product()
    }

    /// The axes of `shape` as they lie in memory, outermost first; empty for row-major.
    /// Convolution weights are channels-last.
    pub fn memory_order(&self) -> &'static [usize] {
        if self.is_channels_last { &[0, 2, 3, 1] } else { &[] }
    }

    /// Reorders values from the row-major order of `shape` to memory order.
    pub fn to_memory_order(&self, values: Vec<f32>) -> Vec<f32> {
        let Some(size) = self.filter_matrix() else { return values };
        transposed(&values, size)
    }

    /// The inverse of [`Self::to_memory_order`].
    pub fn to_row_major(&self, values: Vec<f32>) -> Vec<f32> {
        let Some([channels, taps]) = self.filter_matrix() else { return values };
        transposed(&values, [taps, channels])
    }

    /// The channels and the taps of one filter, if the two orders differ.
    fn filter_matrix(&self) -> Option<[usize; 2]> {
        let [_, channels, h, w] = self.shape[..] else { return None };
        (self.is_channels_last && channels > 1 && h * w > 1).then_some([channels, h * w])
    }
}

/// Transposes each of a stack of matrices.
fn transposed(values: &[f32], [rows, columns]: [usize; 2]) -> Vec<f32> {
    let mut result = Vec::with_capacity(values.len());
    for matrix in values.chunks_exact(rows * columns) {
        (0..columns).for_each(|column| result.extend(matrix[column..].iter().step_by(columns)));
    }
    result
}

/// What changes a tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// An optimiser does.
    Trained,
    /// Nothing does, and it gets no gradient.
    Frozen,
    /// The forward pass does: a norm's running mean or variance.
    Statistic,
    /// The forward pass counts it up: a norm's `num_batches_tracked`, an integer in PyTorch.
    Counter,
    /// Nothing does, and nothing reads it: the definition computes it for other frameworks' sake.
    Constant,
}
