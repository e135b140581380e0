//! Every mistake in a config, found without building anything.

use railkit_config::{Config, KeyPath};
use railkit_optim_groups::Warmup;
use railkit_registry::{Error, Problem, Registry, Target, closest};
use railkit_trainer::{Ema, OptimizerSettings, Scaler};
use serde_json::{Map, Value};

use super::typed::{self, is_typed};
use super::{LOADERS, Settings, TRAIN_LOADER, loop_settings, scope, settle_nominally};
use crate::components::{EvaluatorSpec, SchedulerSpec, task_targets};
use crate::data::LoaderSpec;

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
    pub fn conclude(&self) -> anyhow::Result<()> {
        self.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        crate::console::fail_with_all(&self.errors)
    }
}

/// Checks a [normalised](super::normalise) config against the registry.
pub fn check(config: &Config, registry: &Registry, purpose: Purpose) -> anyhow::Result<Findings> {
    let mut config = config.clone();
    settle_nominally(&mut config)?;
    let tree = config.to_value();
    let scope = scope(registry, &tree)?;
    let is_wanted = |target: &Target| is_wanted(target.key(), &tree, purpose);
    let targets: Vec<_> = targets().into_iter().filter(is_wanted).collect();
    let plan = scope.dry_run(&targets);

    let mut errors = plan.problems;
    errors.extend(typed::shadowed(&config, &tree, &plan.calls));
    if purpose != Purpose::Evaluate {
        errors.extend(typed::switched_off(&config, &tree));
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
        let is_meant = is_typed(&config, KeyPath::from_iter([&key]));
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

fn targets() -> Vec<Target> {
    let loaders = LOADERS.map(|(_, key)| Target::new::<LoaderSpec>(key));
    let rest = [
        Target::new::<EvaluatorSpec>("evaluator"),
        Target::new::<OptimizerSettings>("optimizer"),
        Target::new::<SchedulerSpec>("lr_scheduler"),
        Target::new::<Warmup>("lr_warmup_scheduler"),
        Target::new::<Ema>("ema"),
        Target::new::<Option<Scaler>>("scaler"),
    ];
    task_targets().into_iter().chain(loaders).chain(rest).collect()
}

fn is_wanted(key: &str, config: &Value, purpose: Purpose) -> bool {
    let (trains, has) = (purpose != Purpose::Evaluate, |key: &str| !config[key].is_null());
    match key {
        "model" | "criterion" | "postprocessor" => true,
        TRAIN_LOADER | "optimizer" => trains,
        "lr_scheduler" | "lr_warmup_scheduler" => trains && has(key),
        "ema" => trains && config["use_ema"] == true && has(key),
        "scaler" => trains && config["use_amp"] == true && has(key),
        "evaluator" => LOADERS[1..].iter().any(|(_, loader)| has(loader)),
        _ => has(key),
    }
}

/// A JSON Schema of training configs, for editors.
pub fn schema(registry: &Registry) -> Value {
    let mut schema = registry.schema(&targets());
    let inlining = || {
        let settings = schemars::generate::SchemaSettings::draft2020_12();
        settings.with(|settings| settings.inline_subschemas = true).into_generator()
    };
    let plain = [
        inlining().into_root_schema_for::<railkit_trainer::Settings>(),
        inlining().into_root_schema_for::<Settings>(),
    ];
    let mut properties = Map::new();
    for part in plain.iter().map(|part| part.as_value()).chain([&schema]) {
        properties.extend(part["properties"].as_object().cloned().unwrap_or_default());
    }
    properties.insert("epoches".to_owned(), properties["epochs"].clone());
    for (key, description) in [
        ("data", "A data folder that replaces the loaders' data sets."),
        ("val_data", "A data folder that is the validation set."),
        ("test_data", "A data folder that is the test set."),
        (
            "image_size",
            "The input's longer side, or [height, width]; replaces every `Resize` size.",
        ),
    ] {
        properties.insert(key.to_owned(), serde_json::json!({"description": description}));
    }
    schema["properties"] = properties.into();
    allow_auto(&mut schema);
    schema
}

/// Lets the settings that can be derived from the data say `auto`.
fn allow_auto(schema: &mut Value) {
    const DERIVED: [&str; 10] = [
        "box_size",
        "epochs",
        "epoches",
        "num_classes",
        "eval_freq",
        "checkpoint_freq",
        "size",
        "batch_size",
        "total_batch_size",
        "warmup_duration",
    ];
    let properties = schema.get_mut("properties").and_then(Value::as_object_mut);
    for (_, field) in
        properties.into_iter().flatten().filter(|(key, _)| DERIVED.contains(&key.as_str()))
    {
        *field = serde_json::json!({"anyOf": [field.take(), {"const": super::auto::AUTO}]});
    }
    let definitions = schema.get_mut("$defs").and_then(Value::as_object_mut);
    definitions.into_iter().flat_map(|all| all.values_mut()).for_each(allow_auto);
}
