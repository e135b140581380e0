//! Image classification: the model, its loss and its scores.

use railkit_kernels::ops::{CrossEntropy, Dims};
use railkit_nn::{Element, Graph, Tensor};
use railkit_vision::{Batch, Size};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::within;
use crate::task::EXAMPLE;
use crate::{
    Architecture, Backbone, Criterion, Decoded, Error, LossTerms, Postprocessor, Pretrained, Result,
};

/// A backbone with the classifier that it is published with. Its one output is the `logits`.
pub struct Classifier {
    backbone: Box<dyn Backbone>,
    num_classes: usize,
}

impl Classifier {
    /// Checks the backbone's settings and the number of classes.
    pub fn new(backbone: Box<dyn Backbone>, num_classes: usize) -> Result<Self> {
        backbone.check()?;
        within("num_classes", num_classes, 1..=1_000_000)?;
        Ok(Self { backbone, num_classes })
    }
}

impl Architecture for Classifier {
    fn outputs(&self, images: &Tensor) -> Vec<Tensor> {
        let last = self.backbone.levels(images).pop();
        last.iter().map(|last| self.backbone.classify(&last.maps, self.num_classes)).collect()
    }

    fn output_names(&self) -> &[&str] {
        &["logits"]
    }

    fn pretrained(&self) -> Option<Pretrained> {
        let levels =
            |images: &Tensor| self.backbone.levels(images).into_iter().map(|l| l.maps).collect();
        // Tensors are listed in the order of their first use. A faulty definition is reported when the task is built.
        let in_backbone = Graph::trace(EXAMPLE, levels).unwrap_or_default().tensors().len();
        let whole = Graph::trace(EXAMPLE, |images| self.outputs(images)).unwrap_or_default();
        let head =
            whole.tensors().iter().skip(in_backbone).map(|tensor| tensor.name.clone()).collect();
        Some(Pretrained { head, ..self.backbone.pretrained().unwrap_or_default() })
    }
}

/// A classifier's only output, as `[images, classes]`.
fn logits(part: &str, outputs: &[Tensor]) -> Result<Tensor> {
    match (outputs, outputs.first().map(Tensor::dims)) {
        ([logits], Some(Dims { n, h: 1, w: 1, c })) => Ok(logits.reshape(&[n, c])),
        _ => Err(Error::Mismatch(format!("{part} needs a model with one row of logits per image"))),
    }
}

/// Softmax cross-entropy. After mixup or cutmix, an image's classes count by their weights.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct CrossEntropyCriterion {
    /// The share of each label that is spread evenly over all classes.
    pub label_smoothing: f32,
    /// Added to each class's logit in the loss alone; empty for none. A negative one makes the network
    /// raise that class, which a rare one needs (logit adjustment).
    pub logit_offsets: Vec<f32>,
}

impl Criterion for CrossEntropyCriterion {
    fn loss(&self, outputs: &[Tensor], batch: &Batch) -> Result<LossTerms> {
        let mut logits = logits("CrossEntropyCriterion", outputs)?;
        match (self.logit_offsets.len(), logits.size(-1)) {
            (0, _) => {}
            (given, classes) if given == classes => {
                logits = &logits + logits.constant(&[classes], self.logit_offsets.clone());
            }
            (given, classes) => {
                let message = format!("there are {given} `logit_offsets` for {classes} classes");
                return Err(Error::Mismatch(message));
            }
        }
        let (dims, smoothing) = (logits.dims(), self.label_smoothing);
        let mut rows = vec![0.0; dims.elements()];
        for (row, target) in rows.chunks_mut(dims.c.max(1)).zip(&batch.targets) {
            if target.classes.is_empty() && !target.objects.is_empty() {
                return Err(Error::Mismatch(
                    "CrossEntropyCriterion needs classes, but the images have boxes".into(),
                ));
            }
            for &(class, weight) in &target.classes {
                let unknown = || {
                    Error::Mismatch(format!(
                        "an image has class {class}, but `num_classes` is {}",
                        dims.c
                    ))
                };
                *row.get_mut(class).ok_or_else(unknown)? += weight;
            }
        }
        let (labels, scale) = (logits.constant(logits.shape(), rows), logits.loss_scale());
        let others: Vec<_> = [&labels].into_iter().chain(&scale).collect();
        let results = [(&[][..], Element::Float), (logits.shape(), logits.element())];
        let [loss, gradient] =
            logits.kernel("loss", &others, results, move |device, inputs, [loss, grad_logits]| {
                let (logits, labels, scale) = (inputs[0], inputs[1], inputs.get(2).copied());
                Ok(device.run(CrossEntropy {
                    classes: dims.c,
                    logits,
                    labels,
                    smoothing,
                    scale,
                    loss,
                    grad_logits,
                })?)
            });
        Ok(vec![("loss".into(), loss.with_gradients(&[(&logits, &gradient)]))])
    }

    fn check(&self) -> Result<()> {
        self.logit_offsets
            .iter()
            .try_for_each(|&it| within("logit_offsets", it, -100.0..=100.0))?;
        within("label_smoothing", self.label_smoothing, 0.0..=1.0)
    }
}

/// Turns a classifier's logits into probabilities.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct SoftmaxPostprocessor {}

impl Postprocessor for SoftmaxPostprocessor {
    fn decode(&self, outputs: &[Tensor], _: Size) -> Result<Decoded> {
        let logits = logits("SoftmaxPostprocessor", outputs)?;
        if logits.is_exporting() {
            return Ok(Decoded::Classes(logits.softmax(-1)));
        }
        // The scores go to the host anyway, and so this needs no kernel of the device's.
        let classes = logits.size(-1).max(1);
        let [scores] =
            logits.on_host("softmax", &[], [(logits.shape(), Element::Float)], move |inputs| {
                Ok([inputs[0].chunks(classes).flat_map(softmax).collect()])
            });
        Ok(Decoded::Classes(scores))
    }
}

fn softmax(logits: &[f32]) -> Vec<f32> {
    let top = logits.iter().copied().fold(f32::MIN, f32::max);
    let total: f32 = logits.iter().map(|logit| (logit - top).exp()).sum();
    logits.iter().map(|logit| (logit - top).exp() / total).collect()
}
