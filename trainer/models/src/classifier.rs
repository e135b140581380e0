//! Image classification: the model, its loss and its scores.

use railkit_kernels::ops::{Convert, CrossEntropy, Dims};
#[cfg(feature = "onnx")]
use railkit_nn::onnx::{Builder, Element, Maps};
use railkit_nn::{Graph, Output, Runner, Tensor};
use railkit_vision::{Predictions, Size};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::within;
use crate::task::EXAMPLE;
use crate::{
    Architecture, Backbone, Criterion, Error, Loss, Postprocessor, Pretrained, Result, Staging,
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
        let in_backbone = Graph::trace(EXAMPLE, levels).unwrap_or_default().tensors.len();
        let whole = Graph::trace(EXAMPLE, |images| self.outputs(images)).unwrap_or_default();
        let head = whole.tensors.into_iter().skip(in_backbone).map(|tensor| tensor.name).collect();
        Some(Pretrained { head, ..self.backbone.pretrained().unwrap_or_default() })
    }
}

/// The size of a classifier's only output.
fn logits(part: &str, outputs: impl Iterator<Item = Dims>) -> Result<Dims> {
    match outputs.collect::<Vec<_>>()[..] {
        [dims @ Dims { h: 1, w: 1, .. }] => Ok(dims),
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
}

impl Criterion for CrossEntropyCriterion {
    fn compute(
        &self,
        Loss { runner, mut outputs, batch, staging, scale, terms, .. }: Loss<'_>,
    ) -> Result<()> {
        let dims = logits("CrossEntropyCriterion", outputs.iter().map(|output| output.dims))?;
        let (logits, mut rows) = (outputs.remove(0), vec![0.0; dims.elements()]);
        for (row, target) in rows.chunks_mut(dims.c).zip(&batch.targets) {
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
        let mut labels = staging.take(rows.len())?;
        runner.device().copy(&rows[..], labels.reborrow())?;
        let operation = CrossEntropy {
            classes: dims.c,
            logits: logits.values,
            labels: labels.into_span(),
            smoothing: self.label_smoothing,
            scale,
            loss: terms,
            grad_logits: logits.gradient,
        };
        Ok(runner.run("loss", dims, operation)?)
    }

    fn check(&self) -> Result<()> {
        within("label_smoothing", self.label_smoothing, 0.0..=1.0)
    }
}

/// Turns a classifier's logits into probabilities.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct SoftmaxPostprocessor {}

impl Postprocessor for SoftmaxPostprocessor {
    fn decode(
        &self,
        runner: &Runner,
        outputs: &[Output],
        _: Size,
        staging: &mut Staging,
    ) -> Result<Predictions> {
        let dims = logits("SoftmaxPostprocessor", outputs.iter().map(|output| output.dims))?;
        let mut wide = staging.take(dims.elements())?;
        runner.run(
            "output",
            dims,
            Convert { input: outputs[0].values, output: wide.reborrow(), accumulate: false },
        )?;
        let logits = runner.device().download(wide.into_span())?;
        Ok(Predictions::Classes(logits.chunks(dims.c).map(softmax).collect()))
    }

    #[cfg(feature = "onnx")]
    fn export(&self, graph: &Builder, outputs: &[Maps], _: Size) -> Result<()> {
        let dims = logits("SoftmaxPostprocessor", outputs.iter().map(|output| output.dims))?;
        let scores =
            graph.node("Softmax", &[&graph.node("Flatten", &[&outputs[0].name], &[])], &[]);
        graph.output("scores", &scores, Element::Float, &[dims.c]);
        Ok(())
    }
}

fn softmax(logits: &[f32]) -> Vec<f32> {
    let top = logits.iter().copied().fold(f32::MIN, f32::max);
    let total: f32 = logits.iter().map(|logit| (logit - top).exp()).sum();
    logits.iter().map(|logit| (logit - top).exp() / total).collect()
}
