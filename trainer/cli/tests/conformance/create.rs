//! The registry's dry runs against the constructor calls that RT-DETR and D-FINE really made.

use std::path::Path;

use railkit_config::Loader;
use railkit_registry::{Arguments, Inject, Registry, Target};
use railkit_sampler::BatchSize;
use serde_json::{Map, Value, json};

/// Python has no kinds, so every component builds this.
#[derive(Clone)]
struct Object;

const FUNCTION: &str = "batch_image_collate_fn";

fn read(path: &Path) -> Value {
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

fn names(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array().unwrap().iter().map(|name| name.as_str().unwrap())
}

/// A component with each of upstream's constructor signatures.
fn mirror(signatures: &Value) -> Registry {
    let injected = schemars::schema_for!(Inject<Object>).to_value();
    let mut registry = Registry::new();
    registry.add_value(FUNCTION, Object).unwrap();
    for (name, signature) in signatures.as_object().unwrap() {
        let mut properties = Map::new();
        for key in names(&signature["params"]) {
            let mut field = if names(&signature["inject"]).any(|name| name == key) {
                json!({"anyOf": [injected, {"type": ["null", "number"]}]})
            } else if (name.as_str(), key) == ("Compose", "ops") {
                json!({"type": ["array", "null"], "items": injected})
            } else {
                json!({})
            };
            // Any Python parameter takes `None`, which a required one gets if nobody sets it.
            field["default"] = signature["defaults"][key].clone();
            properties.insert(key.to_owned(), field);
        }
        properties.extend(names(&signature["keyword_only"]).map(|key| (key.to_owned(), json!({}))));
        if name == "DataLoader" {
            properties.insert("total_batch_size".to_owned(), json!({}));
        }
        let extra = &signature["accepts_extra"];
        let schema =
            json!({"type": "object", "properties": properties, "additionalProperties": extra});
        let component = registry.add(name, |_: Value, _| Ok(Object)).unwrap();
        let component = component.schema(schema).share(names(&signature["share"]));
        if name == "DataLoader" {
            component.check(|block| {
                let size = |key: &str| block[key].as_u64().map(|size| size as usize);
                BatchSize::choose(size("batch_size"), size("total_batch_size")).map(drop)
            });
        }
    }
    registry
}

fn target(key: &str) -> Target {
    let object = match key {
        "optimizer" => Some("params"),
        "lr_scheduler" => Some("optimizer"),
        "lr_warmup_scheduler" => Some("lr_scheduler"),
        "ema" => Some("model"),
        _ => None,
    };
    let given = object
        .iter()
        .fold(Arguments::new(), |given, name| given.set(name, json!({"$runtime": name})));
    Target::new::<Object>(key).with(&given)
}

/// Writes our tree as the corpus does, where the two put the same facts in different places.
fn in_corpus_form(call: &mut Value, expected: &Value) {
    if call["$new"] == FUNCTION {
        *call = json!({"$function": FUNCTION});
    }
    let Some(args) = call.get_mut("args").and_then(Value::as_object_mut) else { return };
    if let Some(total) = args.shift_remove("total_batch_size") {
        args.insert("batch_size".to_owned(), total);
    }
    args.iter_mut().for_each(|(key, inner)| in_corpus_form(inner, &expected["args"][key]));
    // Upstream's `Compose` builds its own list, and leaves the defaults to Python.
    if let Some(Value::Array(mut builds)) = args.get("ops").cloned() {
        let mut ops = Vec::new();
        for (index, build) in builds.iter_mut().enumerate() {
            let written = &expected["builds"][index]["args"];
            build["args"].as_object_mut().unwrap().retain(|key, _| written.get(key).is_some());
            ops.push(build["args"].clone());
            ops[index]["type"] = build["$new"].clone();
        }
        args.insert("ops".to_owned(), ops.into());
        call["builds"] = builds.into();
    }
}

#[test]
#[ignore = "needs the shared corpus"]
fn dry_runs_equal_upstreams_constructor_calls() {
    let mut compared = 0;
    for project in ["rtdetr", "dfine"] {
        let folder = crate::shared("corpus/config").join(project);
        let registry = mirror(&read(&folder.join("components.json")));
        for case in read(&folder.join("create-cases.json")).as_array().unwrap() {
            let (id, entry) = (&case["id"], folder.join(case["entry"].as_str().unwrap()));
            let config =
                Loader::new().overrides(names(&case["overrides"])).load(entry).unwrap().to_value();
            let is_on = |key: &&str| match *key {
                "ema" => config["use_ema"] == true,
                "scaler" => config["use_amp"] == true,
                _ => true,
            };
            let targets: Vec<_> = names(&case["targets"]).filter(is_on).map(target).collect();
            let plan = registry.scope(&config).unwrap().dry_run(&targets);
            assert_eq!(
                plan.problems.is_empty(),
                case["error"].is_null(),
                "{id}: {:?}",
                plan.problems
            );
            if let Some(file) = case["expected"].as_str() {
                for (key, expected) in read(&folder.join(file)).as_object().unwrap() {
                    let call = plan.calls.iter().find(|(target, _)| target == key);
                    let mut ours = call.map_or(Value::Null, |(_, call)| call.to_json());
                    in_corpus_form(&mut ours, expected);
                    assert_eq!(&ours, expected, "{id}: {key}");
                }
            }
            compared += 1;
        }
    }
    assert_eq!(compared, 24);
}
