//! Softmax cross-entropy, a few rows per task.

use super::exponential::exp_negative;
use super::{Scalar, sum};
use crate::Result;
use crate::cpu::Cpu;
use crate::cpu::simd::Simd;
use crate::ops::{CrossEntropy, host_scale};

/// Fewer logits than this are not worth waking a thread for.
const TASK: usize = 1 << 14;

pub(super) fn run<T: Scalar>(cpu: &Cpu, mut operation: CrossEntropy) -> Result<()> {
    let (classes, smoothing) = (operation.classes, operation.smoothing);
    let (logits, labels) = (operation.logits.host::<T>()?, operation.labels.host::<f32>()?);
    let (rows, per_task) = (logits.len() / classes, TASK.div_ceil(classes));
    let factor = host_scale(operation.scale)? as f32 / rows as f32;
    let mut losses = vec![0.0; rows];
    let grads = operation.grad_logits.host::<T>()?.chunks_mut(per_task * classes);
    cpu.workers.for_each(grads.zip(losses.chunks_mut(per_task)), |task, (grads, losses)| {
        let mut scratch = vec![0.0; classes];
        for (i, (grad, loss)) in grads.chunks_mut(classes).zip(losses).enumerate() {
            let at = (task * per_task + i) * classes;
            let (logits, labels) = (&logits[at..at + classes], &labels[at..at + classes]);
            *loss = with_simd!(cpu, |simd| {
                vectorised!(simd, row(logits, labels, smoothing, factor, &mut scratch, grad))
            });
        }
    });
    operation.loss.store_f64(&[losses.iter().sum::<f64>() / rows as f64], false)
}

#[inline(always)]
fn row<T: Scalar>(
    logits: &[T],
    labels: &[f32],
    smoothing: f32,
    factor: f32,
    scratch: &mut [f32],
    grad: &mut [T],
) -> f64 {
    let top = logits.iter().fold(f32::MIN, |top, logit| top.max(logit.widen()));
    for (power, logit) in scratch.iter_mut().zip(logits) {
        *power = exp_negative(logit.widen() - top);
    }
    let (total, mass) = (sum(scratch), sum(labels) as f32);
    let (log_total, per_power) = (total.ln() as f32, mass / total as f32);
    let floor = smoothing * mass / logits.len() as f32;
    for (((slot, logit), label), grad) in scratch.iter_mut().zip(logits).zip(labels).zip(grad) {
        let target = (1.0 - smoothing) * label + floor;
        *grad = T::narrow(factor * (*slot * per_power - target));
        *slot = target * (top - logit.widen() + log_total);
    }
    sum(scratch)
}
