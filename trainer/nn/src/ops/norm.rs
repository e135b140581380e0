//! Batch norm.

use std::fmt::Display;

use crate::graph::operation::NormLayer;
use crate::graph::{Freeze, Init, Norm, Operation, Role, Tensor};

impl Tensor {
    /// A batch norm over all axes but the last, with PyTorch's defaults and its five tensors.
    pub fn norm(&self, name: impl Display) -> Self {
        self.norm_with(name, Norm::default())
    }

    /// A batch norm with other settings.
    pub fn norm_with(&self, name: impl Display, norm: Norm) -> Self {
        self.require(self.shape().len() > 1 && self.elements() > 0, &name, || {
            format!("it takes a batch that is not empty, not {:?}", self.shape())
        });
        let (layer, input) = (self.declare_norm(&name, norm, self.dims().c), self.floats());
        self.record(Operation::Norm(layer), &[&input], self.shape(), input.element())
    }

    pub(super) fn declare_norm(
        &self,
        name: &dyn Display,
        norm: Norm,
        channels: usize,
    ) -> NormLayer {
        let Norm { momentum, eps, gain, has_counter, always_tracks } = norm;
        let mut recorder = self.recorder();
        let learnt = recorder.role(Freeze::Norms);
        let mut declare = |part, shape: &[usize], role, value| {
            recorder.declare(
                format_args!("{name}.{part}"),
                shape,
                role,
                Init::Constant(value),
                false,
            )
        };
        NormLayer {
            weight: declare("weight", &[channels], learnt, gain),
            bias: declare("bias", &[channels], learnt, 0.0),
            mean: declare("running_mean", &[channels], Role::Statistic, 0.0),
            variance: declare("running_var", &[channels], Role::Statistic, 1.0),
            batches: has_counter.then(|| declare("num_batches_tracked", &[], Role::Counter, 0.0)),
            momentum,
            eps,
            frozen: learnt == Role::Frozen && !always_tracks,
        }
    }
}

#[cfg(feature = "onnx")]
mod export {
    use super::*;
    use crate::Result;
    use crate::onnx::Attribute::Float;
    use crate::onnx::{Export, Exported, Site};

    /// It is left unfused: runtimes fold norms themselves.
    impl Export for NormLayer {
        fn export(&self, to: Site) -> Result<Exported> {
            let (weight, bias) = (to.tensor(self.weight)?, to.tensor(self.bias)?);
            let (mean, variance) = (to.tensor(self.mean)?, to.tensor(self.variance)?);
            if to.node.shape.len() == 4 {
                let inputs = [&*to.input_maps(0), &weight, &bias, &mean, &variance];
                return Ok(Exported::maps(to.op(
                    "BatchNormalization",
                    &inputs,
                    &[("epsilon", Float(self.eps))],
                )));
            }
            let op = |operator, inputs: &[&str]| to.op(operator, inputs, &[]);
            let deviation = op("Sqrt", &[&op("Add", &[&variance, &to.number(self.eps)])]);
            let centred = op("Sub", &[&to.input_floats(0), &mean]);
            let scaled = op("Mul", &[&centred, &op("Div", &[&weight, &deviation])]);
            Ok(Exported::floats(op("Add", &[&scaled, &bias])))
        }
    }
}
