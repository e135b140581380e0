//! DETR's sizes, under the names of transformers' `DetrConfig`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::within;
use crate::{Activation, Error, Result};

/// The settings of a [`Detr`](crate::Detr).
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct DetrSettings {
    /// The number of classes, without "no object".
    pub num_classes: usize,
    /// The most objects that it can find in an image.
    pub num_queries: usize,
    /// The channels of a token.
    pub d_model: usize,
    /// The encoder's layers.
    pub encoder_layers: usize,
    /// The heads of the encoder's attention.
    pub encoder_attention_heads: usize,
    /// The hidden channels of the encoder's feed-forward blocks.
    pub encoder_ffn_dim: usize,
    /// The decoder's layers.
    pub decoder_layers: usize,
    /// The heads of the decoder's attention.
    pub decoder_attention_heads: usize,
    /// The hidden channels of the decoder's feed-forward blocks.
    pub decoder_ffn_dim: usize,
    /// The activation in the feed-forward blocks.
    pub activation_function: Activation,
    /// The dropout of the encoder's input, and of each block's result.
    pub dropout: f32,
    /// The dropout of attention weights. Above 0, training stores all the scores.
    pub attention_dropout: f32,
    /// The dropout within the feed-forward blocks.
    pub activation_dropout: f32,
    /// Whether every decoder layer is supervised, and not only the last.
    pub auxiliary_loss: bool,
    /// Whether the decoder's final norm also lies between its layers. transformers computes that
    /// whenever `auxiliary_loss` is set, so the weights that it has trained in that way need it.
    pub norm_between_layers: bool,
}

impl Default for DetrSettings {
    fn default() -> Self {
        Self::new(91)
    }
}

impl DetrSettings {
    /// The published model's sizes, for this number of classes.
    pub fn new(num_classes: usize) -> Self {
        Self {
            num_classes,
            num_queries: 100,
            d_model: 256,
            encoder_layers: 6,
            encoder_attention_heads: 8,
            encoder_ffn_dim: 2048,
            decoder_layers: 6,
            decoder_attention_heads: 8,
            decoder_ffn_dim: 2048,
            activation_function: Activation::Relu,
            dropout: 0.1,
            attention_dropout: 0.0,
            activation_dropout: 0.0,
            auxiliary_loss: false,
            norm_between_layers: false,
        }
    }

    /// Refuses settings that are out of range.
    pub fn check(&self) -> Result<()> {
        within("num_classes", self.num_classes, 1..=100_000)?;
        within("num_queries", self.num_queries, 1..=10_000)?;
        within("d_model", self.d_model, 4..=4096)?;
        within("encoder_layers", self.encoder_layers, 0..=64)?;
        within("decoder_layers", self.decoder_layers, 1..=64)?;
        within("encoder_ffn_dim", self.encoder_ffn_dim, 1..=16_384)?;
        within("decoder_ffn_dim", self.decoder_ffn_dim, 1..=16_384)?;
        within("dropout", self.dropout, 0.0..=0.99)?;
        within("attention_dropout", self.attention_dropout, 0.0..=0.99)?;
        within("activation_dropout", self.activation_dropout, 0.0..=0.99)?;
        // Positions take a sine and a cosine for each of two axes.
        let parts = [4, self.encoder_attention_heads, self.decoder_attention_heads];
        if parts.iter().all(|&parts| self.d_model.is_multiple_of(parts)) {
            return Ok(());
        }
        let expected = format!("a multiple of 4, and of the {} and {} heads", parts[1], parts[2]);
        Err(Error::Setting { name: "d_model", expected, actual: self.d_model.to_string() })
    }
}
