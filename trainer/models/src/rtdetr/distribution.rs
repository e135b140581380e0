//! D-FINE's boxes. Each side's distance from a base box is a distribution over bins, which lie close
//! together near the base and far apart further out.

use railkit_nn::{Element, Freeze, Init, Tensor};

use super::decoder_settings::Distributions;
use super::layers::zeroed;
use crate::Activation;
use crate::boxes::to_centres;

/// How far the outer bins reach, before any weights are loaded.
const REACH: f32 = 0.5;
/// How many of a side's highest probabilities tell how sure the model is of it.
const TOP_BINS: usize = 4;
const QUALITY_WIDTH: usize = 64;

/// `[bins]`: how far each bin moves a side outwards, as a share of the base box's size.
pub(super) fn bins(beside: &Tensor, settings: &Distributions) -> Tensor {
    // D-FINE's state dict has both tensors under two names.
    let [[reach, scale], _] = ["", "decoder."].map(|scope| {
        let named = [("up", REACH), ("reg_scale", settings.reg_scale)].map(|(name, value)| {
            beside.freezing(Freeze::Everything, |x| {
                x.parameter(format_args!("{scope}{name}"), &[1], Init::Constant(value)).abs()
            })
        });
        beside.store_as(format_args!("{scope}reg_scale"), Element::Index);
        named
    });
    let half = settings.reg_max / 2;
    let steps = Vec::from_iter((0..=settings.reg_max).map(|bin| bin as f32 - half as f32));
    let (steps, bound) = (beside.constant(&[steps.len()], steps), reach * &scale);
    let inner = ((&bound + 1.0).log() * steps.abs() / (half - 1) as f32).exp() - 1.0;
    let distances = steps.abs().eq(half as f32).where_cond(bound * 2.0, inner);
    steps.lt(0.0).where_cond(-&distances, &distances) / scale
}

/// The boxes whose left, top, right and bottom have these `probabilities`, `[..., 4, bins]`.
pub(super) fn boxes(probabilities: &Tensor, bins: &Tensor, base: &Tensor) -> Tensor {
    let [before, after] = ((probabilities * bins).sum(-1) + 0.5).chunk(-1);
    let [centre, size] = base.chunk(-1);
    to_centres(&Tensor::cat(&[&centre - before * &size, &centre + after * &size], -1))
}

/// The probabilities that stand for boxes of these `corners`. The two bins around each side share it.
pub(super) fn targets(corners: &Tensor, bins: &Tensor, base: &Tensor) -> Tensor {
    let ([near, far], [centre, size]) = (corners.chunk(-1), base.chunk(-1));
    let sides = [&centre - near, far - &centre].map(|side| side / (&size + 1e-16) - 0.5);
    let last = bins.size(0) - 1;
    let distances =
        Tensor::cat(&sides, -1).maximum(bins.select(0, 0)).minimum(bins.select(0, last));
    // The padding's value plays no part, as no distance lies beyond the end bins.
    let gaps = bins.narrow(0, 1, last) - bins.narrow(0, 0, last);
    let [below, above] =
        [(1, 0), (0, 1)].map(|(before, after)| (&gaps - 1.0).pad(0, before, after) + 1.0);
    let offsets = distances.unsqueeze(-1) - bins;
    (1.0 - offsets.lt(0.0).where_cond(-&offsets / below, &offsets / above)).maximum(0.0)
}

/// What is added to each class's logit: a box whose sides are sharply placed is likelier to be right.
pub(super) fn quality(probabilities: &Tensor, activation: Activation) -> Tensor {
    let (top, _) = probabilities.topk(TOP_BINS);
    let statistics = Tensor::cat(&[&top, &top.mean(-1).unsqueeze(-1)], -1).flatten(-2, -1);
    statistics.without_autocast(|x| {
        x.scope("reg_conf.layers", |x| {
            activation.apply(&x.linear(0, QUALITY_WIDTH)).linear_with(1, zeroed(1))
        })
    })
}
