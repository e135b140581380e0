//! The layers that the encoder and the decoder share.

use std::fmt::Display;

use railkit_nn::{Conv, Element, Init, Linear, Tensor};

use crate::Activation;

/// The least probability that [`logit`] tells from zero.
const LOGIT_FLOOR: f32 = 1e-5;

pub(super) fn conv_norm(x: &Tensor, name: impl Display, conv: Conv) -> Tensor {
    x.scope(name, |x| x.conv("conv", conv).norm("norm"))
}

/// A layer that starts at zero, so that it changes nothing at first.
pub(super) fn zeroed(outputs: usize) -> Linear {
    Linear::new(outputs).init(Init::Constant(0.0)).bias_at(0.0)
}

/// The cast comes here so that all the layers which read the sum share one copy of it.
pub(super) fn placed(tokens: &Tensor, positions: &Tensor) -> Tensor {
    (tokens + positions).cast(Element::Activation)
}

/// The settings of a transformer layer whose norms follow its blocks.
#[derive(Clone, Copy)]
pub(super) struct Transformer {
    pub heads: usize,
    pub hidden: usize,
    pub activation: Activation,
    pub dropout: f32,
}

impl Transformer {
    /// PyTorch's `MultiheadAttention` with its residual and norm. The values get no positions.
    pub fn self_attention(
        self,
        x: &Tensor,
        positions: &Tensor,
        blocked: Option<&Tensor>,
    ) -> Tensor {
        let width = x.size(-1);
        let attended = x.scope("self_attn", |x| {
            let weights = x.parameter("in_proj_weight", &[3 * width, width], Init::XavierUniform);
            let biases = x.parameter("in_proj_bias", &[3 * width], Init::Constant(0.0));
            let (weights, biases) = (weights.chunk::<3>(0), biases.chunk::<3>(0));
            let (placed, plain) = (placed(x, positions), x.cast(Element::Activation));
            let [query, key, value] = [(&placed, 0), (&placed, 1), (&plain, 2)]
                .map(|(tokens, at)| tokens.linear_using(&weights[at], &biases[at]));
            let attended = query.attention([&key, &value], self.heads, blocked, self.dropout);
            attended.linear_with("out_proj", Linear::new(width).bias_at(0.0))
        });
        (x + attended.dropout(self.dropout)).layer_norm("norm1")
    }

    /// Two linear layers with their residual and the norm `norm`.
    pub fn feed_forward(self, x: &Tensor, norm: &str, init: Option<Init>) -> Tensor {
        let linear = |outputs| match init {
            Some(init) => Linear::new(outputs).init(init),
            None => Linear::new(outputs),
        };
        let hidden = self.activation.apply(&x.linear_with("linear1", linear(self.hidden)));
        let result = hidden.dropout(self.dropout).linear_with("linear2", linear(x.size(-1)));
        (x + result.dropout(self.dropout)).layer_norm(norm)
    }
}

/// The inverse of the sigmoid, which stays finite at 0 and 1.
pub(super) fn logit(x: &Tensor) -> Tensor {
    (x.clamp(LOGIT_FLOOR, 1.0) / (1.0 - x).clamp(LOGIT_FLOOR, 1.0)).log()
}
