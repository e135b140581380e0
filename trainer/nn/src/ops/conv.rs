//! Convolutions, and linear layers, which run as 1x1 convolutions.

use std::fmt::Display;

use railkit_kernels::ops::{Dims, Window};

use super::resized;
use crate::graph::operation::ConvLayer;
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

    /// `rank` is that of the weights in a state dict.
    pub(super) fn declare_conv(&self, name: &dyn Display, conv: Conv, rank: usize) -> ConvLayer {
        let window = Window::new(conv.kernel, conv.stride, conv.padding);
        let mut layer = ConvLayer { window, filters: conv.filters, weight: 0, bias: None };
        let (Dims { n, h, w, c }, mut recorder) =
            (layer.shape(self.dims()).weights(), self.recorder());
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
        let stays_f32 = self.recorder().without_autocast;
        let input = self.cast(if stays_f32 { Element::Float } else { Element::Activation });
        self.record(Operation::Conv(layer), &[&input], shape, input.element())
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
            let (weight, bias) =
                (to.tensor(self.weight)?, self.bias.map(|bias| to.tensor(bias)).transpose()?);
            if to.declaration(self.weight).shape.len() == 2 {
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
