use super::host_scale;
use crate::ops::{Check, Dims};
use crate::{Result, Span, SpanMut};

/// The mean softmax cross-entropy of a batch, and its gradient.
#[derive(Debug)]
pub struct CrossEntropy<'a> {
    /// The number of classes, which is the length of a row.
    pub classes: usize,
    /// One row per image.
    pub logits: Span<'a>,
    /// One `f32` row of class weights per image. A row of zeros costs nothing.
    pub labels: Span<'a>,
    /// The share of each row's weight that is spread evenly over all classes.
    pub smoothing: f32,
    /// One value that multiplies the gradient, but not the loss.
    pub scale: Option<Span<'a>>,
    /// One value.
    pub loss: SpanMut<'a>,
    /// The gradient of `logits`.
    pub grad_logits: SpanMut<'a>,
}

impl CrossEntropy<'_> {
    pub(super) fn check(&self, check: &Check) -> Result<()> {
        let rows = self.logits.len().checked_div(self.classes).unwrap_or(0);
        let len = check.dims(Dims::new(rows, 1, 1, self.classes))?;
        let dtype = check.float("logits", self.logits.dtype())?;
        check.that((0.0..=1.0).contains(&self.smoothing), || {
            format!("label smoothing must lie between 0 and 1, but is {}", self.smoothing)
        })?;
        check.span("logits", self.logits, dtype, len)?;
        check.span("grad_logits", &self.grad_logits, dtype, len)?;
        check.f32("labels", self.labels, len)?;
        check.f32("scale", self.scale, 1)?;
        check.f32("loss", &self.loss, 1)
    }

    pub(super) fn reference(mut self) -> Result<()> {
        let (logits, labels) = (self.logits.to_f64()?, self.labels.to_f64()?);
        let (rows, smoothing) = ((logits.len() / self.classes) as f64, f64::from(self.smoothing));
        let (scale, mut loss, mut grad) = (host_scale(self.scale)?, 0.0, Vec::new());
        for (logits, labels) in logits.chunks(self.classes).zip(labels.chunks(self.classes)) {
            let top = logits.iter().copied().fold(f64::MIN, f64::max);
            let log_sum = top + logits.iter().map(|logit| (logit - top).exp()).sum::<f64>().ln();
            let mass: f64 = labels.iter().sum();
            for (logit, label) in logits.iter().zip(labels) {
                let target = (1.0 - smoothing) * label + smoothing * mass / self.classes as f64;
                loss += target * (log_sum - logit) / rows;
                grad.push(scale * (mass * (logit - log_sum).exp() - target) / rows);
            }
        }
        self.grad_logits.store_f64(&grad, false)?;
        self.loss.store_f64(&[loss], false)
    }
}
