//! A view of a matrix in scratch memory.

/// A matrix that is not empty, and whose rows are `pitch` apart.
#[derive(Clone, Copy)]
pub(super) struct Matrix<'a> {
    pub values: &'a [f32],
    pub rows: usize,
    pub columns: usize,
    pub pitch: usize,
}

impl<'a> Matrix<'a> {
    #[inline(always)]
    pub(super) fn row(&self, row: usize) -> &'a [f32] {
        &self.values[row * self.pitch..][..self.columns]
    }
}
