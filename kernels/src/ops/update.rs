//! The whole optimiser step in two passes: one that measures the gradients, and one that applies them.

use super::Check;
use crate::{Result, Span, SpanMut};

operations!(UpdateKernels { update: Update<'_> });

/// Unscales the gradients, clips them to a global norm, takes an optimiser step, adjusts the loss
/// scale and moves the weights' average, with PyTorch's formulas.
///
/// If the sum of the squared gradients is not a finite `f32`, the step is skipped: values, moments
/// and step counts stay as they are, and only the averages move. That is decided on the device, so
/// nothing waits for the host. All spans hold `f32`, and all state belongs to the caller.
///
/// ```
/// use railkit_kernels::Device;
/// use railkit_kernels::ops::{Algorithm, Update, UpdateRule, UpdateStatus, UpdateTensor};
///
/// let (mut weights, gradient) = ([1.0f32, 2.0], [3.0f32, -4.0]);
/// let (mut exp_avg, mut exp_avg_sq, mut steps) = ([0.0f32; 2], [0.0f32; 2], [0.0f32]);
/// let mut status = UpdateStatus::new(1.0).to_array();
///
/// let algorithm = Algorithm::AdamW { betas: [0.9, 0.999], eps: 1e-8 };
/// let mut tensor = UpdateTensor::new(&mut weights[..], UpdateRule::new(algorithm, 0.1, 0.0));
/// tensor.gradient = Some(gradient[..].into());
/// tensor.first_moment = Some((&mut exp_avg[..]).into());
/// tensor.second_moment = Some((&mut exp_avg_sq[..]).into());
/// let mut update = Update::new(vec![tensor], &mut steps[..], &mut status[..]);
/// update.max_norm = Some(1.0);
/// Device::cpu(0)?.run(update)?;
///
/// assert_eq!(UpdateStatus::from_array(status).gradient_norm, 5.0);
/// assert!((weights[0] - 0.9).abs() < 1e-6);
/// # Ok::<(), railkit_kernels::Error>(())
/// ```
#[derive(Debug)]
#[non_exhaustive]
pub struct Update<'a> {
    /// Separate tensors, or the parts of flat buffers.
    pub tensors: Vec<UpdateTensor<'a>>,
    /// For each tensor, the steps that it has taken. They start at 0.
    pub steps: SpanMut<'a>,
    /// An [`UpdateStatus`], carried from step to step.
    pub status: SpanMut<'a>,
    /// For each tensor, 0 if its gradient is to count as absent. For data-parallel training, where
    /// only the device knows whether any rank had one.
    pub present: Option<Span<'a>>,
    /// Multiplies every gradient before anything else, such as to turn a sum into a mean.
    pub gradient_factor: f32,
    /// Scale the gradients by `min(1, max_norm / (norm + 1e-6))`.
    pub max_norm: Option<f32>,
    /// How the loss scale changes. Without this it stays as it is.
    pub scaler: Option<LossScaler>,
    /// `average = average_decay * average + (1 - average_decay) * value`, after the step.
    pub average_decay: f64,
}

/// One tensor of an [`Update`]. All its spans have the same length.
#[derive(Debug)]
#[non_exhaustive]
pub struct UpdateTensor<'a> {
    /// The weights.
    pub value: SpanMut<'a>,
    /// The settings of the tensor's group in this step.
    pub rule: UpdateRule,
    /// The gradient, still multiplied by the loss scale. Without one there is no step and no decay.
    pub gradient: Option<Span<'a>>,
    /// Adam's `exp_avg`, or SGD's `momentum_buffer`. Subnormal moments are stored as 0, because a
    /// decaying one would stay subnormal for good, which is slow on many processors.
    pub first_moment: Option<SpanMut<'a>>,
    /// Adam's `exp_avg_sq`.
    pub second_moment: Option<SpanMut<'a>>,
    /// Adam's `max_exp_avg_sq`. Giving it is PyTorch's `amsgrad=True`. SGD leaves it alone.
    pub max_second_moment: Option<SpanMut<'a>>,
    /// The moving average of the value.
    pub average: Option<SpanMut<'a>>,
    /// For a value that the forward pass writes, such as a running mean: a good step copies the
    /// value here, and a skipped one copies it back, before the average moves.
    pub backup: Option<SpanMut<'a>>,
}

/// An optimiser's settings for one group and one step.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct UpdateRule {
    /// The optimiser.
    pub algorithm: Algorithm,
    /// The learning rate.
    pub lr: f64,
    /// Decoupled in AdamW, and added to the gradient otherwise.
    pub weight_decay: f64,
}

/// An optimiser, with the settings of its namesake in `torch.optim`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the fields are PyTorch's")]
pub enum Algorithm {
    /// Needs both moments.
    AdamW { betas: [f64; 2], eps: f64 },
    /// Needs both moments.
    Adam { betas: [f64; 2], eps: f64 },
    /// Needs the first moment, unless `momentum` is 0.
    Sgd { momentum: f64, dampening: f64, nesterov: bool },
}

/// Dynamic loss scaling, as in `torch.amp.GradScaler`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LossScaler {
    /// Multiplies the scale after `growth_interval` good steps in a row, if it stays finite.
    pub growth_factor: f32,
    /// Multiplies the scale after a skipped step.
    pub backoff_factor: f32,
    /// See `growth_factor`.
    pub growth_interval: u32,
}

/// What an [`Update`] carries to the next and reports of itself. On the device it is four `f32`,
/// in the order of the fields.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct UpdateStatus {
    /// What to multiply the next loss by. The next update divides the gradients by it.
    pub loss_scale: f32,
    /// The good steps since the scale last changed.
    pub growth_tracker: u32,
    /// The L2 norm of the unscaled gradients, before clipping.
    pub gradient_norm: f32,
    /// Whether the step was skipped.
    pub skipped: bool,
}

impl UpdateStatus {
    /// The status before the first step. Without loss scaling, `loss_scale` is 1.
    pub fn new(loss_scale: f32) -> Self {
        Self { loss_scale, growth_tracker: 0, gradient_norm: 0.0, skipped: false }
    }

    /// Reads the device's form.
    pub fn from_array([loss_scale, tracker, gradient_norm, skipped]: [f32; 4]) -> Self {
        Self { loss_scale, growth_tracker: tracker as u32, gradient_norm, skipped: skipped != 0.0 }
    }

    /// The device's form.
    pub fn to_array(self) -> [f32; 4] {
        [self.loss_scale, self.growth_tracker as f32, self.gradient_norm, self.skipped.into()]
    }

    /// The status after a step whose unscaled gradients have this sum of squares.
    fn after(self, squares: f64, scaler: Option<LossScaler>) -> Self {
        let skipped = !(squares as f32).is_finite();
        let (scale, good_steps) = (self.loss_scale, self.growth_tracker.saturating_add(1));
        let (loss_scale, growth_tracker) = match scaler {
            None => (scale, 0),
            Some(scaler) if skipped => ((scale * scaler.backoff_factor).max(f32::MIN_POSITIVE), 0),
            Some(scaler) if good_steps >= scaler.growth_interval => {
                let grown = scale * scaler.growth_factor;
                (if grown.is_finite() { grown } else { scale }, 0)
            }
            Some(_) => (scale, good_steps),
        };
        Self { loss_scale, growth_tracker, gradient_norm: squares.sqrt() as f32, skipped }
    }
}

impl UpdateRule {
    /// A rule from its three parts.
    pub fn new(algorithm: Algorithm, lr: f64, weight_decay: f64) -> Self {
        Self { algorithm, lr, weight_decay }
    }
}

impl Algorithm {
    /// How many moments a tensor needs: 0, 1 or 2.
    pub fn moments(&self) -> usize {
        match *self {
            Self::AdamW { .. } | Self::Adam { .. } => 2,
            Self::Sgd { momentum, .. } => (momentum != 0.0).into(),
        }
    }
}

impl<'a> UpdateTensor<'a> {
    /// A tensor without gradient, moments, average or backup.
    pub fn new(value: impl Into<SpanMut<'a>>, rule: UpdateRule) -> Self {
        Self {
            value: value.into(),
            rule,
            gradient: None,
            first_moment: None,
            second_moment: None,
            max_second_moment: None,
            average: None,
            backup: None,
        }
    }

    fn check(&self, check: &Check, index: usize) -> Result<()> {
        let len = self.value.len();
        check.f32("value", &self.value, len)?;
        check.f32("gradient", self.gradient, len)?;
        check.f32("first_moment", &self.first_moment, len)?;
        check.f32("second_moment", &self.second_moment, len)?;
        check.f32("max_second_moment", &self.max_second_moment, len)?;
        check.f32("average", &self.average, len)?;
        check.f32("backup", &self.backup, len)?;
        let needed = self.gradient.map_or(0, |_| self.rule.algorithm.moments());
        let given = [self.first_moment.is_some(), self.second_moment.is_some()];
        check.that(!given[..needed].contains(&false), || {
            format!("tensor {index} lacks a moment that {:?} needs", self.rule.algorithm)
        })?;
        check.that(self.gradient.is_none() || self.backup.is_none(), || {
            format!("tensor {index} has both a gradient and a backup")
        })
    }

    /// Takes step number `step`, counted from 1, along `factor * gradient`.
    fn reference_step(&mut self, gradient: Span, factor: f64, step: f64) -> Result<()> {
        let UpdateRule { algorithm, lr, weight_decay } = self.rule;
        let mut values = self.value.as_span().to_f64()?;
        let read = |moment: &Option<SpanMut>| match moment {
            Some(moment) => moment.as_span().to_f64(),
            None => Ok(vec![0.0; values.len()]),
        };
        let (mut first, mut second) = (read(&self.first_moment)?, read(&self.second_moment)?);
        let mut max_second = read(&self.max_second_moment)?;
        for (i, gradient) in gradient.to_f64()?.into_iter().enumerate() {
            let (p, m, v) = (&mut values[i], &mut first[i], &mut second[i]);
            let mut g = gradient * factor;
            match algorithm {
                Algorithm::AdamW { .. } => *p *= 1.0 - lr * weight_decay,
                _ => g += weight_decay * *p,
            }
            let direction = match algorithm {
                Algorithm::AdamW { betas: [b1, b2], eps }
                | Algorithm::Adam { betas: [b1, b2], eps } => {
                    *m = b1 * *m + (1.0 - b1) * g;
                    *v = b2 * *v + (1.0 - b2) * g * g;
                    max_second[i] = max_second[i].max(*v);
                    let v = if self.max_second_moment.is_some() { max_second[i] } else { *v };
                    *m / (1.0 - b1.powf(step)) / ((v / (1.0 - b2.powf(step))).sqrt() + eps)
                }
                Algorithm::Sgd { momentum: 0.0, .. } => g,
                Algorithm::Sgd { momentum, dampening, nesterov } => {
                    *m = if step == 1.0 { g } else { momentum * *m + (1.0 - dampening) * g };
                    if nesterov { g + momentum * *m } else { *m }
                }
            };
            *p -= lr * direction;
        }
        for (span, mut moment) in [
            (&mut self.first_moment, first),
            (&mut self.second_moment, second),
            (&mut self.max_second_moment, max_second),
        ] {
            moment.iter_mut().filter(|m| m.abs() < f32::MIN_POSITIVE.into()).for_each(|m| *m = 0.0);
            span.iter_mut().try_for_each(|span| span.store_f64(&moment, false))?;
        }
        self.value.store_f64(&values, false)
    }
}

impl<'a> Update<'a> {
    /// A plain step: no clipping, no change of the loss scale, and averages that copy the values.
    pub fn new(
        tensors: Vec<UpdateTensor<'a>>,
        steps: impl Into<SpanMut<'a>>,
        status: impl Into<SpanMut<'a>>,
    ) -> Self {
        Self {
            tensors,
            steps: steps.into(),
            status: status.into(),
            present: None,
            gradient_factor: 1.0,
            max_norm: None,
            scaler: None,
            average_decay: 0.0,
        }
    }

    fn check(&self, check: &Check) -> Result<()> {
        check.f32("steps", &self.steps, self.tensors.len())?;
        check.f32("present", self.present, self.tensors.len())?;
        check.f32("status", &self.status, 4)?;
        self.tensors.iter().enumerate().try_for_each(|(index, tensor)| tensor.check(check, index))
    }

    /// All that happens between the passes, on the host. `squares` sums the squares of the given
    /// gradients, each times the given factor.
    ///
    /// Afterwards, exactly the tensors that take a step have a gradient, and their counts include
    /// that step. The result is the factor on those gradients, or `None` if the step is skipped.
    pub(crate) fn decide(
        &mut self,
        squares: impl FnOnce(Vec<&[f32]>, f32) -> f64,
    ) -> Result<Option<f32>> {
        if let Some(present) = self.present {
            let tensors = self.tensors.iter_mut().zip(present.host::<f32>()?);
            tensors
                .filter(|(_, flag)| **flag == 0.0)
                .for_each(|(tensor, _)| tensor.gradient = None);
        }
        let stored = self.status.reborrow().host::<f32>()?;
        let before = UpdateStatus::from_array(std::array::from_fn(|i| stored[i]));
        let unscale = self.gradient_factor / before.loss_scale;
        let gradients = self.tensors.iter().filter_map(|tensor| tensor.gradient).map(Span::host);
        let status = before.after(squares(gradients.collect::<Result<_>>()?, unscale), self.scaler);
        stored.copy_from_slice(&status.to_array());

        for (tensor, steps) in self.tensors.iter_mut().zip(self.steps.reborrow().host::<f32>()?) {
            tensor.gradient = tensor.gradient.filter(|_| !status.skipped);
            *steps += f32::from(tensor.gradient.is_some());
            if let Some(backup) = &mut tensor.backup {
                let value = tensor.value.reborrow().host::<f32>()?;
                let backup = backup.reborrow().host::<f32>()?;
                let (to, from) = if status.skipped { (value, backup) } else { (backup, value) };
                to.copy_from_slice(from);
            }
        }
        let clip = self.max_norm.map_or(1.0, |max| (max / (status.gradient_norm + 1e-6)).min(1.0));
        Ok((!status.skipped).then_some(unscale * clip))
    }

    fn reference(mut self) -> Result<()> {
        let factor = self.decide(|gradients, unscale| {
            gradients.into_iter().flatten().map(|&g| f64::from(g * unscale).powi(2)).sum()
        })?;
        for (tensor, &step) in self.tensors.iter_mut().zip(self.steps.as_span().host::<f32>()?) {
            if let Some((gradient, factor)) = tensor.gradient.zip(factor) {
                tensor.reference_step(gradient, factor.into(), step.into())?;
            }
            if let Some(average) = &mut tensor.average {
                let pairs = average.as_span().to_f64()?.into_iter();
                let pairs = pairs.zip(tensor.value.as_span().to_f64()?);
                let moved = pairs.map(|(e, p)| e + (1.0 - self.average_decay) * (p - e));
                average.store_f64(&moved.collect::<Vec<_>>(), false)?;
            }
        }
        Ok(())
    }
}
