//! The sampling in deformable attention: weighted sums of bilinear reads from several feature maps.

use crate::ops::Check;
use crate::{Result, Span, SpanMut};

/// One of the feature maps that are sampled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SamplingLevel {
    /// Its rows.
    pub height: usize,
    /// Its columns.
    pub width: usize,
    /// How many of a head's points lie on it.
    pub points: usize,
}

/// The geometry of a [`DeformableSample`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SamplingShape {
    /// The number of samples.
    pub batch: usize,
    /// Each sample's queries.
    pub queries: usize,
    /// The number of heads.
    pub heads: usize,
    /// The channels of one head.
    pub width: usize,
    /// The maps, in the order of their cells and of their points.
    pub levels: Vec<SamplingLevel>,
}

impl SamplingShape {
    /// The cells of all maps of one sample.
    pub fn cells(&self) -> usize {
        let cells = self.levels.iter().map(|level| level.height.saturating_mul(level.width));
        cells.fold(0, usize::saturating_add)
    }

    /// The points of one head of one query.
    pub fn points(&self) -> usize {
        self.levels.iter().map(|level| level.points).fold(0, usize::saturating_add)
    }

    /// For each point of a head, its map and that map's first cell.
    pub(crate) fn maps_of_points(&self) -> Vec<(SamplingLevel, usize)> {
        // Without locations, no argument's length bounds the number of points.
        if [self.batch, self.queries, self.heads].contains(&0) {
            return Vec::new();
        }
        let (mut maps, mut first) = (Vec::new(), 0);
        for &level in &self.levels {
            maps.extend(std::iter::repeat_n((level, first), level.points));
            first += level.height * level.width;
        }
        maps
    }
}

/// What both passes read.
#[derive(Clone, Copy, Debug)]
pub struct SamplingInputs<'a> {
    /// The geometry.
    pub shape: &'a SamplingShape,
    /// The maps, laid out as sample, cell, head, channel.
    pub value: Span<'a>,
    /// `f32` pairs of x and y, laid out as sample, query, head, point. A map reaches from 0 to 1,
    /// and is zero outside.
    pub locations: Span<'a>,
    /// One `f32` for each location.
    pub weights: Span<'a>,
}

impl SamplingInputs<'_> {
    /// Returns the number of elements in the result.
    fn check(&self, check: &Check) -> Result<usize> {
        let (shape, &SamplingShape { batch, queries, heads, width, .. }) = (self.shape, self.shape);
        let points = check.elements(&[batch, queries, heads, shape.points()])?;
        check.floats(
            "value",
            self.value,
            check.elements(&[batch, shape.cells(), heads, width])?,
        )?;
        check.f32("locations", self.locations, 2 * points)?;
        check.f32("weights", self.weights, points)?;
        check.elements(&[batch, queries, heads, width])
    }

    /// Visits each of the four cells around each point: the point's index, where its head starts in
    /// the result and in the value, and the cell's share with its slopes along x and y.
    fn for_each_cell(&self, mut visit: impl FnMut(usize, [usize; 2], [f64; 3])) -> Result<()> {
        let (&SamplingShape { queries, heads, width, .. }, cells) =
            (self.shape, self.shape.cells());
        let maps = self.shape.maps_of_points();
        for (point, location) in self.locations.to_f64()?.chunks(2).enumerate() {
            let (row, (level, first)) = (point / maps.len(), maps[point % maps.len()]);
            let (columns, rows) = (level.width as f64, level.height as f64);
            let (x, y) = (location[0] * columns - 0.5, location[1] * rows - 0.5);
            for (right, down) in [(0.0, 0.0), (1.0, 0.0), (0.0, 1.0), (1.0, 1.0)] {
                let (cell_x, cell_y) = (x.floor() + right, y.floor() + down);
                if (0.0..columns).contains(&cell_x) && (0.0..rows).contains(&cell_y) {
                    let cell = row / (queries * heads) * cells
                        + first
                        + (cell_y * columns + cell_x) as usize;
                    let (along_x, along_y) = (1.0 - (x - cell_x).abs(), 1.0 - (y - cell_y).abs());
                    let slope_x = (2.0 * right - 1.0) * columns * along_y;
                    let slope_y = (2.0 * down - 1.0) * rows * along_x;
                    let starts = [row * width, (cell * heads + row % heads) * width];
                    visit(point, starts, [along_x * along_y, slope_x, slope_y]);
                }
            }
        }
        Ok(())
    }
}

/// For each head of each query, the sum over its points of `weight * bilinear(value, location)`.
#[derive(Debug)]
pub struct DeformableSample<'a> {
    /// What it reads.
    pub inputs: SamplingInputs<'a>,
    /// The result, laid out as sample, query, head, channel.
    pub output: SpanMut<'a>,
}

impl DeformableSample<'_> {
    pub(super) fn check(&self, check: &Check) -> Result<()> {
        check.floats("output", &self.output, self.inputs.check(check)?)
    }

    pub(super) fn reference(mut self) -> Result<()> {
        let (value, weights) = (self.inputs.value.to_f64()?, self.inputs.weights.to_f64()?);
        let (mut output, width) = (vec![0.0; self.output.len()], self.inputs.shape.width);
        self.inputs.for_each_cell(|point, [row, cell], [share, ..]| {
            (0..width).for_each(|c| output[row + c] += weights[point] * share * value[cell + c]);
        })?;
        self.output.store_f64(&output, false)
    }
}

/// The gradients of a [`DeformableSample`].
#[derive(Debug)]
pub struct DeformableSampleBackward<'a> {
    /// The inputs of the forward pass.
    pub inputs: SamplingInputs<'a>,
    /// The gradient of its output.
    pub grad_output: Span<'a>,
    /// The gradients of the value, the locations and the weights.
    pub gradients: [SpanMut<'a>; 3],
}

impl DeformableSampleBackward<'_> {
    pub(super) fn check(&self, check: &Check) -> Result<()> {
        check.floats("grad_output", self.grad_output, self.inputs.check(check)?)?;
        let SamplingInputs { value, locations, weights, .. } = self.inputs;
        let mut gradients = self.gradients.iter().zip([value, locations, weights]);
        gradients.try_for_each(|(gradient, of)| check.floats("gradients", gradient, of.len()))
    }

    pub(super) fn reference(mut self) -> Result<()> {
        let (value, weights) = (self.inputs.value.to_f64()?, self.inputs.weights.to_f64()?);
        let grad = self.grad_output.to_f64()?;
        let mut gradients = self.gradients.each_ref().map(|gradient| vec![0.0; gradient.len()]);
        self.inputs.for_each_cell(|point, [row, cell], [share, slope_x, slope_y]| {
            for c in 0..self.inputs.shape.width {
                let product = grad[row + c] * value[cell + c];
                gradients[0][cell + c] += weights[point] * share * grad[row + c];
                gradients[1][2 * point] += weights[point] * slope_x * product;
                gradients[1][2 * point + 1] += weights[point] * slope_y * product;
                gradients[2][point] += share * product;
            }
        })?;
        let mut targets = self.gradients.iter_mut().zip(&gradients);
        targets.try_for_each(|(target, values)| target.store_f64(values, false))
    }
}
