//! Products of two computed matrices. A product with weights is a 1x1 convolution.

use crate::ops::Check;
use crate::{Result, Span, SpanMut};

/// The geometry of a [`MatMul`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MatMulShape {
    /// The number of products.
    pub batch: usize,
    /// The rows of each result.
    pub rows: usize,
    /// The terms of each sum.
    pub depth: usize,
    /// The columns of each result.
    pub columns: usize,
    /// Whether the left and the right matrices are stored transposed.
    pub transposed: [bool; 2],
}

/// `output[b] = left[b] * right[b]`, summed in `f32`.
#[derive(Debug)]
pub struct MatMul<'a> {
    /// The geometry.
    pub shape: MatMulShape,
    /// Matrices of `rows` by `depth`.
    pub left: Span<'a>,
    /// Matrices of `depth` by `columns`.
    pub right: Span<'a>,
    /// Matrices of `rows` by `columns`.
    pub output: SpanMut<'a>,
}

impl MatMul<'_> {
    pub(super) fn check(&self, check: &Check) -> Result<()> {
        let MatMulShape { batch, rows, depth, columns, .. } = self.shape;
        check.floats("left", self.left, check.elements(&[batch, rows, depth])?)?;
        check.floats("right", self.right, check.elements(&[batch, depth, columns])?)?;
        check.floats("output", &self.output, check.elements(&[batch, rows, columns])?)
    }

    pub(super) fn reference(mut self) -> Result<()> {
        let MatMulShape { rows, depth, columns, transposed, .. } = self.shape;
        let (left, right) = (self.left.to_f64()?, self.right.to_f64()?);
        let element = |at: usize| {
            let (b, i, j) = (at / (rows * columns), at / columns % rows, at % columns);
            let product = |k: usize| {
                let in_left = if transposed[0] { k * rows + i } else { i * depth + k };
                let in_right = if transposed[1] { j * depth + k } else { k * columns + j };
                left[b * rows * depth + in_left] * right[b * depth * columns + in_right]
            };
            (0..depth).map(product).sum::<f64>()
        };
        self.output.store_f64(&Vec::from_iter((0..self.output.len()).map(element)), false)
    }
}
