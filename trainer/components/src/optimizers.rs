//! Optimisers with their parameter groups, the weight average and the gradient scaler.

use railkit_optim_groups::{Grouping, LayerDecay, NoDecay, Rule};
use railkit_registry::{Error, Registry};
use railkit_trainer::{Algorithm, Ema, OptimizerSettings, Scaler};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

pub fn register(registry: &mut Registry) -> Result<(), Error> {
    registry.label::<OptimizerSettings>("optimizer");
    add(registry, "AdamW", |s: &Adam| s.settings(Algorithm::AdamW))?;
    add(registry, "Adam", |s: &Adam| s.settings(Algorithm::Adam))?;
    add(registry, "SGD", Sgd::settings)?;
    registry.label::<Ema>("average");
    registry.add("ModelEMA", |s: Ema, _| Ok(s))?;
    registry.label::<Option<Scaler>>("scaler");
    registry.add("GradScaler", |s: GradScaler, _| Ok(s.enabled.then_some(s.scaler)))?;
    Ok(())
}

fn add<S: DeserializeOwned + JsonSchema + 'static>(
    registry: &mut Registry,
    name: &str,
    settings: fn(&S) -> OptimizerSettings,
) -> Result<(), Error> {
    registry.add(name, move |s: S, _| Ok(settings(&s)))?.check(move |s| {
        let settings = settings(s);
        // Grouping no parameters still compiles the patterns and checks the groups' numbers.
        settings.check().and(settings.assign(&[]).map(drop))
    });
    Ok(())
}

/// Adam. As `AdamW`, its weight decay is apart from the gradient.
#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(default)]
struct Adam {
    /// The base rate of groups that set none.
    lr: f64,
    betas: [f64; 2],
    eps: f64,
    /// 0.01 for AdamW and 0 for Adam if not given.
    weight_decay: Option<f64>,
    /// Divide by the largest second moment so far.
    amsgrad: bool,
    #[serde(flatten)]
    groups: Groups,
}

impl Default for Adam {
    fn default() -> Self {
        let OptimizerSettings { lr, betas, eps, amsgrad, .. } =
            OptimizerSettings::new(Algorithm::Adam, 1e-3);
        Self { lr, betas, eps, weight_decay: None, amsgrad, groups: Groups::default() }
    }
}

impl Adam {
    fn settings(&self, algorithm: Algorithm) -> OptimizerSettings {
        let mut settings = OptimizerSettings::new(algorithm, self.lr);
        (settings.betas, settings.eps, settings.amsgrad) = (self.betas, self.eps, self.amsgrad);
        settings.weight_decay = self.weight_decay.unwrap_or(settings.weight_decay);
        settings.grouping = self.groups.grouping();
        settings
    }
}

/// Stochastic gradient descent.
#[derive(Deserialize, JsonSchema)]
struct Sgd {
    /// The base rate of groups that set none.
    #[serde(default = "default_rate")]
    lr: f64,
    #[serde(default)]
    momentum: f64,
    #[serde(default)]
    dampening: f64,
    #[serde(default)]
    nesterov: bool,
    #[serde(default)]
    weight_decay: f64,
    #[serde(flatten)]
    groups: Groups,
}

fn default_rate() -> f64 {
    Adam::default().lr
}

impl Sgd {
    fn settings(&self) -> OptimizerSettings {
        let mut settings = OptimizerSettings::new(Algorithm::Sgd, self.lr);
        (settings.momentum, settings.dampening) = (self.momentum, self.dampening);
        (settings.nesterov, settings.weight_decay) = (self.nesterov, self.weight_decay);
        settings.grouping = self.groups.grouping();
        settings
    }
}

#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
struct Groups {
    /// Groups with settings of their own. The remaining parameters form a last group.
    params: Vec<Rule>,
    /// Let the earlier group take a parameter that two match; otherwise that is an error.
    first_match: bool,
    /// Parameters without weight decay: `one_dimensional`, `bias_gamma_beta`, or a pattern.
    no_decay: Vec<String>,
    /// Lowers the rate from the head down.
    layer_decay: Option<Layers>,
    /// Patterns of parameters that are not trained.
    freeze: Vec<String>,
}

#[derive(Deserialize, Serialize, JsonSchema)]
struct Layers {
    /// Multiplies the rate for each layer below the head.
    factor: f64,
    /// Patterns of the layers, from the input on. One that captures numbers is a layer for each.
    #[serde(default = "backbone_blocks")]
    layers: Vec<String>,
}

/// The stem, then each stage, of the built-in backbones.
fn backbone_blocks() -> Vec<String> {
    [r"^(?:backbone\.)?(?:conv1|bn1|stem|features\.0)\.", r"(?:layer|stage|features\.)(\d+)\."]
        .map(String::from)
        .into()
}

impl Groups {
    fn grouping(&self) -> Grouping {
        let layer_decay = |s: &Layers| LayerDecay { factor: s.factor, layers: s.layers.clone() };
        let mut grouping = Grouping::default();
        grouping.rules.clone_from(&self.params);
        grouping.overlap = self.first_match.into();
        grouping.no_decay = self.no_decay.iter().cloned().map(NoDecay::from).collect();
        grouping.layer_decay = self.layer_decay.as_ref().map(layer_decay);
        grouping.freeze.clone_from(&self.freeze);
        grouping
    }
}

/// Dynamic loss scaling under `use_amp`. bf16 has f32's range, so it trains as well without.
#[derive(Deserialize, JsonSchema)]
struct GradScaler {
    #[serde(default = "enabled")]
    enabled: bool,
    #[serde(flatten)]
    scaler: Scaler,
}

fn enabled() -> bool {
    true
}
