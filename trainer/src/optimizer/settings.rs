//! The optimiser as a caller describes it, and the rule of each group that follows.

use railkit_kernels::ops::{self, UpdateRule};
use railkit_optim_groups::{Assignment, Group, Grouping, Parameter, Schedule};

use crate::{Error, Layout, Result, Role};

/// An optimiser of `torch.optim`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Algorithm {
    /// Adam with decoupled weight decay.
    AdamW,
    /// Adam, with the weight decay added to the gradient.
    Adam,
    /// Stochastic gradient descent, with or without momentum.
    Sgd,
}

/// The optimiser, its parameter groups and its schedule. The defaults are PyTorch's.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct OptimizerSettings {
    /// The optimiser.
    pub algorithm: Algorithm,
    /// The base rate of groups that set none.
    pub lr: f64,
    /// The weight decay of groups that set none.
    pub weight_decay: f64,
    /// Adam's two decay rates.
    pub betas: [f64; 2],
    /// Adam's term in the denominator.
    pub eps: f64,
    /// Whether Adam divides by the largest second moment so far.
    pub amsgrad: bool,
    /// SGD's momentum.
    pub momentum: f64,
    /// SGD's dampening.
    pub dampening: f64,
    /// Whether SGD uses Nesterov's momentum.
    pub nesterov: bool,
    /// Which parameters are frozen, and which get settings of their own.
    pub grouping: Grouping,
    /// How the rates change from step to step.
    pub schedule: Schedule,
}

impl OptimizerSettings {
    /// One group at a constant rate.
    pub fn new(algorithm: Algorithm, lr: f64) -> Self {
        Self {
            algorithm,
            lr,
            weight_decay: if algorithm == Algorithm::AdamW { 0.01 } else { 0.0 },
            betas: [0.9, 0.999],
            eps: 1e-8,
            amsgrad: false,
            momentum: 0.0,
            dampening: 0.0,
            nesterov: false,
            grouping: Grouping::default(),
            schedule: Schedule::default(),
        }
    }

    /// Reports every setting that is out of range, or that a group sets for another optimiser.
    pub fn check(&self) -> Result<()> {
        Error::unless_empty(self.problems())
    }

    pub(crate) fn problems(&self) -> Vec<String> {
        let mut problems = Vec::new();
        for (key, value) in [
            ("lr", self.lr),
            ("weight_decay", self.weight_decay),
            ("eps", self.eps),
            ("momentum", self.momentum),
            ("dampening", self.dampening),
        ] {
            if !(0.0..f64::INFINITY).contains(&value) {
                problems.push(format!("`{key}` must be finite and not negative, but is {value}"));
            }
        }
        if !self.betas.iter().all(|beta| (0.0..1.0).contains(beta)) {
            problems.push(format!("`betas` must be in [0, 1), but are {:?}", self.betas));
        }
        if self.nesterov && (self.momentum == 0.0 || self.dampening != 0.0) {
            problems.push("`nesterov` needs a momentum and no dampening".into());
        }
        if self.amsgrad && self.algorithm == Algorithm::Sgd {
            problems.push("`amsgrad` is a setting of Adam and AdamW".into());
        }
        for rule in &self.grouping.rules {
            let own = rule.overrides;
            let for_adam = own.betas.is_some() || own.eps.is_some() || own.amsgrad.is_some();
            let for_sgd = own.momentum.or(own.dampening).is_some() || own.nesterov.is_some();
            let for_another = if self.algorithm == Algorithm::Sgd { for_adam } else { for_sgd };
            if for_another {
                let (group, algorithm) = (rule.label(), self.algorithm);
                problems
                    .push(format!("the group `{group}` has a setting that {algorithm:?} lacks"));
            }
        }
        problems
    }

    /// Divides a model's tensors into groups. The indices are into `layouts`; statistics, which
    /// are no parameters, appear nowhere.
    pub fn assign(&self, layouts: &[Layout]) -> Result<Assignment> {
        let (indices, parameters): (Vec<_>, Vec<_>) = (layouts.iter().enumerate())
            .filter(|(_, layout)| layout.role != Role::Statistic)
            .map(|(index, Layout { name, shape, role, .. })| {
                (index, Parameter::new(name, shape).trainable(*role == Role::Trained))
            })
            .unzip();
        let mut assignment = self.grouping.assign(&parameters)?;
        let grouped = assignment.groups.iter_mut().flat_map(|group| &mut group.parameters);
        grouped.chain(&mut assignment.frozen).for_each(|index| *index = indices[*index]);
        Ok(assignment)
    }

    /// The settings, for logging and comparing.
    pub(crate) fn describe(&self) -> serde_json::Value {
        // Stored runs hold these texts, and would count as changed if an unused setting showed.
        let grouping = format!("{:?}", self.grouping)
            .replace(", name: None", "")
            .replace(", amsgrad: None", "");
        let schedule = format!("{:?}", self.schedule)
            .replace(", quadratic: false", "")
            .replace("leading: true", "lead: 1")
            .replace("leading: false", "lead: 0");
        let mut described = serde_json::json!({
            "algorithm": format!("{:?}", self.algorithm),
            "lr": self.lr,
            "weight_decay": self.weight_decay,
            "betas": self.betas,
            "eps": self.eps,
            "momentum": self.momentum,
            "dampening": self.dampening,
            "nesterov": self.nesterov,
            "grouping": grouping,
            "schedule": schedule,
        });
        if self.amsgrad {
            described["amsgrad"] = true.into();
        }
        described
    }

    /// The rule of `group` for the step with index `step`.
    pub(super) fn rule(&self, group: &Group, step: u64, steps_per_epoch: u64) -> UpdateRule {
        let own = group.overrides;
        let scheduled = self.schedule.momentum(step, steps_per_epoch);
        let [beta1, beta2] = own.betas.unwrap_or(self.betas);
        let (betas, eps) = ([scheduled.unwrap_or(beta1), beta2], own.eps.unwrap_or(self.eps));
        let algorithm = match self.algorithm {
            Algorithm::AdamW => ops::Algorithm::AdamW { betas, eps },
            Algorithm::Adam => ops::Algorithm::Adam { betas, eps },
            Algorithm::Sgd => ops::Algorithm::Sgd {
                momentum: scheduled.or(own.momentum).unwrap_or(self.momentum),
                dampening: own.dampening.unwrap_or(self.dampening),
                nesterov: own.nesterov.unwrap_or(self.nesterov),
            },
        };
        let lr = group.rate(&self.schedule, self.lr, step, steps_per_epoch);
        UpdateRule::new(algorithm, lr, own.weight_decay.unwrap_or(self.weight_decay))
    }

    /// How many buffers of a parameter's size the optimiser keeps for each one in `group`.
    pub fn moments(&self, group: &Group) -> usize {
        match self.algorithm {
            // A scheduled momentum may start at 0.
            Algorithm::Sgd if self.schedule.momentum(0, 1).is_some() => 1,
            Algorithm::Sgd => self.rule(group, 0, 1).algorithm.moments(),
            _ => 2 + usize::from(group.overrides.amsgrad.unwrap_or(self.amsgrad)),
        }
    }

    /// PyTorch's names for those buffers.
    pub(super) fn moment_names(&self) -> &'static [&'static str] {
        match self.algorithm {
            Algorithm::AdamW | Algorithm::Adam => &["exp_avg", "exp_avg_sq", "max_exp_avg_sq"],
            Algorithm::Sgd => &["momentum_buffer"],
        }
    }
}

#[test]
fn settings_of_the_first_release_are_described_as_it_stored_them() {
    use railkit_optim_groups::{Decay, Rule, Warmup};
    let mut settings = OptimizerSettings::new(Algorithm::AdamW, 0.1);
    settings.grouping.rules.push(Rule::new("stem"));
    settings.schedule = Schedule::new(Decay::Constant, Some(Warmup::rtdetr(4))).unwrap();
    let described = settings.describe();
    assert_eq!(
        described["grouping"],
        "Grouping { rules: [Rule { pattern: \"stem\", overrides: Overrides { lr: None, \
         weight_decay: None, betas: None, eps: None, momentum: None, dampening: None, \
         nesterov: None } }], overlap: Refuse, no_decay: [], layer_decay: None, freeze: [] }"
    );
    assert_eq!(
        described["schedule"],
        "Schedule { decay: Constant, warmup: Some(Warmup { length: Steps(4), \
         start: Factor(0.0), lead: 1 }) }"
    );
    assert!(described.get("amsgrad").is_none());
}
