//! DETR's encoder and decoder. A norm follows each block, and positions are added to queries and
//! keys in every layer, never to values.

use railkit_nn::{Init, Linear, Tensor};

use super::positions::Positions;
use super::settings::DetrSettings;

impl DetrSettings {
    pub(super) fn encode(&self, tokens: &Tensor, positions: &Positions) -> Tensor {
        let Positions { embedding, is_padding } = positions;
        (0..self.encoder_layers).fold(tokens.dropout(self.dropout), |x, layer| {
            x.scope(format_args!("layers.{layer}"), |x| {
                let placed = placed(x, embedding);
                let heads = self.encoder_attention_heads;
                let x =
                    self.attend("self_attn", x, [&placed, &placed, x], heads, is_padding.as_ref());
                self.feed_forward(&x, self.encoder_ffn_dim)
            })
        })
    }

    /// The queries after each layer, as the heads read them.
    pub(super) fn decode(
        &self,
        embedding: &Tensor,
        memory: &Tensor,
        positions: &Positions,
    ) -> Vec<Tensor> {
        let (keys, heads) = (placed(memory, &positions.embedding), self.decoder_attention_heads);
        let mut x = memory
            .full(&[memory.size(0), self.num_queries, self.d_model], 0.0)
            .cast(memory.element());
        let mut after_layer = |layer: usize| {
            x = x.scope(format_args!("layers.{layer}"), |x| {
                let own = placed(x, embedding);
                let x = self.attend("self_attn", x, [&own, &own, x], heads, None);
                let (queries, is_padding) = (placed(&x, embedding), positions.is_padding.as_ref());
                let x =
                    self.attend("encoder_attn", &x, [&queries, &keys, memory], heads, is_padding);
                self.feed_forward(&x, self.decoder_ffn_dim)
            });
            let normalised = x.layer_norm("layernorm");
            if !self.norm_between_layers {
                return normalised;
            }
            x = normalised;
            if layer + 1 == self.decoder_layers { x.layer_norm("layernorm") } else { x.clone() }
        };
        (0..self.decoder_layers).map(&mut after_layer).collect()
    }

    fn attend(
        &self,
        name: &str,
        x: &Tensor,
        [query, key, value]: [&Tensor; 3],
        heads: usize,
        blocked: Option<&Tensor>,
    ) -> Tensor {
        let projection = Linear::new(self.d_model).init(Init::XavierUniform).bias_at(0.0);
        let attended = x.scope(name, |_| {
            let [query, key, value] = [(query, "q_proj"), (key, "k_proj"), (value, "v_proj")]
                .map(|(tokens, name)| tokens.linear_with(name, projection));
            query
                .attention([&key, &value], heads, blocked, self.attention_dropout)
                .linear_with("out_proj", projection)
        });
        (x + attended.dropout(self.dropout)).layer_norm(format_args!("{name}_layer_norm"))
    }

    fn feed_forward(&self, x: &Tensor, width: usize) -> Tensor {
        let linear = |outputs| Linear::new(outputs).init(Init::XavierUniform);
        let hidden = self.activation_function.apply(&x.linear_with("fc1", linear(width)));
        let result =
            hidden.dropout(self.activation_dropout).linear_with("fc2", linear(self.d_model));
        (x + result.dropout(self.dropout)).layer_norm("final_layer_norm")
    }
}

/// The cast comes here so that all the layers which read the sum share one copy of it.
fn placed(tokens: &Tensor, embedding: &Tensor) -> Tensor {
    (tokens + embedding).cast(tokens.element())
}
