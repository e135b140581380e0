//! Every mistake in a config, found without building anything.

use railkit_config::{Config, KeyPath};
use railkit_registry::{Error, Problem, Registry, Target, closest};
use serde_json::Value;

use super::auto::resolve_with_placeholders;
use super::dialect::paddle;
use super::overrides::{self, is_overridden};
use super::targets::targets;
use super::{SCORED_LOADERS, Settings, TRAIN_LOADER, loop_settings, schema};

/// What a config is about to be used for.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Train,
    /// The optimiser and the training data are not looked at.
    Evaluate,
    /// As for training, but the data may still be given later.
    Inspect,
}

/// The result of [`check`]. Each message shows the line that it is about.
pub struct Findings {
    pub errors: Vec<String>,
    pub warnings: Vec<String>,
    /// The construction tree of each target.
    pub tree: Value,
}

impl Findings {
    /// Logs the warnings, and fails with all the errors.
    pub fn report(&self) -> anyhow::Result<()> {
        self.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        crate::console::fail_with_all(&self.errors)
    }
}

/// Checks the config of a [draft](super::Draft) against the registry.
pub fn check(config: &Config, registry: &Registry, purpose: Purpose) -> anyhow::Result<Findings> {
    let mut config = config.clone();
    resolve_with_placeholders(&mut config)?;
    let tree = config.to_value();
    let scope = paddle::scope(&config, registry)?;
    let is_wanted = |target: &Target| is_wanted(target.key(), &tree, purpose);
    let targets: Vec<_> = targets().into_iter().filter(is_wanted).collect();
    let plan = scope.dry_run(&targets);

    let mut errors = plan.problems;
    errors.extend(overrides::shadowed(&config, &tree, &plan.calls));
    if purpose != Purpose::Evaluate {
        errors.extend(overrides::switched_off(&config, &tree));
    }
    let own = scope.settings::<Settings>(None).map(drop);
    let of_loop = loop_settings(registry, &tree).map(|(settings, _)| settings.check());
    if let (Ok(Err(error)), false) = (&of_loop, purpose == Purpose::Evaluate) {
        errors.push(Problem::new(&[""; 0], error.to_string()));
    }
    for error in [own.err(), of_loop.err()].into_iter().flatten() {
        let Error::Config(problems) = error else { return Err(error.into()) };
        errors.extend(problems);
    }
    let lacks_folder = |loader: &str| {
        let dataset = &tree[loader]["dataset"];
        dataset["type"] == "DataFolder" && dataset["dir"].is_null()
    };
    let mut loaders =
        targets.iter().map(Target::key).filter(|key| key.ends_with("_dataloader")).peekable();
    let lacks_data = match purpose {
        Purpose::Train => loaders.any(lacks_folder),
        Purpose::Evaluate => loaders.peek().is_some() && loaders.all(lacks_folder),
        Purpose::Inspect => false,
    };
    if lacks_data {
        errors.push(Problem::new(&[""; 0], "this recipe needs data: give --data DIR"));
    }

    let known = schema(registry)["properties"].take();
    let mut warnings = Vec::new();
    for mut problem in plan.unused {
        let key = problem.path[0].clone();
        let is_component = registry.component(&key).is_some();
        let names = known.as_object().into_iter().flatten().map(|(name, _)| name.as_str());
        let near = closest(&key, names);
        if near == Some(&key) && !is_component {
            // A plain setting, or a target that this purpose leaves out.
            continue;
        }
        let meant = near.filter(|near| *near != key);
        problem.suggestion = meant.map(|meant| format!("did you mean `{meant}`?"));
        // A block may belong to a part that was replaced; a single value like this is a slip.
        let is_slip = meant.is_some() && !tree[&key].is_object();
        // A file may carry keys for other tools; a typed one is meant for this run.
        let is_meant = is_overridden(&config, KeyPath::from_iter([&key]));
        if is_slip || is_meant { &mut errors } else { &mut warnings }.push(problem);
    }
    let show = |problem: &Problem| show(&config, problem);
    Ok(Findings {
        errors: errors.iter().map(show).collect(),
        warnings: warnings.iter().map(show).collect(),
        tree: plan.calls.iter().map(|(key, call)| (key.clone(), call.to_json())).collect(),
    })
}

/// A problem with the line of the config that it is about.
pub fn show(config: &Config, problem: &Problem) -> String {
    if problem.path.is_empty() {
        return problem.to_string();
    }
    let mut report = config.report(KeyPath::from_iter(&problem.path), &problem.message);
    if ["unknown key", "nothing uses"].iter().any(|start| problem.message.starts_with(start)) {
        report = report.at_key();
    }
    match &problem.suggestion {
        Some(suggestion) => report.hint(suggestion).to_string(),
        None => report.to_string(),
    }
}

fn is_wanted(key: &str, config: &Value, purpose: Purpose) -> bool {
    let (trains, has) = (purpose != Purpose::Evaluate, |key: &str| !config[key].is_null());
    match key {
        "model" | "criterion" | "postprocessor" => true,
        TRAIN_LOADER | "optimizer" => trains,
        "lr_scheduler" | "lr_warmup_scheduler" => trains && has(key),
        "ema" => trains && config["use_ema"] == true && has(key),
        "scaler" => trains && config["use_amp"] == true && has(key),
        "evaluator" => SCORED_LOADERS.into_iter().any(has),
        _ => has(key),
    }
}
