//! Multi-head attention: fused, so that its scores are never stored, and by its plain definition.

use railkit_kernels::ops::{self, AttentionInputs, AttentionMask, AttentionShape};

use super::{Gradients, Primitive};
use crate::Result;
use crate::graph::operation::{Attention, Backward};
use crate::graph::{Element, Node, Operation, Tensor, elements};
use crate::program::{Frame, Label, Lowered, Lowering, Value};

impl Tensor {
    /// Scaled dot-product attention of these queries, `[images, queries, channels]`, over keys and
    /// values of `[images, keys, channels]`. The channels are divided among the `heads`.
    ///
    /// `blocked` is true for the keys that a query may not see, and broadcasts to
    /// `[images, queries, keys]`. A query that sees none gives zeros. `dropout` is that of the weights.
    /// With it, or with more than 64 channels a head, all the scores are stored.
    pub fn attention(
        &self,
        [key, value]: [&Self; 2],
        heads: usize,
        blocked: Option<&Self>,
        dropout: f32,
    ) -> Self {
        self.attempt(|| {
            let (own, keys) = (self.shape(), key.shape());
            let fits = match (own, keys) {
                ([n, _, c], [m, _, d]) => (n, c) == (m, d) && heads > 0 && c % heads == 0,
                _ => false,
            };
            self.check(fits && keys == value.shape(), "attention", || {
                format!(
                    "queries of {own:?}, keys of {keys:?} and values of {:?} do not fit {heads} heads",
                    value.shape()
                )
            })?;
            let blocked = match blocked {
                Some(blocked) => Some(blocked.mask_for([own[0], own[1], keys[1]])?),
                None => None,
            };
            let [query, key, value] = [self, key, value].map(Self::floats);
            let is_too_wide = own[2] / heads > AttentionShape::WIDEST_ON_CUDA;
            if self.is_exporting() || is_too_wide || (dropout != 0.0 && self.is_training()) {
                return Some(query.plain_attention([&key, &value], heads, blocked, dropout));
            }
            let inputs: Vec<_> = [&query, &key, &value].into_iter().chain(&blocked).collect();
            Some(self.record(Operation::Attention(Attention { heads }), &inputs, own, query.element()))
        })
    }

    /// With three axes, of which only the first two are still to broadcast.
    fn mask_for(&self, scores: [usize; 3]) -> Option<Self> {
        let mut shape = [&[1; 3][self.shape().len().min(3)..], self.shape()].concat();
        let fits =
            shape.len() == 3 && shape.iter().zip(scores).all(|(&own, all)| own == 1 || own == all);
        self.check(fits, "attention", || {
            format!("a mask of {:?} does not broadcast to {scores:?}", self.shape())
        })?;
        shape[2] = scores[2];
        Some(self.cast(Element::Bool).expand(&shape))
    }

    fn plain_attention(
        &self,
        [key, value]: [&Self; 2],
        heads: usize,
        blocked: Option<Self>,
        dropout: f32,
    ) -> Self {
        let width = self.size(-1) / heads;
        let [query, key, value] = [self, key, value].map(|tokens| {
            tokens.reshape(&[tokens.size(0), tokens.size(1), heads, width]).transpose(1, 2)
        });
        let scores = (query * (width as f32).sqrt().recip()).matmul(&key.transpose(2, 3));
        let weights = match blocked.map(|blocked| blocked.unsqueeze(1)) {
            Some(blocked) => blocked.where_cond(0.0, blocked.where_cond(-1e30, scores).softmax(-1)),
            None => scores.softmax(-1),
        };
        weights.dropout(dropout).matmul(&value).transpose(1, 2).flatten(2, 3).cast(self.element())
    }
}

/// What both passes read.
#[derive(Clone, Copy)]
struct Inputs {
    shape: AttentionShape,
    tokens: [Value; 3],
    /// With whether it has rows for each image, and for each query.
    mask: Option<(Value, [bool; 2])>,
}

impl Inputs {
    fn new(heads: usize, nodes: &[usize], to: &mut Lowering) -> Result<Self> {
        let (queries, keys) = (to.shape(nodes[0]), to.shape(nodes[1]));
        let (batch, width) = (queries[0], queries[2] / heads);
        let shape = AttentionShape { batch, queries: queries[1], keys: keys[1], heads, width };
        let tokens = [to.stored(nodes[0])?, to.stored(nodes[1])?, to.stored(nodes[2])?];
        let mask = match nodes.get(3) {
            Some(&mask) => Some((to.stored(mask)?, [0, 1].map(|axis| to.shape(mask)[axis] != 1))),
            None => None,
        };
        Ok(Self { shape, tokens, mask })
    }

    fn label(&self, name: &'static str, products: usize) -> Label {
        let AttentionShape { batch, queries, keys, heads, width } = self.shape;
        let shape = [batch, queries, keys, heads, width];
        Label::of_shape(name, &shape).counting(elements(&shape).saturating_mul(products))
    }

    fn read<'a>(&self, frame: &Frame<'a>) -> Result<AttentionInputs<'a>> {
        let [query, key, value] = self.tokens.map(|tokens| frame.read(tokens));
        let mask = self.mask.map(|(blocked, [per_sample, per_query])| {
            frame.read(blocked).map(|blocked| AttentionMask { blocked, per_sample, per_query })
        });
        Ok(AttentionInputs {
            shape: self.shape,
            query: query?,
            key: key?,
            value: value?,
            mask: mask.transpose()?,
        })
    }
}

impl Primitive for Attention {
    fn lower(&self, node: &Node, to: &mut Lowering) -> Result<Lowered> {
        let (inputs, output) = (Inputs::new(self.heads, &node.inputs, to)?, to.allocate_like(node));
        to.emit(inputs.label("attention", 2), move |frame| {
            frame.run(ops::Attention { inputs: inputs.read(frame)?, output: frame.write(output)? })
        })?;
        Ok(output.into())
    }

    fn gradients(&self, inputs: &[Tensor], _: &Tensor, grad: &Tensor) -> Gradients {
        grad.fused_gradients(Operation::AttentionBackward(Backward(*self)), inputs)
    }
}

impl Primitive for Backward<Attention> {
    fn lower(&self, node: &Node, to: &mut Lowering) -> Result<Lowered> {
        let last = node.inputs.len() - 1;
        let inputs = Inputs::new(self.0.heads, &node.inputs[..last], to)?;
        let grad = to.stored(node.inputs[last])?;
        let results = inputs.tokens.map(|tokens| to.allocate_as(tokens.dtype, tokens.len));
        to.emit(inputs.label("attention backward", 5), move |frame| {
            let [query, key, value] = results.map(|result| frame.write(result));
            let (inputs, grad_output) = (inputs.read(frame)?, frame.read(grad)?);
            frame.run(ops::AttentionBackward {
                inputs,
                grad_output,
                gradients: [query?, key?, value?],
            })
        })?;
        Ok(Lowered::Parts(results.into()))
    }
}
