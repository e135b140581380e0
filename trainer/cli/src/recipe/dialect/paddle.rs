//! PaddleDetection's precedence, and writing a config so that it no longer depends on it.
//!
//! There, an inline block is laid over the top-level block of its type, and a component's own value
//! beats a shared one. A final config is always read by RT-DETR's rules, which do neither.

use std::collections::BTreeSet;

use anyhow::ensure;
use railkit_config::{Config, Dialect, KeyPath};
use railkit_registry::{Call, Error, Precedence, Registry, Scope, Target};
use serde_json::{Map, Value};

use crate::recipe::schema::schema;
use crate::recipe::targets::targets;

/// Earlier versions stored such a config as it was written, with this key.
const STORED_MARKER: &str = "_paddle_precedence";

fn is_paddles(config: &Config) -> bool {
    matches!(config.dialect(), Dialect::PpDet | Dialect::PpDetStatic)
}

/// Pairs a config that is not final with the registry, under the rules of its dialect.
pub fn scope<'a>(config: &Config, registry: &'a Registry) -> Result<Scope<'a>, Error> {
    let precedence = if is_paddles(config) { Precedence::Paddle } else { Precedence::RtDetr };
    Ok(registry.scope(&config.to_value())?.precedence(precedence))
}

/// Makes a config of any dialect build the same components under RT-DETR's rules.
pub fn remove_precedence(config: &mut Config, registry: &Registry) -> anyhow::Result<()> {
    if is_paddles(config) { write_out(config, registry) } else { Ok(()) }
}

/// Takes the marker out of a stored config, and keeps its meaning.
pub fn remove_stored_marker(config: &mut Config, registry: &Registry) -> anyhow::Result<()> {
    let is_marked = config.get(STORED_MARKER).unwrap_or(false);
    config.remove(STORED_MARKER);
    // A run's `config.yaml` also names its dialect; the config in weights does not.
    if is_marked && !is_paddles(config) { write_out(config, registry) } else { Ok(()) }
}

/// Replaces each target that RT-DETR's rules would read differently with one inline block that has
/// all its arguments. A target with mistakes stays, for whoever builds it to report.
fn write_out(config: &mut Config, registry: &Registry) -> anyhow::Result<()> {
    let as_written = registry.scope(&config.to_value())?.precedence(Precedence::Paddle);
    let meant: Vec<(Target, Call)> = (targets().into_iter())
        .filter_map(|target| sound_call(&as_written, &target).map(|call| (target, call)))
        .collect();

    let (tree, mut beaten) = (config.to_value(), BTreeSet::new());
    meant.iter().for_each(|(_, call)| find_beaten_keys(call, &tree, registry, &mut beaten));
    for key in &beaten {
        // The run reads its own settings from the top level, but counts the classes in the data.
        ensure!(
            key == "num_classes" || schema(registry)["properties"].get(key).is_none(),
            "{}",
            config.report(
                KeyPath::from_iter([key]),
                format!("a component has another `{key}` than the run; give both the same")
            )
        );
        config.remove(KeyPath::from_iter([key]));
    }

    let builds = |config: &Config, target: &Target, call: &Call| {
        let built = sound_call(&registry.scope(&config.to_value())?, target);
        anyhow::Ok(built.is_some_and(|built| built.to_json() == call.to_json()))
    };
    let before = config.clone();
    for (target, call) in &meant {
        if !builds(config, target, call)? {
            config.set_from(target.key(), inline(call.to_json()), &before, target.key())?;
            let message = "railkit cannot store this block; give each component its own settings";
            ensure!(builds(config, target, call)?, "{}", before.report(target.key(), message));
        }
    }

    // The blocks that were written out would only draw warnings when the run is resumed.
    let unused = |scope: &Scope| {
        let problems = scope.dry_run(&targets()).unused.into_iter();
        problems.map(|problem| problem.path).collect::<BTreeSet<_>>()
    };
    for path in unused(&registry.scope(&config.to_value())?).difference(&unused(&as_written)) {
        if tree[&path[0]].is_object() {
            config.remove(KeyPath::from_iter(path));
        }
    }
    Ok(())
}

fn sound_call(scope: &Scope, target: &Target) -> Option<Call> {
    let mut plan = scope.dry_run(std::slice::from_ref(target));
    plan.calls.pop().filter(|_| plan.problems.is_empty()).map(|(_, call)| call)
}

/// Collects the shared top-level keys for which some component has another value of its own.
fn find_beaten_keys(call: &Call, tree: &Value, registry: &Registry, keys: &mut BTreeSet<String>) {
    let settings = registry.component(call.component()).map(|component| component.settings());
    for setting in settings.into_iter().flatten().filter(|setting| setting.shared) {
        if tree.get(setting.name).is_some_and(|top| *top != call.to_json()["args"][setting.name]) {
            keys.insert(setting.name.to_owned());
        }
    }
    call.children().iter().for_each(|child| find_beaten_keys(child, tree, registry, keys));
}

/// A construction tree as blocks with `type`.
fn inline(node: Value) -> Value {
    match node {
        Value::Array(items) => items.into_iter().map(inline).collect(),
        Value::Object(mut entries) => {
            if let (Some(name), Some(Value::Object(args))) =
                (entries.get("$new"), entries.get("args"))
            {
                let name = ("type".to_owned(), name.clone());
                entries = Map::from_iter([name].into_iter().chain(args.clone()));
            }
            entries.into_iter().map(|(key, value)| (key, inline(value))).collect()
        }
        plain => plain,
    }
}
