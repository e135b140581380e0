//! Moving the rows of a head to where their classes now are.

use railkit_checkpoint::{Result, Tensor};

/// `fresh`, with each row for which `rows` names one of `stored` replaced by that one.
pub fn with_rows(fresh: &Tensor, stored: &Tensor, rows: &[Option<usize>]) -> Result<Tensor> {
    let stored = stored.cast(fresh.dtype())?;
    let length = fresh.shape().iter().skip(1).product::<usize>() * fresh.dtype().size();
    let stored: Vec<_> = stored.bytes().chunks_exact(length.max(1)).collect();
    let mut bytes = fresh.bytes().to_vec();
    for (target, row) in bytes.chunks_exact_mut(length.max(1)).zip(rows) {
        if let Some(source) = row.and_then(|row| stored.get(row)) {
            target.copy_from_slice(source);
        }
    }
    Tensor::new(fresh.dtype(), fresh.shape(), &bytes)
}
