use super::CenterGrid;
use crate::ops::{Check, Window};
use crate::{Result, Span, SpanMut};

/// Each image's highest logits among those that none of their eight neighbours in the same class
/// exceeds, with their cells' boxes. Of equal logits, the one stored first comes first. NaN is
/// never a peak.
#[derive(Debug)]
pub struct Peaks<'a> {
    /// The geometry.
    pub grid: CenterGrid,
    /// One per cell and class.
    pub logits: Span<'a>,
    /// Four per cell.
    pub sides: Span<'a>,
    /// How many peaks to find in each image.
    pub count: usize,
    /// `count` rows of six `f32` per image, best first: left, top, right, bottom, class and score.
    /// Rows that are left over are zero.
    pub output: SpanMut<'a>,
}

impl Peaks<'_> {
    /// The values in a row of the output.
    pub const ROW: usize = 6;

    pub(super) fn check(&self, check: &Check) -> Result<()> {
        let (len, dims) = (self.grid.check(check)?, self.grid.dims);
        let dtype = check.float("logits", self.logits.dtype())?;
        check.that((1..=1 << 16).contains(&self.count), || {
            format!("the number of peaks must lie between 1 and 65536, but is {}", self.count)
        })?;
        check.span("logits", self.logits, dtype, len)?;
        check.span("sides", self.sides, dtype, 4 * dims.pixels())?;
        check.f32("output", &self.output, dims.n * self.count * Self::ROW)
    }

    /// The row for the logit at `index` of the batch; `side` reads an element of the sides.
    pub(crate) fn row(
        grid: CenterGrid,
        (logit, index): (f32, usize),
        side: impl Fn(usize) -> f64,
    ) -> [f32; 6] {
        let (cell, class) = (index / grid.dims.c, index % grid.dims.c);
        let offsets = grid.offsets(std::array::from_fn(|i| side(4 * cell + i)));
        let (x, y) = (cell % grid.dims.w, cell / grid.dims.w % grid.dims.h);
        let [x0, y0, x1, y1] = grid.corners(x, y, offsets).map(|edge| edge as f32);
        [x0, y0, x1, y1, class as f32, 1.0 / (1.0 + (-logit).exp())]
    }

    pub(super) fn reference(self) -> Result<()> {
        let (dims, logits, sides) = (self.grid.dims, self.logits.to_f64()?, self.sides.to_f64()?);
        let mut peaks = vec![Vec::new(); dims.n];
        for (cell, position) in dims.positions().enumerate() {
            for class in 0..dims.c {
                let logit = logits[cell * dims.c + class];
                let mut around = Window::new(3, 1, 1).taps(dims, position);
                if !logit.is_nan() && !around.any(|(_, at)| logits[at * dims.c + class] > logit) {
                    // Adding zero makes the two zeros equal.
                    peaks[position.0].push((logit as f32 + 0.0, cell * dims.c + class));
                }
            }
        }
        let output = self.output.host::<f32>()?;
        output.fill(0.0);
        for (rows, mut peaks) in output.chunks_mut(self.count * Self::ROW).zip(peaks) {
            peaks.sort_by(|a, b| b.0.total_cmp(&a.0));
            for (row, peak) in rows.chunks_mut(Self::ROW).zip(peaks) {
                row.copy_from_slice(&Self::row(self.grid, peak, |i| sides[i]));
            }
        }
        Ok(())
    }
}
