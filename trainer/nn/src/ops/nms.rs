//! Non-maximum suppression, on the host.

use super::Primitive;
use crate::Result;
use crate::graph::operation::SuppressOverlaps;
use crate::graph::{Element, Node, Operation, Tensor};
use crate::program::{Label, Lowered, Lowering, host};

impl Tensor {
    /// These scores of `[images, detections]`, with zero for each box that overlaps a better one of
    /// its class by more than `max_iou`, is not finite, or scores no more than `min_score`.
    ///
    /// `boxes` has a further axis with left, top, right and bottom. `labels` are below `classes`.
    pub fn suppress_overlaps(
        &self,
        boxes: &Self,
        (labels, classes): (&Self, usize),
        max_iou: f32,
        min_score: f32,
    ) -> Self {
        let (own, corners) = (self.shape(), boxes.shape());
        let fits = own.len() == 2 && own == labels.shape() && corners == [own, &[4]].concat();
        self.require(fits, &"suppress_overlaps", || {
            format!(
                "scores of {own:?} do not fit boxes of {corners:?} and labels of {:?}",
                labels.shape()
            )
        });
        let operation =
            Operation::SuppressOverlaps(SuppressOverlaps { classes, max_iou, min_score });
        self.record(operation, &[self, boxes, labels], own, Element::Float)
    }
}

fn iou(a: [f32; 4], b: [f32; 4]) -> f32 {
    let area = |[x0, y0, x1, y1]: [f32; 4]| (x1 - x0).max(0.0) * (y1 - y0).max(0.0);
    let shared = area([a[0].max(b[0]), a[1].max(b[1]), a[2].min(b[2]), a[3].min(b[3])]);
    shared / (area(a) + area(b) - shared)
}

impl SuppressOverlaps {
    fn of_image(self, scores: &mut [f32], boxes: &[[f32; 4]], labels: &[f32]) {
        let (mut order, mut kept) = (Vec::from_iter(0..scores.len()), Vec::new());
        order.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
        for at in order {
            let repeats = |&better: &usize| {
                labels[better] == labels[at] && iou(boxes[better], boxes[at]) > self.max_iou
            };
            let is_real =
                scores[at] > self.min_score && boxes[at].iter().all(|edge| edge.is_finite());
            if is_real && (self.max_iou >= 1.0 || !kept.iter().any(repeats)) {
                kept.push(at);
            } else {
                scores[at] = 0.0;
            }
        }
    }
}

impl Primitive for SuppressOverlaps {
    fn lower(&self, node: &Node, to: &mut Lowering) -> Result<Lowered> {
        let (inputs, output) = (to.stored_inputs::<3>(node)?, to.allocate_like(node));
        let (rule, count) = (*self, node.shape[1]);
        to.emit(Label::new("suppression", count), move |frame| {
            let [scores, boxes, labels] = inputs.map(|input| frame.read(input));
            let output = frame.write(output)?;
            frame.call(|device, _| {
                let mut scores = host::download(device, scores?)?;
                let labels = host::download(device, labels?)?;
                let boxes = host::download(device, boxes?)?;
                let images = boxes.as_chunks().0.chunks(count).zip(labels.chunks(count));
                for (scores, (boxes, labels)) in scores.chunks_mut(count).zip(images) {
                    rule.of_image(scores, boxes, labels);
                }
                host::upload(device, &scores, output)
            })
        })?;
        Ok(output.into())
    }
}

#[cfg(feature = "onnx")]
mod export {
    use super::*;
    use crate::onnx::Attribute::Int;
    use crate::onnx::{Export, Exported, Kind, Site};

    impl Export for SuppressOverlaps {
        /// The operator wants each box's score in every class, and names the survivors as rows of
        /// image, class and box.
        fn export(&self, to: Site) -> Result<Exported> {
            let op = |operator, inputs: &[&str]| to.op(operator, inputs, &[]);
            let (scores, boxes, zero) = (to.input_floats(0), to.input_floats(1), to.number(0.0));
            let classes = to.ints(&Vec::from_iter(0..self.classes));
            let [own_score, own_label, classes] =
                [&scores, &to.input_as(2, Kind::Int, false), &classes]
                    .map(|rows| op("Unsqueeze", &[rows, &to.ints(&[1])]));
            let by_class = op("Where", &[&op("Equal", &[&own_label, &classes]), &own_score, &zero]);
            let [overlap, floor] =
                [self.max_iou, self.min_score].map(|value| to.floats(&[1], &[value]));
            let limit = to.ints(&[to.fixed_size(1)?]);
            let kept = op("NonMaxSuppression", &[&boxes, &by_class, &limit, &overlap, &floor]);
            let kept = to.op("Gather", &[&kept, &to.ints(&[0, 2])], &[("axis", Int(1))]);
            let zeros = op("Mul", &[&scores, &zero]);
            let survivors = op("GatherND", &[&scores, &kept]);
            Ok(Exported::floats(op("ScatterND", &[&zeros, &kept, &survivors])))
        }
    }
}
