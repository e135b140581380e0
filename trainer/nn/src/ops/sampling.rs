//! The sampling in deformable attention: fused, and by its plain definition.

use railkit_kernels::ops::{self, SamplingInputs, SamplingLevel, SamplingShape};

use super::{Gradients, Primitive};
use crate::Result;
use crate::graph::operation::{Backward, GridSample, Sampling};
use crate::graph::{Element, Node, Operation, Tensor};
use crate::program::{Frame, Label, Lowered, Lowering, Value};

impl Tensor {
    /// Weighted sums of bilinear reads from these values, `[images, cells, heads, width]`, which
    /// hold the cells of each of `levels` in turn. The result is `[images, queries, heads, width]`.
    ///
    /// `weights` is `[images, queries, heads, points]`, with the points of each level in turn.
    /// `locations` has a further axis with x and y. A map reaches from 0 to 1, and is zero outside.
    pub fn deformable_sample(
        &self,
        levels: &[SamplingLevel],
        locations: &Self,
        weights: &Self,
    ) -> Self {
        self.attempt(|| {
            let (own, given) = (self.shape(), weights.shape());
            let shape = (own.len() == 4 && given.len() == 4).then(|| geometry(levels, own, given));
            let fits = shape.as_ref().is_some_and(|it| {
                own[1] == it.cells()
                    && given == [it.batch, it.queries, it.heads, it.points()]
                    && locations.shape() == [given, &[2]].concat()
                    && levels.iter().all(|level| level.height > 0 && level.width > 0)
            });
            self.check(fits, "deformable_sample", || {
                format!(
                    "values of {own:?}, locations of {:?} and weights of {given:?} do not fit \
                     {levels:?}",
                    locations.shape()
                )
            })?;
            let (value, shape) = (self.floats(), shape?);
            let [locations, weights] = [locations, weights].map(|it| it.cast(Element::Float));
            if self.is_exporting() {
                let is_plain = self.recorder().without_grid_sample;
                let sample = if is_plain { Self::plain_sample } else { Self::grid_sample };
                return Some(sample(&value, &shape, &locations, &weights));
            }
            let operation = Operation::Sampling(Sampling { levels: levels.into() });
            let result = [shape.batch, shape.queries, shape.heads, shape.width];
            Some(self.record(operation, &[&value, &locations, &weights], &result, value.element()))
        })
    }

    /// Each head counts as an image of its own.
    fn grid_sample(&self, shape: &SamplingShape, locations: &Self, weights: &Self) -> Self {
        let SamplingShape { batch, queries, heads, width, .. } = *shape;
        let [value, grid, weights] = [self, &(locations * 2.0 - 1.0), &weights.unsqueeze(-1)]
            .map(|it| it.transpose(1, 2).flatten(0, 1));
        let (mut reads, mut cell, mut point) = (Vec::new(), 0, 0);
        for &SamplingLevel { height, width: columns, points } in &shape.levels {
            let maps = value.narrow(1, cell, height * columns);
            let maps = maps.reshape(&[batch * heads, height, columns, width]);
            let grid = grid.narrow(2, point, points);
            let read = [batch * heads, queries, points, width];
            reads.push(self.record(
                Operation::GridSample(GridSample),
                &[&maps, &grid],
                &read,
                self.element(),
            ));
            (cell, point) = (cell + height * columns, point + points);
        }
        let sums = (Self::cat(&reads, 2) * weights).sum(2);
        sums.reshape(&[batch, heads, queries, width]).transpose(1, 2).cast(self.element())
    }

    fn plain_sample(&self, shape: &SamplingShape, locations: &Self, weights: &Self) -> Self {
        let SamplingShape { batch, queries, heads, width, .. } = *shape;
        // For each point, its map's columns, rows and first cell.
        let (mut maps, mut first) = (Vec::new(), 0);
        for level in &shape.levels {
            maps.extend(std::iter::repeat_n([level.width, level.height, first], level.points));
            first += level.height * level.width;
        }
        let [columns, rows, first] =
            [0, 1, 2].map(|at| self.indices(&[maps.len()], maps.iter().map(|map| map[at])));
        let [value, locations, weights] = [self, locations, weights].map(|it| it.transpose(1, 2));
        let x = locations.select(-1, 0) * &columns - 0.5;
        let y = locations.select(-1, 1) * &rows - 0.5;
        let corners =
            [(0.0, 0.0), (1.0, 0.0), (0.0, 1.0), (1.0, 1.0)].map(|(right, down): (f32, f32)| {
                let (column, row) = (x.floor() + right, y.floor() + down);
                let within = |at: &Self, len: &Self| at.gt(-1.0).minimum(at.lt(len));
                let is_inside = within(&column, &columns).minimum(within(&row, &rows));
                let share = (1.0 - (&x - &column).abs()) * (1.0 - (&y - &row).abs()) * &weights;
                let cells = is_inside.where_cond(&first + row * &columns + column, 0.0);
                let read = value.gather(2, &cells.cast(Element::Index).flatten(2, 3));
                read.reshape(&[batch, heads, queries, maps.len(), width])
                    * is_inside.where_cond(share, 0.0).unsqueeze(-1)
            });
        let [a, b, c, d] = corners;
        (a + b + c + d).sum(3).transpose(1, 2).cast(self.element())
    }
}

fn geometry(levels: &[SamplingLevel], value: &[usize], weights: &[usize]) -> SamplingShape {
    let (batch, queries, heads, width) = (value[0], weights[1], value[2], value[3]);
    SamplingShape { batch, queries, heads, width, levels: levels.into() }
}

fn read<'a, 'f: 'a>(
    frame: &Frame<'f>,
    shape: &'a SamplingShape,
    inputs: [Value; 3],
) -> Result<SamplingInputs<'a>> {
    let [value, locations, weights] = inputs.map(|input| frame.read(input));
    Ok(SamplingInputs { shape, value: value?, locations: locations?, weights: weights? })
}

impl Sampling {
    fn shape(&self, node: &Node, to: &Lowering) -> SamplingShape {
        geometry(&self.levels, &to.shape(node.inputs[0]), &to.shape(node.inputs[2]))
    }
}

impl Primitive for Sampling {
    fn lower(&self, node: &Node, to: &mut Lowering) -> Result<Lowered> {
        let shape = self.shape(node, to);
        let inputs = to.stored_inputs(node)?;
        let output = to.allocate_like(node);
        to.emit(Label::of_shape("deformable sampling", &node.shape), move |frame| {
            let inputs = read(frame, &shape, inputs)?;
            frame.run(ops::DeformableSample { inputs, output: frame.write(output)? })
        })?;
        Ok(output.into())
    }

    fn gradients(&self, inputs: &[Tensor], _: &Tensor, grad: &Tensor) -> Gradients {
        grad.fused_gradients(Operation::SamplingBackward(Backward(self.clone())), inputs)
    }
}

impl Primitive for Backward<Sampling> {
    fn lower(&self, node: &Node, to: &mut Lowering) -> Result<Lowered> {
        let shape = self.0.shape(node, to);
        let [value, locations, weights, grad] = to.stored_inputs(node)?;
        let inputs = [value, locations, weights];
        let results = inputs.map(|input| to.allocate_as(input.dtype, input.len));
        let label = Label::of_shape("deformable sampling backward", &to.shape(node.inputs[3]));
        to.emit(label, move |frame| {
            let [value, locations, weights] = results.map(|result| frame.write(result));
            let (inputs, grad_output) = (read(frame, &shape, inputs)?, frame.read(grad)?);
            frame.run(ops::DeformableSampleBackward {
                inputs,
                grad_output,
                gradients: [value?, locations?, weights?],
            })
        })?;
        Ok(Lowered::Parts(results.into()))
    }
}

#[cfg(feature = "onnx")]
mod export {
    use super::*;
    use crate::onnx::{Export, Exported, Site};

    /// ONNX's defaults are bilinear reads, zeros outside, and cells that reach to the edges.
    impl Export for GridSample {
        fn export(&self, to: Site) -> Result<Exported> {
            Ok(Exported::maps(to.op("GridSample", &[&to.input_maps(0), &to.input_floats(1)], &[])))
        }
    }
}
