//! What a wrong config is told.

use railkit_registry::{Error, Problem};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::zoo::{Layer, registry, targets};

fn problems(mut config: Value) -> Vec<String> {
    let root = config.as_object_mut().unwrap();
    root.entry("optimizer").or_insert(json!({"type": "SGD", "lr": 1}));
    let plan = registry().scope(&config).unwrap().dry_run(&targets());
    plan.problems.iter().map(Problem::to_string).collect()
}

#[test]
fn all_mistakes_come_at_once_and_once_each() {
    let config = json!({
        "model": {"type": "Stack", "layers": ["Linaer", "Linear", "Linear", {"type": "SGD"}]},
        "Linear": {"dropuot": 0.5, "dropout": "high"},
        "num_classes": -1,
        "optimizer": {"type": "SGD", "lr": 1, "step": [1]},
    });
    let found = problems(config);
    let expected = [
        "model.layers.0: unknown layer `Linaer` (did you mean `Linear`?)",
        "Linear.dropuot: unknown key `dropuot` for Linear (did you mean `dropout`?)",
        "Linear.dropout: Linear: invalid type: string \"high\", expected f32",
        "num_classes: Linear: invalid value: integer `-1`, expected u32",
        "model.layers.3.type: `SGD` is of the kind Optimizer, not layer (expected one of: Device",
        "optimizer.step: unknown key `step` for SGD (did you mean `steps`?)",
    ];
    assert_eq!(found.len(), expected.len(), "{found:#?}");
    for (found, expected) in found.iter().zip(expected) {
        assert!(found.starts_with(expected), "{found}");
    }
}

#[test]
fn missing_keys_rules_and_presets() {
    assert_eq!(problems(json!({"model": "Stack"})), ["model: Stack needs `layers`"]);
    assert_eq!(
        problems(json!({"model": "Stack", "Stack": {"layer": []}})),
        ["Stack.layer: unknown key `layer` for Stack (did you mean `layers`?)"]
    );
    assert_eq!(
        problems(json!({"model": {"type": "Linear", "dropout": 1}})),
        ["model: Linear: dropout must be below 1"]
    );
    assert_eq!(
        problems(json!({"model": {"type": "Stack", "preset": "too", "layers": []}})),
        ["model.preset: Stack has no preset `too` (did you mean `two`?)"]
    );
    assert!(problems(json!({}))[0].starts_with("model: the config has no `model`"));
}

#[test]
fn cycles_show_their_chain() {
    let config =
        json!({"model": "Wrap", "Wrap": {"inner": "Stack"}, "Stack": {"layers": ["Wrap"]}});
    assert_eq!(problems(config), ["Stack.layers.0: cycle: Wrap -> Stack -> Wrap"]);
}

#[test]
fn limits_stop_deep_and_wide_configs() {
    let deep = (0..=128).fold(json!(null), |inner, _| json!({"type": "Wrap", "inner": inner}));
    assert!(problems(json!({"model": deep}))[0].contains("nest more than"));
    let wide = json!({"type": "Stack", "layers": vec!["Stack"; 400]});
    let config = json!({"model": wide, "Stack": {"layers": vec!["Identity"; 400]}});
    assert_eq!(problems(config), ["the config builds more than 100000 components"]);
}

#[test]
fn unused_blocks_are_warnings_and_are_not_checked() {
    let config = json!({"model": "Linear", "Linaer": {}, "Stack": {"nonsense": 1}, "_note": 1});
    let plan = registry().scope(&config).unwrap().dry_run(&targets()[..1]);
    assert_eq!(plan.problems, []);
    assert_eq!(
        plan.unused.iter().map(Problem::to_string).collect::<Vec<_>>(),
        ["Linaer: nothing uses `Linaer` (did you mean `Linear`?)", "Stack: nothing uses `Stack`"]
    );
}

#[test]
fn plain_settings_return_their_unknown_keys() {
    #[derive(Debug, Deserialize, JsonSchema)]
    struct Run {
        rate: f64,
    }
    let registry = registry();
    let config = json!({"run": {"rate": "1e-4", "rat": 1}, "other": {"rate": true}});
    let scope = registry.scope(&config).unwrap();
    let (run, unknown) = scope.settings::<Run>(Some("run")).unwrap();
    assert_eq!((run.rate, unknown[0].path.join(".")), (1e-4, "run.rat".to_owned()));
    let error = scope.settings::<Run>(Some("other")).unwrap_err();
    assert!(error.to_string().starts_with("other.rate: invalid type: boolean"), "{error}");
}

#[test]
fn a_kind_is_not_named_after_its_marker_traits() {
    trait Backbone {}
    impl Backbone for i32 {}
    let mut registry = registry();
    registry.add("Net", |_: Value, _| Ok(Box::new(0) as Box<dyn Backbone + Send + Sync>)).unwrap();
    assert_eq!(registry.kind_of(registry.component("Net").unwrap()), "Backbone");
}

#[test]
fn a_name_is_registered_once() {
    let again = registry().add_value("Linear", Layer(String::new()));
    assert!(matches!(again, Err(Error::Duplicate(name)) if name == "Linear"));
}
