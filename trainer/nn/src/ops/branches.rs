//! Parallel convolutions, which evaluation folds into one, as in RepVGG.

use railkit_kernels::ops::{ConvForward, ConvShape, Window};

use super::Primitive;
use crate::Result;
use crate::graph::operation::{FoldedConv, Source};
use crate::graph::{Conv, Node, Norm, Operation, Tensor, dims_of, elements};
use crate::program::{Label, Lowered, Lowering};

impl Tensor {
    /// The sum of parallel branches, each given by its name and an odd kernel size. A branch is a
    /// convolution `NAME.conv` and a batch norm `NAME.norm`. Evaluation runs one convolution for all.
    pub fn parallel_convs(&self, branches: &[(&str, usize)], filters: usize) -> Self {
        self.attempt(|| {
            self.check_maps("parallel_convs")?;
            let are_odd = !branches.is_empty() && branches.iter().all(|(_, size)| size % 2 == 1);
            self.check(are_odd, "parallel_convs", || {
                format!("it takes branches with odd kernel sizes, not {branches:?}")
            })?;
            if self.is_training() {
                let branch = |&(name, size): &(&str, usize)| {
                    self.scope(name, |x| x.conv("conv", Conv::new(filters, size)).norm("norm"))
                };
                return branches.iter().map(branch).reduce(|sum, branch| sum + branch);
            }
            let size = branches.iter().map(|branch| branch.1).max()?;
            let folded = branches.iter().map(|&(name, own)| {
                let (weights, bias) = self.scope(name, |x| x.folded(filters, own));
                let border = (size - own) / 2;
                (weights.pad(1, border, border).pad(2, border, border), bias)
            });
            let (weights, bias) = folded.reduce(|a, b| (a.0 + b.0, a.1 + b.1))?;
            let input = self.autocast();
            let operation =
                Operation::FoldedConv(FoldedConv { window: Window::new(size, 1, size / 2) });
            let shape = super::resized(self.shape(), 3, filters);
            Some(self.record(operation, &[&input, &weights, &bias], &shape, input.element()))
        })
    }

    /// The weights and the bias of a convolution that includes its norm.
    fn folded(&self, filters: usize, size: usize) -> (Self, Self) {
        let conv = self.declare_conv(&"conv", Conv::new(filters, size), 4);
        let norm = self.declare_norm(&"norm", Norm::default(), filters);
        let [gamma, beta, mean, variance] = [norm.weight, norm.bias, norm.mean, norm.variance]
            .map(|tensor| self.leaf(Source::Parameter(tensor), &[filters]));
        let scale = gamma / (variance + norm.eps).sqrt();
        let weights =
            self.leaf(Source::Parameter(conv.weight), &[filters, size, size, self.dims().c]);
        (weights * scale.reshape(&[filters, 1, 1, 1]), beta - mean * scale)
    }
}

impl Primitive for FoldedConv {
    fn lower(&self, node: &Node, to: &mut Lowering) -> Result<Lowered> {
        let shape =
            ConvShape::new(dims_of(&to.shape(node.inputs[0])), node.shape[3], self.window.size)
                .padding(self.window.padding);
        let ([input, weights, bias], output) = (to.stored_inputs(node)?, to.allocate_like(node));
        let products = elements(&node.shape[..3]).saturating_mul(weights.len);
        to.emit(Label::new("conv", shape).counting(products), move |frame| {
            let (input, weights) = (frame.read(input)?, frame.read(weights)?);
            let mut conv = ConvForward::new(shape, input, weights, frame.write(output)?);
            conv.bias = Some(frame.read(bias)?);
            frame.run(conv)
        })?;
        Ok(output.into())
    }
}

#[cfg(feature = "onnx")]
mod export {
    use super::*;
    use crate::onnx::{Export, Exported, Site};

    /// The weights depend on no input, so a runtime computes them once, as it loads the file.
    impl Export for FoldedConv {
        fn export(&self, to: Site) -> Result<Exported> {
            let inputs = [&*to.input_maps(0), &to.input_maps(1), &to.input_floats(2)];
            Ok(Exported::maps(to.sliding("Conv", &inputs, self.window, &[])))
        }
    }
}
