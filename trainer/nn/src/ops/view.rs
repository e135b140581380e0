//! The same elements in another arrangement or type. None of these copies, unless a kernel that
//! reads the result needs it in one piece.

use super::pointwise::expanded;
use super::{Gradients, Primitive, broadcast, resized};
use crate::Result;
use crate::graph::operation::View;
use crate::graph::{Element, Node, Operation, Tensor, elements};
use crate::program::{Formula, Lowered, Lowering};

impl Tensor {
    /// The same elements, in row-major order, in another shape.
    pub fn reshape(&self, shape: &[usize]) -> Self {
        self.require(elements(shape) == self.elements(), &"reshape", || {
            format!(
                "the shapes {:?} and {shape:?} differ in their number of elements",
                self.shape()
            )
        });
        if shape == self.shape() { self.clone() } else { self.view(View::Reshape, shape) }
    }

    /// Merges the axes from `first` to `last`. `flatten(1, 2)` turns feature maps into tokens.
    pub fn flatten(&self, first: isize, last: isize) -> Self {
        self.attempt(|| {
            let shape = self.shape();
            let first = self.axis("flatten", first)?;
            let last = self.axis("flatten", last)?;
            self.check(first <= last, "flatten", || format!("axis {first} comes after {last}"))?;
            Some(self.reshape(
                &[&shape[..first], &[elements(&shape[first..=last])], &shape[last + 1..]].concat(),
            ))
        })
    }

    /// Inserts an axis of size one, which becomes `axis`.
    pub fn unsqueeze(&self, axis: isize) -> Self {
        self.attempt(|| {
            let mut shape = self.shape().to_vec();
            shape.insert(self.axis_among(shape.len() + 1, "unsqueeze", axis)?, 1);
            Some(self.reshape(&shape))
        })
    }

    /// Removes an axis of size one.
    pub fn squeeze(&self, axis: isize) -> Self {
        self.attempt(|| {
            let mut shape = self.shape().to_vec();
            self.check(shape.remove(self.axis("squeeze", axis)?) == 1, "squeeze", || {
                format!("axis {axis} of {:?} is not of size one", self.shape())
            })?;
            Some(self.reshape(&shape))
        })
    }

    /// Repeats along new first axes and along those of size one.
    pub fn expand(&self, shape: &[usize]) -> Self {
        let fits = broadcast(self.shape(), shape).is_some_and(|both| both == shape);
        self.require(fits, &"expand", || {
            format!("{:?} does not broadcast to {shape:?}", self.shape())
        });
        if shape == self.shape() { self.clone() } else { self.view(View::Expand, shape) }
    }

    /// Makes `axes[i]` the axis `i`.
    pub fn permute(&self, axes: &[usize]) -> Self {
        let rank = self.shape().len();
        self.attempt(|| {
            let is_order = axes.len() == rank && (0..rank).all(|axis| axes.contains(&axis));
            self.check(is_order, "permute", || {
                format!("{axes:?} is no order of the axes of {:?}", self.shape())
            })?;
            let shape: Vec<_> = axes.iter().map(|&axis| self.shape()[axis]).collect();
            Some(self.view(View::Permute(axes.into()), &shape))
        })
    }

    /// Swaps two axes.
    pub fn transpose(&self, a: isize, b: isize) -> Self {
        self.attempt(|| {
            let mut axes = Vec::from_iter(0..self.shape().len());
            axes.swap(self.axis("transpose", a)?, self.axis("transpose", b)?);
            Some(self.permute(&axes))
        })
    }

    /// The `len` elements from `start` on along an axis.
    pub fn narrow(&self, axis: isize, start: usize, len: usize) -> Self {
        self.attempt(|| {
            let axis = self.axis("narrow", axis)?;
            let (shape, size) = (resized(self.shape(), axis, len), self.shape()[axis]);
            self.check(start <= size && len <= size - start, "narrow", || {
                format!("{shape:?}, from {start} on, does not lie within {:?}", self.shape())
            })?;
            (len < size).then(|| self.view(View::Narrow { axis, start }, &shape))
        })
    }

    /// The elements at `index` of an axis, which goes.
    pub fn select(&self, axis: isize, index: usize) -> Self {
        self.narrow(axis, index, 1).squeeze(axis)
    }

    /// Cuts an axis into `N` equal parts.
    pub fn chunk<const N: usize>(&self, axis: isize) -> [Self; N] {
        let size = self.size(axis);
        self.require(size.is_multiple_of(N), &"chunk", || {
            format!("axis {axis} of {:?} makes no {N} equal parts", self.shape())
        });
        std::array::from_fn(|part| self.narrow(axis, part * (size / N), size / N))
    }

    /// The same values, through which no gradient flows.
    pub fn detach(&self) -> Self {
        self.view(View::Detach, self.shape())
    }

    /// The same values as another type. An index is rounded down, and all but zero is true.
    pub fn cast(&self, element: Element) -> Self {
        match element {
            _ if element == self.element() => self.clone(),
            Element::Bool => self.logical_not().logical_not(),
            Element::Index if self.element().is_float() => self.floor().retyped(element),
            _ => self.retyped(element),
        }
    }

    pub(crate) fn retyped(&self, element: Element) -> Self {
        self.record(Operation::View(View::Cast), &[self], self.shape(), element)
    }

    /// As a float, for the operations that take nothing else.
    pub(super) fn floats(&self) -> Self {
        if self.element().is_float() { self.clone() } else { self.cast(Element::Float) }
    }

    fn view(&self, view: View, shape: &[usize]) -> Self {
        self.record(Operation::View(view), &[self], shape, self.element())
    }
}

impl Primitive for View {
    fn lower(&self, node: &Node, to: &mut Lowering) -> Result<Lowered> {
        let (input, shape) = (node.inputs[0], &node.shape[..]);
        Ok(Lowered::Formula(match *self {
            Self::Reshape => match to.formula(input)?.reshape(shape) {
                Some(formula) => formula,
                None => Formula::stored(shape, to.stored(input)?),
            },
            Self::Expand => expanded(to, input, shape)?,
            Self::Permute(ref axes) => to.formula(input)?.permute(axes),
            Self::Narrow { axis, start } => to.formula(input)?.narrow(axis, start, shape[axis]),
            Self::Cast | Self::Detach => to.formula(input)?,
        }))
    }

    fn gradients(&self, inputs: &[Tensor], _: &Tensor, grad: &Tensor) -> Gradients {
        let shape = inputs[0].shape();
        vec![match *self {
            Self::Reshape => Some(grad.reshape(shape)),
            Self::Expand => Some(grad.sum_to(shape)),
            Self::Permute(ref axes) => {
                let mut inverse = Vec::from_iter(0..axes.len());
                inverse.sort_by_key(|&axis| axes[axis]);
                Some(grad.permute(&inverse))
            }
            Self::Narrow { axis, start } => {
                Some(grad.pad(axis as isize, start, shape[axis] - start - grad.shape()[axis]))
            }
            Self::Cast => Some(grad.clone()),
            Self::Detach => None,
        }]
    }
}

#[cfg(feature = "onnx")]
mod export {
    use super::*;
    use crate::onnx::Attribute::Ints;
    use crate::onnx::{Export, Exported, Site};

    impl Export for View {
        fn export(&self, to: Site) -> Result<Exported> {
            let kind = to.kind(0);
            let input = || to.input_as(0, kind, false);
            let name = match *self {
                Self::Reshape => to.reshape(&input()),
                Self::Expand => to.op("Expand", &[&input(), &to.shape()], &[]),
                Self::Permute(ref axes) => to.op("Transpose", &[&input()], &[("perm", Ints(axes))]),
                Self::Narrow { axis, start } => {
                    let end = start + to.fixed_size(axis)?;
                    let [start, end, axis] = [start, end, axis].map(|number| to.ints(&[number]));
                    to.op("Slice", &[&input(), &start, &end, &axis], &[])
                }
                // Each reader converts to the type that it needs.
                Self::Cast | Self::Detach => return Ok(to.input(0)),
            };
            Ok(Exported { name, kind, channels_first: false })
        }
    }
}
