//! Layer norm, as one kernel each way.

use std::fmt::Display;

use railkit_kernels::ops;

use super::{Gradients, Primitive};
use crate::Result;
use crate::graph::operation::{Backward, LayerNorm};
use crate::graph::{Element, Init, Node, Operation, Tensor};
use crate::program::{Label, Lowered, Lowering};

impl Tensor {
    /// A layer norm along the last axis, with `NAME.weight`, `NAME.bias` and an `eps` of 1e-5.
    pub fn layer_norm(&self, name: impl Display) -> Self {
        self.layer_norm_with(name, 1e-5)
    }

    /// A layer norm that adds `eps` to the variance.
    pub fn layer_norm_with(&self, name: impl Display, eps: f32) -> Self {
        let [gamma, beta] = [("weight", 1.0), ("bias", 0.0)].map(|(part, value)| {
            self.parameter(format_args!("{name}.{part}"), &[self.size(-1)], Init::Constant(value))
        });
        let (operation, input) = (Operation::LayerNorm(LayerNorm { eps }), self.floats());
        self.record(operation, &[&input, &gamma, &beta], self.shape(), input.element())
    }
}

impl Primitive for LayerNorm {
    fn lower(&self, node: &Node, to: &mut Lowering) -> Result<Lowered> {
        let ([input, gamma, beta], eps) = (to.stored_inputs(node)?, self.eps);
        let output = to.allocate_like(node);
        to.emit(Label::of_shape("layer norm", &node.shape), move |frame| {
            let (input, gamma, beta) = (frame.read(input)?, frame.read(gamma)?, frame.read(beta)?);
            frame.run(ops::LayerNorm { input, gamma, beta, eps, output: frame.write(output)? })
        })?;
        Ok(output.into())
    }

    fn gradients(&self, inputs: &[Tensor], _: &Tensor, grad: &Tensor) -> Gradients {
        let (input, gamma) = (&inputs[0], &inputs[1]);
        let results = [(input.shape(), input.element()), (&[2 * gamma.elements()], Element::Float)];
        let operation = Operation::LayerNormBackward(Backward(*self));
        let [of_input, of_affine] = grad.record_parts(operation, &[input, gamma, grad], results);
        [of_input].into_iter().chain(of_affine.chunk::<2>(0)).map(Some).collect()
    }
}

impl Primitive for Backward<LayerNorm> {
    fn lower(&self, node: &Node, to: &mut Lowering) -> Result<Lowered> {
        let ([input, gamma, grad], eps) = (to.stored_inputs(node)?, self.0.eps);
        let of_input = to.allocate_as(input.dtype, input.len);
        let of_affine = to.allocate(Element::Float, 2 * gamma.len);
        to.emit(Label::of_shape("layer norm backward", &to.shape(node.inputs[0])), move |frame| {
            frame.run(ops::LayerNormBackward {
                input: frame.read(input)?,
                gamma: frame.read(gamma)?,
                eps,
                grad_output: frame.read(grad)?,
                grad_input: frame.write(of_input)?,
                grad_affine: frame.write(of_affine)?,
            })
        })?;
        Ok(Lowered::Parts(vec![of_input, of_affine]))
    }
}

#[cfg(feature = "onnx")]
mod export {
    use super::*;
    use crate::onnx::Attribute::Float;
    use crate::onnx::{Export, Exported, Site};

    impl Export for LayerNorm {
        fn export(&self, to: Site) -> Result<Exported> {
            let [input, gamma, beta] = [0, 1, 2].map(|at| to.input_floats(at));
            let eps = [("epsilon", Float(self.eps))];
            Ok(Exported::floats(to.op("LayerNormalization", &[&input, &gamma, &beta], &eps)))
        }
    }
}
