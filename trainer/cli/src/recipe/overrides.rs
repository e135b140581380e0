//! Overrides from the command line, each of which must take effect or be an error.

use railkit_config::{Config, KeyPath};
use railkit_registry::{Call, Problem};
use serde_json::Value;

/// How the config crate names the origin of an override.
const COMMAND_LINE: &str = "command line";

/// Whether an override set this key, or anything below it.
pub fn is_overridden(config: &Config, key: impl Into<KeyPath>) -> bool {
    let path = key.into();
    let is_own = |at: railkit_config::Location| {
        at.file().is_none() && at.to_string().starts_with(COMMAND_LINE)
    };
    let below = || {
        let node = config.get(&path).unwrap_or(Value::Null);
        let mut keys = super::children(&node).map(|(key, _)| key);
        keys.any(|key| is_overridden(config, KeyPath::from_iter(path.keys().iter().chain([&key]))))
    };
    config.location(&path).is_some_and(|at| is_own(at) || below())
}

/// Whether a built-in recipe set this key, and nobody changed it.
pub fn is_of_recipe(config: &Config, key: impl Into<KeyPath>) -> bool {
    let location = config.location(key.into());
    location.is_some_and(|at| at.file().is_some_and(|file| file.starts_with("builtin:")))
}

/// Whether an override gave `text` as a value at or below `path`.
pub fn is_override_value(config: &Config, path: &KeyPath, text: &str) -> bool {
    let node = config.get(path).unwrap_or(Value::Null);
    let mut keys = super::children(&node).map(|(key, _)| key);
    (node == text && is_overridden(config, path))
        || keys
            .any(|key| is_override_value(config, &path.keys().iter().chain([&key]).collect(), text))
}

/// The overrides of a training config that another setting leaves without effect.
pub(super) fn switched_off(config: &Config, tree: &Value) -> Vec<Problem> {
    let tunes = tree["tuning"].is_string();
    let by_tuning = "-t gives the whole model's weights";
    let cases = [
        ("ema", tree["use_ema"] != true, "add `use_ema=true`"),
        ("scaler", tree["use_amp"] != true, "add --use-amp"),
        ("tuning_rules", !tunes, "they apply to the weights of -t"),
        ("pretrained", tunes && tree["pretrained"] != false, by_tuning),
        ("pretrained_rules", tunes, by_tuning),
    ];
    let is_lost =
        |key: &str, is_off: bool| is_off && !tree[key].is_null() && is_overridden(config, key);
    let cases = cases.into_iter().filter(|(key, is_off, _)| is_lost(key, *is_off));
    cases.map(|(key, _, advice)| without_effect(&[key], advice.to_owned())).collect()
}

/// The overrides in a component's own block that each use of the component sets for itself.
pub(super) fn shadowed(config: &Config, tree: &Value, calls: &[(String, Call)]) -> Vec<Problem> {
    let mut all: Vec<&Call> = calls.iter().map(|(_, call)| call).collect();
    for next in 0.. {
        let Some(call) = all.get(next) else { break };
        all.extend(call.children());
    }
    let mut problems = Vec::new();
    for (name, block) in tree.as_object().into_iter().flatten() {
        let uses: Vec<_> = all.iter().filter(|call| call.component() == name).collect();
        let Some(first) =
            uses.first().filter(|_| is_overridden(config, KeyPath::from_iter([name])))
        else {
            continue;
        };
        for (key, value) in block.as_object().into_iter().flatten() {
            let differs = |call: &&&Call| {
                let used = call.to_json()["args"][key].take();
                let component = used["$new"].as_str();
                match (value.as_str(), component) {
                    (Some(named), Some(built)) => named != built && tree[named]["type"].is_null(),
                    _ => {
                        !used.is_null()
                            && !used.to_string().contains("$new")
                            && !value.is_object()
                            && used != *value
                    }
                }
            };
            if is_overridden(config, KeyPath::from_iter([name, key])) && uses.iter().all(differs) {
                let place = KeyPath::from_iter(first.path());
                problems.push(without_effect(
                    &[name, key],
                    format!("`{place}` has its own `{key}`, or shares one"),
                ));
            }
        }
    }
    problems
}

fn without_effect(path: &[&str], reason: String) -> Problem {
    let mut problem = Problem::new(path, format!("`{}` would have no effect", path.join(".")));
    problem.suggestion = Some(reason);
    problem
}
