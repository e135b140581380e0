//! Learning-rate schedules and warm-ups, under the names that torch and the originals give them.

use railkit_optim_groups::{Anneal, Decay, OneCycle, Rate, Schedule, Time, Warmup};
use railkit_registry::{Error, Registry};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

/// What `lr_scheduler` builds.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct SchedulerSpec {
    /// The shape of the rate over the run.
    pub decay: Decay,
    /// A warm-up of its own, which `lr_warmup_scheduler` replaces.
    pub warmup: Option<Warmup>,
}

impl From<Decay> for SchedulerSpec {
    fn from(decay: Decay) -> Self {
        Self { decay, warmup: None }
    }
}

/// The length of the run, which is provided to schedules.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct RunLength {
    /// In epochs.
    pub epochs: u64,
    /// In optimiser steps.
    pub steps: u64,
    /// The batches that one step accumulates.
    pub batches_per_step: u64,
}

impl RunLength {
    /// The fields, in their order.
    pub fn new(epochs: u64, steps: u64, batches_per_step: u64) -> Self {
        Self { epochs, steps, batches_per_step }
    }
}

pub fn register(registry: &mut Registry) -> Result<(), Error> {
    registry.label::<SchedulerSpec>("scheduler");
    add(registry, "ConstantLR", |_: &Constant, _| Decay::Constant.into())?;
    add(registry, "MultiStepLR", |s: &MultiStep, _| {
        Decay::MultiStep { milestones: epochs(&s.milestones), gamma: s.gamma }.into()
    })?;
    add(registry, "PiecewiseDecay", |s: &Piecewise, _| {
        Decay::paddle_piecewise(epochs(&s.milestones), s.gamma).into()
    })?;
    add(registry, "StepLR", |s: &Step, _| {
        let every = Time::Epochs(s.step_size);
        Decay::Exponential { every, gamma: s.gamma, floor: Rate::Absolute(0.0) }.into()
    })?;
    add(registry, "CosineAnnealingLR", |s: &CosineAnnealing, run| {
        let period = match s.by_step {
            true => Time::Steps(s.period.unwrap_or(run.steps)),
            false => Time::Epochs(s.period.unwrap_or(run.epochs)),
        };
        Decay::Cosine { period, floor: Rate::Absolute(s.eta_min) }.into()
    })?;
    add(registry, "CosineDecay", |s: &Cosine, run| {
        let end = s.max_epochs.map_or(Time::Steps(run.steps), Time::Epochs);
        Decay::CosineAfterWarmup { end, floor: Rate::Factor(s.min_lr_ratio) }.into()
    })?;
    add(registry, "FlatCosineLR", |s: &FlatCosine, run| {
        let (start, end) =
            (Time::Epochs(s.flat_epoch), Time::Epochs(run.epochs.saturating_sub(s.no_aug_epoch)));
        let decay = Decay::FlatCosine { start, end, floor: Rate::Factor(s.lr_gamma) };
        SchedulerSpec { decay, warmup: Some(Warmup::deim(s.warmup_iter)) }
    })?;
    add(registry, "PolynomialLR", |s: &Polynomial, run| {
        Decay::Polynomial { end: Time::Steps(run.steps), power: s.power }.into()
    })?;
    add(registry, "OneCycleLR", |s: &Cycle, run| Decay::OneCycle(s.over(run.steps)).into())?;
    add(registry, "linear_warmup_cosine_lr", |s: &LavisCosine, run| {
        s.ramp
            .before(run, Decay::Cosine { period: Time::Epochs(run.epochs), floor: s.ramp.floor() })
    })?;
    add(registry, "linear_warmup_step_lr", |s: &LavisStep, run| {
        let (every, gamma) = (Time::Epochs(1), s.lr_decay_rate);
        s.ramp.before(run, Decay::Exponential { every, gamma, floor: s.ramp.floor() })
    })?;
    add(registry, "constant_lr", |s: &LavisWarmup, run| s.before(run, Decay::Constant))?;
    registry.label::<Warmup>("warm-up");
    registry.add("LinearWarmup", |s: LinearWarmup, _| Ok(Warmup::rtdetr(s.warmup_duration)))?;
    Ok(())
}

fn add<S: DeserializeOwned + JsonSchema + 'static>(
    registry: &mut Registry,
    name: &str,
    build: fn(&S, RunLength) -> SchedulerSpec,
) -> Result<(), Error> {
    registry.add(name, move |s: S, cx| Ok(build(&s, *cx.provided()?)))?.check(move |s| {
        let SchedulerSpec { decay, warmup } = build(s, RunLength::new(1, 1, 1));
        Schedule::new(decay, warmup).map(drop)
    });
    Ok(())
}

fn epochs(milestones: &[u64]) -> Vec<Time> {
    milestones.iter().copied().map(Time::Epochs).collect()
}

fn tenth() -> f64 {
    0.1
}

fn one() -> f64 {
    1.0
}

/// The optimiser's rate throughout.
#[derive(Deserialize, JsonSchema)]
struct Constant {}

/// Multiplies the rate by `gamma` at each milestone.
#[derive(Deserialize, JsonSchema)]
struct MultiStep {
    /// In epochs.
    milestones: Vec<u64>,
    #[serde(default = "tenth")]
    gamma: f64,
}

/// PaddleDetection's steps: the factors are `gamma`, `gamma / 10`, `gamma / 100` and so on.
#[derive(Deserialize, JsonSchema)]
struct Piecewise {
    /// In epochs.
    milestones: Vec<u64>,
    #[serde(default = "tenth")]
    gamma: f64,
}

/// Multiplies the rate by `gamma` at even intervals.
#[derive(Deserialize, JsonSchema)]
struct Step {
    /// In epochs.
    step_size: u64,
    #[serde(default = "tenth")]
    gamma: f64,
}

/// A cosine that moves once an epoch.
#[derive(Deserialize, JsonSchema)]
struct CosineAnnealing {
    /// The epochs until the lowest rate; the whole run if not given.
    #[serde(rename = "T_max")]
    period: Option<u64>,
    /// The lowest rate.
    #[serde(default)]
    eta_min: f64,
    /// Move at every step, and count `T_max` in steps.
    #[serde(default)]
    by_step: bool,
}

/// Half a cosine from the end of the warm-up, which moves at every step.
#[derive(Deserialize, JsonSchema)]
struct Cosine {
    /// The epochs until the lowest rate; the whole run if not given.
    max_epochs: Option<u64>,
    /// The lowest rate, as a share of the optimiser's.
    #[serde(default)]
    min_lr_ratio: f64,
}

/// DEIM's: a warm-up that rises as a square, the optimiser's rate, half a cosine, and a low rate.
#[derive(Deserialize, JsonSchema)]
struct FlatCosine {
    /// The length of the warm-up, in optimiser steps.
    warmup_iter: u64,
    /// The epochs until the cosine starts.
    flat_epoch: u64,
    /// The last epochs, which have the lowest rate.
    no_aug_epoch: u64,
    /// The lowest rate, as a share of the optimiser's.
    lr_gamma: f64,
}

/// `(1 - progress)^power` from the end of the warm-up to the end of the run.
#[derive(Deserialize, JsonSchema)]
struct Polynomial {
    #[serde(default = "one")]
    power: f64,
}

/// The rate rises to a peak and falls far below its start, while the momentum moves the other way.
#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(default)]
struct Cycle {
    /// The peak of all groups; each group's own rate if not given.
    max_lr: Option<f64>,
    /// In optimiser steps; the whole run if not given.
    total_steps: Option<u64>,
    /// The share of the cycle in which the rate rises.
    pct_start: f64,
    anneal_strategy: Anneal,
    /// Replace SGD's momentum, or Adam's first beta, in all groups.
    cycle_momentum: bool,
    /// The momentum at the rate's peak.
    base_momentum: f64,
    /// The momentum at the start and at the end.
    max_momentum: f64,
    /// The first rate is the peak over this.
    div_factor: f64,
    /// The last rate is the first over this.
    final_div_factor: f64,
    /// Fall back to the first rate in as long as it rose, and only then on to the last.
    three_phase: bool,
}

impl Default for Cycle {
    fn default() -> Self {
        let torch = OneCycle::new(Time::Steps(1));
        Self {
            max_lr: None,
            total_steps: None,
            pct_start: torch.pct_start,
            anneal_strategy: torch.anneal_strategy,
            cycle_momentum: torch.cycle_momentum,
            base_momentum: torch.base_momentum,
            max_momentum: torch.max_momentum,
            div_factor: torch.div_factor,
            final_div_factor: torch.final_div_factor,
            three_phase: torch.three_phase,
        }
    }
}

impl Cycle {
    fn over(&self, steps_of_run: u64) -> OneCycle {
        let mut cycle = OneCycle::new(Time::Steps(self.total_steps.unwrap_or(steps_of_run)));
        cycle.max_lr = self.max_lr.map_or(cycle.max_lr, Rate::Absolute);
        (cycle.pct_start, cycle.anneal_strategy) = (self.pct_start, self.anneal_strategy);
        (cycle.base_momentum, cycle.max_momentum) = (self.base_momentum, self.max_momentum);
        (cycle.div_factor, cycle.final_div_factor) = (self.div_factor, self.final_div_factor);
        (cycle.cycle_momentum, cycle.three_phase) = (self.cycle_momentum, self.three_phase);
        cycle
    }
}

/// LAVIS's warm-up, and then the optimiser's rate.
#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
struct LavisWarmup {
    /// The lowest rate of the decay.
    min_lr: f64,
    /// The rate at which the warm-up starts; the optimiser's if not given.
    warmup_lr: Option<f64>,
    /// The length of the warm-up, in batches.
    warmup_steps: u64,
}

impl LavisWarmup {
    fn floor(&self) -> Rate {
        Rate::Absolute(self.min_lr)
    }

    fn before(&self, run: RunLength, decay: Decay) -> SchedulerSpec {
        let steps = self.warmup_steps.div_ceil(run.batches_per_step);
        let warmup = Warmup::lavis(steps, self.warmup_lr.unwrap_or(-1.0));
        SchedulerSpec { decay, warmup: Some(warmup) }
    }
}

/// LAVIS's warm-up, and then a cosine that moves once an epoch.
#[derive(Deserialize, JsonSchema)]
struct LavisCosine {
    #[serde(flatten)]
    ramp: LavisWarmup,
}

/// LAVIS's warm-up, and then a drop after each epoch.
#[derive(Deserialize, JsonSchema)]
struct LavisStep {
    #[serde(flatten)]
    ramp: LavisWarmup,
    /// The factor of each drop.
    #[serde(default = "one")]
    lr_decay_rate: f64,
}

/// A straight ramp from zero up to the scheduler's curve.
#[derive(Deserialize, JsonSchema)]
struct LinearWarmup {
    /// In optimiser steps.
    warmup_duration: u64,
}
