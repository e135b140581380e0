//! Operations that change the resolution: pooling and nearest-neighbour upsampling.

use super::{Check, Dims, InputGradient, Operand, Window};
use crate::{DType, Result, Span, SpanMut};

operations!(PoolKernels {
    max_pool: MaxPool<'_>,
    max_pool_backward: MaxPoolBackward<'_>,
    average_pool: AveragePool<'_>,
    average_pool_backward: AveragePoolBackward<'_>,
    upsample: Upsample<'_>,
    upsample_backward: UpsampleBackward<'_>,
});

/// The largest value in each window; padding never wins, and NaN always does.
#[derive(Debug)]
pub struct MaxPool<'a> {
    /// The input's size.
    pub dims: Dims,
    /// At most 16 pixels a side.
    pub window: Window,
    /// The input.
    pub input: Operand<'a>,
    /// The result.
    pub output: SpanMut<'a>,
    /// For the backward pass, a `u8` per output: the first tap, row by row, that holds the maximum.
    pub winners: Option<SpanMut<'a>>,
}

fn check_max_window(check: &Check, window: Window, dims: Dims) -> Result<usize> {
    let len = window.check(check, dims)?;
    check.that(window.size <= 16, || format!("a window of {} is larger than 16", window.size))?;
    Ok(len)
}

impl MaxPool<'_> {
    fn check(&self, check: &Check) -> Result<()> {
        let len = check_max_window(check, self.window, self.dims)?;
        let dtype = check.float("input", self.input.dtype())?;
        self.input.check(check, "input", dtype, self.dims)?;
        check.span("output", &self.output, dtype, len)?;
        check.span("winners", &self.winners, DType::U8, len)
    }

    fn reference(mut self) -> Result<()> {
        let (input, channels) = (self.input.to_f64(self.dims.c)?, self.dims.c);
        let (mut output, mut winners) = (Vec::new(), Vec::new());
        for position in self.window.output(self.dims).positions() {
            for c in 0..channels {
                let taps = self.window.taps(self.dims, position);
                let (tap, value) = taps
                    .map(|(tap, pixel)| (tap, input[pixel * channels + c]))
                    .reduce(
                        |best, next| if next.1 > best.1 || next.1.is_nan() { next } else { best },
                    )
                    .unwrap_or_default();
                output.push(value);
                winners.push(tap as u8);
            }
        }
        if let Some(target) = self.winners {
            target.host()?.copy_from_slice(&winners);
        }
        self.output.store_f64(&output, false)
    }
}

/// The gradient of [`MaxPool`].
#[derive(Debug)]
pub struct MaxPoolBackward<'a> {
    /// The input's size.
    pub dims: Dims,
    /// As in the forward pass.
    pub window: Window,
    /// From the forward pass.
    pub winners: Span<'a>,
    /// The gradient of the output.
    pub grad_output: Span<'a>,
    /// The result.
    pub grad_input: InputGradient<'a>,
}

impl MaxPoolBackward<'_> {
    fn check(&self, check: &Check) -> Result<()> {
        let len = check_max_window(check, self.window, self.dims)?;
        let dtype = check.float("grad_output", self.grad_output.dtype())?;
        check.span("grad_output", self.grad_output, dtype, len)?;
        check.span("winners", self.winners, DType::U8, len)?;
        self.grad_input.check(check, dtype, self.dims)
    }

    fn reference(self) -> Result<()> {
        let (grad_output, winners) = (self.grad_output.to_f64()?, self.winners.host::<u8>()?);
        let (mut grad, channels) = (vec![0.0; self.dims.elements()], self.dims.c);
        for (at, position) in self.window.output(self.dims).positions().enumerate() {
            for (tap, pixel) in self.window.taps(self.dims, position) {
                for c in (0..channels).filter(|c| usize::from(winners[at * channels + c]) == tap) {
                    grad[pixel * channels + c] += grad_output[at * channels + c];
                }
            }
        }
        self.grad_input.store_f64(self.dims, grad)
    }
}

/// The mean of each channel over each whole image.
#[derive(Debug)]
pub struct AveragePool<'a> {
    /// The input's size.
    pub dims: Dims,
    /// The input.
    pub input: Operand<'a>,
    /// One pixel per image.
    pub output: SpanMut<'a>,
}

/// The index of the mean that element `i` belongs to.
fn mean_of(dims: Dims, i: usize) -> usize {
    i / (dims.h * dims.w * dims.c) * dims.c + i % dims.c
}

impl AveragePool<'_> {
    fn check(&self, check: &Check) -> Result<()> {
        let dtype = check.float("input", self.input.dtype())?;
        self.input.check(check, "input", dtype, self.dims)?;
        check.span("output", &self.output, dtype, self.dims.n * self.dims.c)
    }

    fn reference(mut self) -> Result<()> {
        let mut output = vec![0.0; self.output.len()];
        for (i, value) in self.input.to_f64(self.dims.c)?.into_iter().enumerate() {
            output[mean_of(self.dims, i)] += value / (self.dims.h * self.dims.w) as f64;
        }
        self.output.store_f64(&output, false)
    }
}

/// The gradient of [`AveragePool`].
#[derive(Debug)]
pub struct AveragePoolBackward<'a> {
    /// The input's size.
    pub dims: Dims,
    /// The gradient of the output.
    pub grad_output: Span<'a>,
    /// The result.
    pub grad_input: InputGradient<'a>,
}

impl AveragePoolBackward<'_> {
    fn check(&self, check: &Check) -> Result<()> {
        let dtype = check.float("grad_output", self.grad_output.dtype())?;
        self.grad_input.check(check, dtype, self.dims)?;
        check.span("grad_output", self.grad_output, dtype, self.dims.n * self.dims.c)
    }

    fn reference(self) -> Result<()> {
        let (dims, grad) = (self.dims, self.grad_output.to_f64()?);
        let share = |i| grad[mean_of(dims, i)] / (dims.h * dims.w) as f64;
        self.grad_input.store_f64(dims, (0..dims.elements()).map(share).collect())
    }
}

/// `output = nearest(input) + lateral`, the top-down step of a feature pyramid. Output row `y`
/// takes input row `y * from.h / to.h`, rounded down, and columns likewise.
#[derive(Debug)]
pub struct Upsample<'a> {
    /// The input's size.
    pub from: Dims,
    /// The output's size: the same images and channels, and no fewer rows or columns.
    pub to: Dims,
    /// The coarse maps.
    pub input: Operand<'a>,
    /// The fine maps to add. Their gradient is the output's.
    pub lateral: Option<Operand<'a>>,
    /// The result.
    pub output: SpanMut<'a>,
}

fn check_growth(check: &Check, from: Dims, to: Dims) -> Result<usize> {
    let grows = (from.n, from.c) == (to.n, to.c) && from.h <= to.h && from.w <= to.w;
    check.that(grows, || format!("{from} cannot be upsampled to {to}"))?;
    check.dims(to)
}

/// For each element of `to`, its source in `from`.
fn nearest(from: Dims, to: Dims) -> impl Iterator<Item = usize> {
    to.positions().flat_map(move |(n, y, x)| {
        let first = from.pixel(n, y * from.h / to.h, x * from.w / to.w) * from.c;
        first..first + from.c
    })
}

impl Upsample<'_> {
    fn check(&self, check: &Check) -> Result<()> {
        let dtype = check.float("input", self.input.dtype())?;
        self.input.check(check, "input", dtype, self.from)?;
        self.lateral.map_or(Ok(()), |lateral| lateral.check(check, "lateral", dtype, self.to))?;
        check.span("output", &self.output, dtype, check_growth(check, self.from, self.to)?)
    }

    fn reference(mut self) -> Result<()> {
        let input = self.input.to_f64(self.from.c)?;
        let mut output: Vec<_> = nearest(self.from, self.to).map(|i| input[i]).collect();
        if let Some(lateral) = self.lateral {
            output.iter_mut().zip(lateral.to_f64(self.to.c)?).for_each(|(a, b)| *a += b);
        }
        self.output.store_f64(&output, false)
    }
}

/// The gradient of [`Upsample`]'s input.
#[derive(Debug)]
pub struct UpsampleBackward<'a> {
    /// The input's size.
    pub from: Dims,
    /// The output's size.
    pub to: Dims,
    /// The gradient of the output.
    pub grad_output: Span<'a>,
    /// The result.
    pub grad_input: InputGradient<'a>,
}

impl UpsampleBackward<'_> {
    fn check(&self, check: &Check) -> Result<()> {
        let dtype = check.float("grad_output", self.grad_output.dtype())?;
        self.grad_input.check(check, dtype, self.from)?;
        check.span("grad_output", self.grad_output, dtype, check_growth(check, self.from, self.to)?)
    }

    fn reference(self) -> Result<()> {
        let mut grad = vec![0.0; self.from.elements()];
        for (i, value) in nearest(self.from, self.to).zip(self.grad_output.to_f64()?) {
            grad[i] += value;
        }
        self.grad_input.store_f64(self.from, grad)
    }
}
