//! A few components that describe themselves as text.

use railkit_registry::{Arguments, Inject, Precedence, Registry, Target};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Debug, Clone, PartialEq)]
pub struct Layer(pub String);

#[derive(Debug, PartialEq)]
pub struct Optimizer(pub String);

/// A fully connected layer.
#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(default)]
struct Linear {
    /// How many outputs.
    #[serde(alias = "classes")]
    num_classes: Option<u32>,
    dropout: f32,
}

impl Default for Linear {
    fn default() -> Self {
        Self { num_classes: Some(80), dropout: 0.1 }
    }
}

#[derive(Deserialize, JsonSchema)]
struct Stack {
    layers: Vec<Inject<Layer>>,
}

#[derive(Deserialize, JsonSchema)]
struct Wrap {
    #[serde(default = "linear")]
    inner: Option<Inject<Layer>>,
}

fn linear() -> Option<Inject<Layer>> {
    Some(Inject::named("Linear"))
}

#[derive(Debug, Deserialize, JsonSchema)]
#[allow(dead_code, reason = "read through Debug")]
struct Rates {
    lr: f64,
    #[serde(default)]
    steps: Vec<u32>,
    note: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct Sgd {
    #[serde(flatten)]
    rates: Rates,
}

#[derive(Deserialize, JsonSchema)]
struct Weighted {
    #[serde(default = "weights")]
    weights: std::collections::BTreeMap<String, u32>,
}

fn weights() -> std::collections::BTreeMap<String, u32> {
    [("box".to_owned(), 5), ("class".to_owned(), 1)].into()
}

pub fn registry() -> Registry {
    let mut registry = Registry::new();
    registry.label::<Layer>("layer");
    registry
        .add("Linear", |s: Linear, _| Ok(Layer(format!("{:?}/{}", s.num_classes, s.dropout))))
        .unwrap()
        .share(["num_classes"])
        .check(|s| if s.dropout < 1.0 { Ok(()) } else { Err("dropout must be below 1") });
    let stack = registry.add("Stack", |s: Stack, cx| {
        let layers = s.layers.iter().map(|layer| Ok(cx.build(layer)?.0));
        Ok(Layer(layers.collect::<Result<Vec<_>, railkit_registry::Error>>()?.join(" ")))
    });
    stack.unwrap().preset("two", [("layers", json!(["Linear", "Identity"]))]);
    let wrap = |s: Wrap, cx: &railkit_registry::Context| {
        let inner = s.inner.map(|inner| cx.build(&inner)).transpose()?;
        Ok(Layer(format!("({})", inner.map_or(String::new(), |layer| layer.0))))
    };
    registry.add("Wrap", wrap).unwrap();
    registry.add("Weighted", |s: Weighted, _| Ok(Layer(format!("{:?}", s.weights)))).unwrap();
    registry.add("Device", |_: Value, cx| Ok(Layer(cx.provided::<String>()?.clone()))).unwrap();
    registry.add_value("Identity", Layer("id".to_owned())).unwrap();
    registry.add("SGD", |s: Sgd, _| Ok(Optimizer(format!("{:?}", s.rates)))).unwrap();
    registry
}

pub fn model_under(precedence: Precedence, config: Value) -> String {
    let registry = registry();
    let scope = registry.scope(&config).unwrap().precedence(precedence);
    scope.build::<Layer>("model", &Arguments::new()).unwrap().0
}

pub fn model(config: Value) -> String {
    model_under(Precedence::RtDetr, config)
}

pub fn targets() -> [Target; 2] {
    [Target::new::<Layer>("model"), Target::new::<Optimizer>("optimizer")]
}
