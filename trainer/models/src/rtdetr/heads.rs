//! What a model hands its criterion in training.

use railkit_nn::Tensor;

use crate::{Error, Result};

/// The predictions of every head that training supervises. Boxes are a centre and a size, as shares
/// of the input.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Heads {
    /// The encoder's logits and boxes for the cells that became queries, `[images, queries, _]`.
    pub encoder: [Tensor; 2],
    /// The decoder layers' logits and boxes, `[heads, images, denoising queries + queries, _]`.
    /// D-FINE's last head is its first layer's preliminary one, whose box is the base of all others.
    pub decoder: [Tensor; 2],
    /// D-FINE's logits for each side's distance, `[layers, images, denoising queries + queries, 4, bins]`,
    /// and the distance that each bin stands for.
    pub distributions: Option<[Tensor; 2]>,
}

impl Heads {
    /// The fields, in their order.
    pub fn new(
        encoder: [Tensor; 2],
        decoder: [Tensor; 2],
        distributions: Option<[Tensor; 2]>,
    ) -> Self {
        Self { encoder, decoder, distributions }
    }

    /// Finds them among a model's outputs.
    pub fn of(outputs: &[Tensor]) -> Result<Self> {
        let heads = match outputs.as_chunks() {
            ([_, encoder, decoder, rest @ ..], []) if rest.len() <= 1 => {
                Some(Self::new(encoder.clone(), decoder.clone(), rest.first().cloned()))
            }
            _ => None,
        };
        let fault = "this criterion needs the outputs of RT-DETR, D-FINE or DEIM in training";
        heads.filter(Self::fit_together).ok_or_else(|| Error::Mismatch(fault.into()))
    }

    fn fit_together(&self) -> bool {
        let [few, all] = [&self.encoder, &self.decoder].map(|[logits, boxes]| {
            let (_, queries) = logits.shape().split_last()?;
            (boxes.shape() == [queries, &[4]].concat()).then_some(queries)
        });
        matches!((few, all), (Some([_, few]), Some([_, _, all])) if few <= all) && self.layers() > 0
    }

    /// A model's outputs: the last layer's logits and boxes, as in evaluation, and then all of these.
    pub fn into_outputs(self) -> Vec<Tensor> {
        let layer = self.layers().saturating_sub(1);
        let last = self.decoder.each_ref().map(|it| self.ordinary(it).select(0, layer));
        [last, self.encoder, self.decoder].into_iter().chain(self.distributions).flatten().collect()
    }

    /// The number of decoder layers.
    pub fn layers(&self) -> usize {
        self.decoder[0].size(0).saturating_sub(self.distributions.is_some().into())
    }

    /// The number of denoising queries, which come first.
    pub fn denoising_queries(&self) -> usize {
        self.decoder[0].size(2).saturating_sub(self.encoder[0].size(1))
    }

    /// One of the decoder's tensors without the denoising queries.
    pub fn ordinary(&self, tensor: &Tensor) -> Tensor {
        tensor.narrow(2, self.denoising_queries(), self.encoder[0].size(1))
    }
}
