//! Convolutions, and linear layers, which run as 1x1 convolutions.

use std::fmt::Display;

use railkit_kernels::ops::{Dims, Window};

use super::resized;
use crate::graph::operation::{ConvLayer, Source, View};
use crate::graph::{Conv, Element, Freeze, Init, Linear, Operation, Tensor};

impl Tensor {
    /// A convolution of feature maps, with the tensors `NAME.weight` and perhaps `NAME.bias`.
    pub fn conv(&self, name: impl Display, conv: Conv) -> Self {
        self.attempt(|| {
            self.check_window(&name, Window::new(conv.kernel, conv.stride, conv.padding))?;
            let layer = self.declare_conv(&name, conv, 4);
            let Dims { n, h, w, c } = layer.shape(self.dims()).output();
            Some(self.apply(layer, &[n, h, w, c]))
        })
    }

    /// A linear layer with a bias, along the last axis.
    pub fn linear(&self, name: impl Display, outputs: usize) -> Self {
        self.linear_with(name, Linear::new(outputs))
    }

    /// A linear layer with other settings.
    pub fn linear_with(&self, name: impl Display, Linear(conv): Linear) -> Self {
        self.attempt(|| {
            let axis = self.axis(&name.to_string(), -1)?;
            let layer = self.declare_conv(&name, conv, 2);
            let shape = resized(self.shape(), axis, conv.filters?);
            Some(if self.elements() == 0 {
                self.full(&shape, 0.0)
            } else {
                self.apply(layer, &shape)
            })
        })
    }

    /// PyTorch's `F.linear`. It runs as a linear layer if `weight` and `bias` are the same rows of two
    /// [parameters](Self::parameter), as in `MultiheadAttention`.
    pub fn linear_using(&self, weight: &Self, bias: &Self) -> Self {
        let rows = [weight, bias].map(Self::parameter_rows);
        match (rows, weight.shape(), self.shape()) {
            (
                [Some((of_weight, first)), Some((of_bias, same))],
                &[filters, depth],
                &[.., given],
            ) if (first, depth) == (same, given)
                && bias.shape() == [filters]
                && self.elements().min(filters) > 0 =>
            {
                let layer = ConvLayer {
                    window: Window::new(1, 1, 0),
                    filters: Some(filters),
                    weight: of_weight,
                    bias: Some(of_bias),
                    first_filter: Some(first),
                };
                self.apply(layer, &resized(self.shape(), self.shape().len() - 1, filters))
            }
            _ => self.matmul(&weight.transpose(0, 1)) + bias,
        }
    }

    /// The parameter that this is a run of rows of, and the first of them.
    fn parameter_rows(&self) -> Option<(usize, usize)> {
        let recorder = self.recorder();
        let node = recorder.nodes.get(self.node)?;
        let (whole, first) = match node.operation {
            Operation::View(View::Narrow { axis: 0, start }) => {
                (&recorder.nodes[node.inputs[0]], start)
            }
            _ => (node, 0),
        };
        let Operation::Source(Source::Parameter(index)) = whole.operation else { return None };
        Some((index, first))
    }

    /// `rank` is that of the weights in a state dict.
    pub(super) fn declare_conv(&self, name: &dyn Display, conv: Conv, rank: usize) -> ConvLayer {
        let window = Window::new(conv.kernel, conv.stride, conv.padding);
        let mut layer =
            ConvLayer { window, filters: conv.filters, weight: 0, bias: None, first_filter: None };
        let Dims { n, h, w, c } = layer.shape(self.dims()).weights();
        let mut recorder = self.recorder();
        let default = Init::Uniform((c as f32 * h as f32 * w as f32).sqrt().recip());
        let role = recorder.role(Freeze::Everything);
        let mut declare = |part, shape: &[usize], init: Option<Init>| {
            let name = format_args!("{name}.{part}");
            recorder.declare(name, shape, role, init.unwrap_or(default), shape.len() == 4)
        };
        layer.weight = declare("weight", &[n, c, h, w][..rank], conv.init);
        layer.bias = conv.has_bias.then(|| declare("bias", &[n], conv.bias_init));
        layer
    }

    fn apply(&self, layer: ConvLayer, shape: &[usize]) -> Self {
        let input = self.autocast();
        self.record(Operation::Conv(layer), &[&input], shape, input.element())
    }

    /// In the type that a convolution computes in.
    pub(super) fn autocast(&self) -> Self {
        let stays_f32 = self.recorder().without_autocast;
        self.cast(if stays_f32 { Element::Float } else { Element::Activation })
    }

    pub(super) fn check_maps(&self, layer: impl Display) -> Option<()> {
        self.check(self.shape().len() == 4 && self.elements() > 0, layer, || {
            format!(
                "it takes feature maps of [images, rows, columns, channels], not {:?}",
                self.shape()
            )
        })
    }

    pub(super) fn check_window(&self, layer: &dyn Display, window: Window) -> Option<()> {
        self.check_maps(layer)?;
        let (Window { size, stride, padding, .. }, output) = (window, window.output(self.dims()));
        self.check(padding < size && output.h > 0 && output.w > 0, layer, || {
            let window = format!("size {size}, stride {stride} and padding {padding}");
            format!("a window of {window} does not fit an input of {}", self.dims())
        })
    }
}

#[cfg(feature = "onnx")]
mod export {
    use super::*;
    use crate::Result;
    use crate::onnx::Attribute::Int;
    use crate::onnx::{Export, Exported, Site};

    impl Export for ConvLayer {
        fn export(&self, to: Site) -> Result<Exported> {
            let own = |tensor: usize| -> Result<String> {
                let (whole, rows) = (to.tensor(tensor)?, to.declaration(tensor).shape[0]);
                if self.first_filter.is_none() {
                    return Ok(whole);
                }
                let rows = self.own(rows, 1);
                let [start, end, axis] = [rows.start, rows.end, 0].map(|it| to.ints(&[it]));
                Ok(to.op("Slice", &[&whole, &start, &end, &axis], &[]))
            };
            let (weight, bias) = (own(self.weight)?, self.bias.map(own).transpose()?);
            if to.declaration(self.weight).shape.len() == 2 {
                // A classifier's head takes the form that PyTorch writes, since OpenCV knows no other.
                if to.is_channels_first(0) && matches!(to.input_shape(0), [_, 1, 1, _]) {
                    let rows = to.op("Flatten", &[&to.input_maps(0)], &[]);
                    let inputs =
                        Vec::from_iter([&*rows, &*weight].into_iter().chain(bias.as_deref()));
                    let product = to.op("Gemm", &inputs, &[("transB", Int(1))]);
                    return Ok(Exported::floats(to.reshape(&product)));
                }
                let weight = to.op("Transpose", &[&weight], &[]);
                let product = to.op("MatMul", &[&to.input_floats(0), &weight], &[]);
                let sum = bias.map(|bias| to.op("Add", &[&product, &bias], &[]));
                return Ok(Exported::floats(sum.unwrap_or(product)));
            }
            let (maps, groups) = (to.input_maps(0), self.filters.map_or(to.node.shape[3], |_| 1));
            let inputs: Vec<_> = [&*maps, &*weight].into_iter().chain(bias.as_deref()).collect();
            Ok(Exported::maps(to.sliding("Conv", &inputs, self.window, &[("group", Int(groups))])))
        }
    }
}
