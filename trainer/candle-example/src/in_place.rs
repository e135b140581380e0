//! The memory of several candle variables at once, without a copy.

use std::cell::Cell;

use candle_core::{CpuStorage, InplaceOp1, Layout, Result, Var, bail};

type Borrower<'a> = Box<dyn FnOnce(&mut [f32]) -> Result<()> + 'a>;

/// candle lends memory for writing only to a custom operation, one tensor at a time.
struct Lend<'a>(Cell<Option<Borrower<'a>>>);

impl InplaceOp1 for Lend<'_> {
    fn name(&self) -> &'static str {
        "lend"
    }

    fn cpu_fwd(&self, storage: &mut CpuStorage, _: &Layout) -> Result<()> {
        match (storage, self.0.take()) {
            (CpuStorage::F32(values), Some(borrower)) => borrower(values),
            _ => bail!("only f32 variables can be lent"),
        }
    }
}

/// Calls `borrower` with `lent` followed by the values of each of `variables`.
pub fn with_values(
    variables: &[&Var],
    lent: Vec<&mut [f32]>,
    borrower: &mut dyn FnMut(Vec<&mut [f32]>),
) -> Result<()> {
    let Some((first, rest)) = variables.split_first() else {
        borrower(lent);
        return Ok(());
    };
    let with_first = |values: &mut [f32]| {
        let mut lent: Vec<&mut [f32]> = lent;
        lent.push(values);
        with_values(rest, lent, borrower)
    };
    first.inplace_op1(&Lend(Cell::new(Some(Box::new(with_first)))))
}
