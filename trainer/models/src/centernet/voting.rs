//! Box voting: each cell's box becomes the mean of those around it, and their agreement rates it.

use railkit_nn::{Element, Tensor};

/// A box keeps `1 / e` of its score where its votes scatter by a tenth of its size.
const STRICTNESS: f32 = 10.0;

/// The voted boxes, and a factor from 0 to 1 for each one's score.
///
/// `boxes` is `[images, rows, columns, 4]`. Each of nine cells votes with its highest class score, so
/// the background around a small object has no say.
pub(super) fn vote(boxes: &Tensor, logits: &Tensor) -> [Tensor; 2] {
    let weights = logits.max(-1).unsqueeze(-1).cast(Element::Float).sigmoid() + 1e-6;
    let (boxes, weights) = (neighbours(boxes), neighbours(&weights));
    let total = sum(weights.iter().cloned());
    let mean_of = |value: &dyn Fn(&Tensor) -> Tensor| {
        sum(boxes.iter().zip(&weights).map(|(bbox, weight)| value(bbox) * weight)) / &total
    };
    let mean = mean_of(&Tensor::clone);
    let variance = mean_of(&|bbox| (bbox - &mean).square());

    let ([near, far], [of_near, of_far]) = (mean.chunk(-1), variance.chunk(-1));
    let scatter = ((of_near + of_far) / ((far - near).square() + 1e-6)).sum(-1).sqrt();
    [mean, (scatter * -STRICTNESS).exp().unsqueeze(-1)]
}

/// The maps shifted by up to one cell each way. Beyond the edge, a cell stands for itself.
fn neighbours(maps: &Tensor) -> Vec<Tensor> {
    let shifts = |maps: &Tensor, axis: isize| {
        let length = maps.size(axis);
        let [first, last] = [0, length - 1].map(|at| maps.narrow(axis, at, 1));
        let padded = Tensor::cat(&[&first, maps, &last], axis);
        [0, 1, 2].map(|start| padded.narrow(axis, start, length))
    };
    shifts(maps, 1).iter().flat_map(|row| shifts(row, 2)).collect()
}

fn sum(terms: impl Iterator<Item = Tensor>) -> Tensor {
    terms.reduce(|sum, term| sum + term).expect("a cell has neighbours")
}
