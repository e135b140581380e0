//! Which values reach a constructor.

use std::{
    collections::BTreeMap,
    rc::Rc,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use railkit_registry::{Arguments, Error, Inject, Precedence, Registry};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::zoo::{Layer, Optimizer, model, model_under, registry, targets};

#[test]
fn every_way_to_name_a_component() {
    let layers = json!([
        "Linear",
        {"type": "Linear", "dropout": 0.2},
        {"name": "Linear", "dropout": 0.3},
        {"!": "Linear", "dropout": 0.4},
        {"Linear": {"classes": 1, "_note": "aliases and notes work"}},
        "Identity",
    ]);
    assert_eq!(
        model(json!({"model": "Stack", "Stack": {"layers": layers}, "Linear": {"dropout": 0}})),
        "Some(80)/0 Some(80)/0.2 Some(80)/0.3 Some(80)/0.4 Some(1)/0.1 id"
    );
}

#[test]
fn shared_keys_follow_each_precedence() {
    let config = |own: Value, shared: Value| {
        json!({
            "model": {"type": "Linear", "num_classes": own},
            "Linear": {"dropout": 0.5},
            "num_classes": shared,
        })
    };
    assert_eq!(model(config(json!(7), json!(3))), "Some(3)/0.1");
    assert_eq!(model(config(json!(7), json!(null))), "None/0.1");
    assert_eq!(model_under(Precedence::Paddle, config(json!(7), json!(3))), "Some(7)/0.5");
    assert_eq!(model_under(Precedence::Paddle, config(json!(null), json!(3))), "Some(3)/0.5");
}

#[test]
fn defaults_inject_and_fill_maps() {
    assert_eq!(model(json!({"model": "Wrap", "num_classes": 2})), "(Some(2)/0.1)");
    assert_eq!(model(json!({"model": {"type": "Wrap", "inner": null}})), "()");
    let config = json!({"model": {"type": "Weighted", "weights": {"box": 2, "mask": 3}}});
    assert_eq!(model(config), r#"{"box": 2, "class": 1, "mask": 3}"#);
}

#[test]
fn a_preset_lies_beneath_the_block() {
    assert_eq!(model(json!({"model": {"type": "Stack", "preset": "two"}})), "Some(80)/0.1 id");
    let config = json!({"model": {"type": "Stack", "model_type": "two", "layers": ["Identity"]}});
    assert_eq!(model(config), "id");
}

fn built(registry: &Registry, model: Value) -> String {
    let scope = registry.scope(&json!({"model": model})).unwrap();
    scope.build::<Layer>("model", &Arguments::new()).unwrap().0
}

#[test]
fn a_default_component_inside_a_map_or_a_nested_struct_is_built() {
    #[derive(Deserialize, JsonSchema)]
    struct Branches {
        #[serde(default = "heads")]
        heads: BTreeMap<String, Inject<Layer>>,
        neck: Option<Neck>,
    }
    #[derive(Deserialize, JsonSchema)]
    struct Neck {
        #[serde(default = "identity")]
        layer: Inject<Layer>,
    }
    fn identity() -> Inject<Layer> {
        Inject::named("Identity")
    }
    fn heads() -> BTreeMap<String, Inject<Layer>> {
        [("box".to_owned(), identity())].into()
    }

    let mut registry = registry();
    let branches = registry.add("Branches", |s: Branches, cx| {
        let layers = s.heads.values().chain(s.neck.iter().map(|neck| &neck.layer));
        let names: Result<Vec<_>, Error> = layers.map(|layer| Ok(cx.build(layer)?.0)).collect();
        Ok(Layer(names?.join(" ")))
    });
    branches.unwrap();
    assert_eq!(built(&registry, json!("Branches")), "id");
    assert_eq!(built(&registry, json!({"type": "Branches", "heads": {}, "neck": {}})), "id id");
}

#[test]
fn a_preset_does_not_leak_into_a_block_that_names_another_component() {
    #[derive(Deserialize, JsonSchema)]
    struct Holder {
        inner: Inject<Layer>,
    }
    let mut registry = registry();
    let holder = registry.add("Holder", |s: Holder, cx| Ok(cx.build(&s.inner)?));
    holder.unwrap().preset("default", [("inner", json!({"type": "Linear", "dropout": 0.5}))]);
    for (inner, expected) in [
        (json!({"num_classes": 2}), "Some(2)/0.5"),
        (json!({"type": "Linear"}), "Some(80)/0.5"),
        (json!({"type": "Identity"}), "id"),
        (json!({"name": "Identity"}), "id"),
        (json!({"!": "Identity"}), "id"),
        (json!({"Identity": {}}), "id"),
    ] {
        assert_eq!(built(&registry, json!({"type": "Holder", "inner": inner})), expected);
    }
}

#[test]
fn text_fills_numbers_only_where_a_number_is_wanted() {
    let block = json!({"type": "SGD", "lr": "1e-4", "steps": ["1e3", 20.0], "note": "1e-4"});
    let registry = registry();
    let scope = registry.scope(&json!({"optimizer": block})).unwrap();
    assert_eq!(
        scope.build::<Optimizer>("optimizer", &Arguments::new()).unwrap().0,
        r#"Rates { lr: 0.0001, steps: [1000, 20], note: Some("1e-4") }"#
    );
}

#[test]
fn the_caller_beats_the_config_and_lends_objects() {
    let registry = registry();
    let config = json!({"a": "Linear", "num_classes": 3, "b": {"type": "Wrap", "inner": "Device"}});
    let scope = registry.scope(&config).unwrap();
    let device = "gpu".to_owned();
    let build = |key, arguments| scope.build::<Layer>(key, &arguments);
    assert_eq!(build("a", Arguments::new().set("num_classes", 9)).unwrap().0, "Some(9)/0.1");
    assert_eq!(build("b", Arguments::new().provide(&device)).unwrap().0, "(gpu)");
    let error = build("b", Arguments::new()).unwrap_err();
    assert_eq!(error.to_string(), "cannot build Device for `b.inner`");
}

#[test]
fn targets_are_lazy_and_kept_and_injections_are_new() {
    let (mut registry, built) = (registry(), Arc::new(AtomicUsize::new(0)));
    let count = built.clone();
    let counter = registry.add("Counter", move |_: Value, _| {
        Ok(Layer(count.fetch_add(1, Ordering::Relaxed).to_string()))
    });
    counter.unwrap();
    let config = json!({"model": {"type": "Stack", "layers": ["Counter", "Counter"]}});
    let scope = registry.scope(&config).unwrap();
    scope.dry_run(&targets());
    assert_eq!(built.load(Ordering::Relaxed), 0);
    let get = || scope.get::<Layer>("model", &Arguments::new()).unwrap();
    assert!(Rc::ptr_eq(&get(), &get()));
    assert_eq!(get().0, "0 1");
    assert!(matches!(scope.get::<u8>("model", &Arguments::new()), Err(Error::WrongType { .. })));
}

#[test]
fn a_dry_run_shows_the_tree_with_defaults() {
    let registry = registry();
    let plan = registry.scope(&json!({"model": "Wrap"})).unwrap().dry_run(&targets()[..1]);
    let linear = json!({"$new": "Linear", "args": {"num_classes": 80, "dropout": 0.1}});
    assert_eq!(plan.calls[0].1.to_json(), json!({"$new": "Wrap", "args": {"inner": linear}}));
}

#[test]
fn components_describe_themselves() {
    let registry = registry();
    let linear = registry.component("Linear").unwrap();
    assert_eq!(linear.description(), Some("A fully connected layer."));
    let classes = &linear.settings()[0];
    assert_eq!((classes.takes.as_str(), classes.shared), ("integer or null", true));
    assert_eq!(classes.description, Some("How many outputs."));

    let schema = registry.schema(&targets());
    assert_eq!(schema["properties"]["optimizer"]["anyOf"][0]["examples"], json!(["SGD"]));
    assert_eq!(schema["$defs"]["Linear"]["properties"]["dropout"]["default"], 0.1);
    assert!(!schema.to_string().contains("x-component"));
}
