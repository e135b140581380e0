//! `railkit groups`: which parameter gets which optimiser settings.

use std::io::{BufWriter, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use indicatif::HumanCount;
use railkit_checkpoint::Checkpoint;
use railkit_kernels::Device;
use railkit_models::Runtime;
use railkit_optim_groups::{Group, Parameter};
use railkit_registry::{Arguments, Registry};
use railkit_trainer::{Algorithm, OptimizerSettings, Role, layouts};
use serde::Serialize;
use serde_json::{Value, json};

use super::flags::SourceFlags;
use crate::components;
use crate::console::{printable, printable_json, shown, stdout, table};
use crate::recipe::Source;
use crate::weights::WeightsFile;

const EXAMPLES: &str = "\
Examples:
  railkit groups -c centernet_r18 -u 'optimizer.freeze=[layer2]'
  railkit groups -c rtdetr_r18vd_6x_coco.yml --weights rtdetr_r18vd.pth --names";

/// Where training states keep the model whose names an optimiser sees.
const MODEL_SUBTREES: [&str; 4] = ["model", "state_dict", "model_state_dict", "ema.module"];
/// What torch, MindSpore and Paddle call a norm's statistics, which files do not tell from parameters.
const STATISTICS: [&str; 7] = [
    "running_mean",
    "running_var",
    "num_batches_tracked",
    "moving_mean",
    "moving_variance",
    "_mean",
    "_variance",
];

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    source: SourceFlags,
    /// Take the names from a run or a checkpoint of any framework, and only the optimiser from the config
    #[arg(short = 't', long, visible_alias = "checkpoint", value_name = "FILE")]
    weights: Option<PathBuf>,
    /// The part of the checkpoint that is the model, such as ema.module; '' for all of it
    #[arg(long, value_name = "NAME", requires = "weights")]
    subtree: Option<String>,
    /// List each group's parameters
    #[arg(long)]
    names: bool,
    /// Print JSON, with the names
    #[arg(long)]
    json: bool,
}

struct Tensor {
    name: String,
    shape: Vec<usize>,
    trainable: bool,
}

#[derive(Serialize)]
struct Members<'a> {
    elements: u64,
    params: Vec<&'a str>,
}

/// A group with the settings that take effect.
#[derive(Serialize)]
struct Row<'a> {
    pattern: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<&'a str>,
    lr: f64,
    weight_decay: f64,
    #[serde(flatten)]
    particular: Value,
    #[serde(flatten)]
    members: Members<'a>,
}

pub fn run(args: Args, registry: &Registry) -> Result<()> {
    let source = Source::from(&args.source);
    let (scope, tensors) = match &args.weights {
        Some(path) => {
            let file = WeightsFile::open(path)?;
            let config = match file.config().filter(|_| source.config.is_none()) {
                Some(carried) => source.load_carried(&carried, path, true, registry)?,
                None => source.load(registry).context("cannot load the optimiser's config")?,
            };
            (config.scope(registry)?, stored(&file.into_checkpoint(), args.subtree.as_deref())?)
        }
        None => {
            let config = source.resolve(registry)?;
            (config.scope(registry)?, built(registry, config.tree())?)
        }
    };
    let optimizer: OptimizerSettings = scope.build("optimizer", &Arguments::new())?;
    let parameters: Vec<_> =
        tensors.iter().map(|t| Parameter::new(&t.name, &t.shape).trainable(t.trainable)).collect();
    let assignment = optimizer.grouping.assign(&parameters)?;
    assignment.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));

    let rows: Vec<_> =
        assignment.groups.iter().map(|group| Row::new(group, &optimizer, &tensors)).collect();
    let frozen = Members::new(&assignment.frozen, &tensors);
    let mut out = BufWriter::new(stdout());
    if args.json {
        writeln!(
            out,
            "{}",
            printable_json(&json!({"groups": rows, "frozen": frozen}).to_string())
        )?;
    } else {
        print(&mut out, &rows, &frozen, args.names)?;
    }
    Ok(out.flush()?)
}

fn built(registry: &Registry, config: &Value) -> Result<Vec<Tensor>> {
    let mut task = components::task(registry, config, &Runtime::new(Device::cpu(1)?))?;
    let parameters = layouts(&mut task)?
        .into_iter()
        .filter(|layout| matches!(layout.role, Role::Trained | Role::Frozen));
    Ok(parameters
        .map(|p| Tensor { trainable: p.role == Role::Trained, name: p.name, shape: p.shape })
        .collect())
}

fn stored(checkpoint: &Checkpoint, subtree: Option<&str>) -> Result<Vec<Tensor>> {
    let holds = |subtree: &&str| {
        checkpoint.tensors().any(|(name, _)| name.starts_with(&format!("{subtree}.")))
    };
    let subtree = subtree.or_else(|| MODEL_SUBTREES.into_iter().find(holds)).unwrap_or_default();
    let prefix = if subtree.is_empty() {
        String::new()
    } else {
        format!("{}.", subtree.trim_end_matches('.'))
    };
    let parameters: Vec<_> = (checkpoint.tensors())
        .filter(|(_, info)| info.dtype.is_float())
        .filter(|(name, _)| !name.rsplit('.').next().is_some_and(|leaf| STATISTICS.contains(&leaf)))
        .filter_map(|(name, info)| {
            Some(Tensor {
                name: name.strip_prefix(&prefix)?.to_owned(),
                shape: info.shape.clone(),
                trainable: true,
            })
        })
        .collect();
    let (path, others) =
        (shown(checkpoint.path()), checkpoint.tensors().count() - parameters.len());
    let outside =
        if subtree.is_empty() { String::new() } else { format!(" under `{}`", printable(subtree)) };
    ensure!(
        !parameters.is_empty(),
        "{path} has no parameters{outside}; `railkit ckpt inspect` lists its names"
    );
    tracing::info!("{} parameters{outside}; {others} other tensors are left out", parameters.len());
    Ok(parameters)
}

impl<'a> Members<'a> {
    fn new(indices: &[usize], tensors: &'a [Tensor]) -> Self {
        let members = indices.iter().map(|&index| &tensors[index]);
        Self {
            elements: members
                .clone()
                .map(|tensor| tensor.shape.iter().product::<usize>() as u64)
                .sum(),
            params: members.map(|tensor| tensor.name.as_str()).collect(),
        }
    }
}

impl<'a> Row<'a> {
    fn new(group: &'a Group, optimizer: &'a OptimizerSettings, tensors: &'a [Tensor]) -> Self {
        let own = group.overrides;
        let mut particular = match optimizer.algorithm {
            Algorithm::Sgd => json!({
                "momentum": own.momentum.unwrap_or(optimizer.momentum),
                "dampening": own.dampening.unwrap_or(optimizer.dampening),
                "nesterov": own.nesterov.unwrap_or(optimizer.nesterov),
            }),
            _ => {
                json!({"betas": own.betas.unwrap_or(optimizer.betas), "eps": own.eps.unwrap_or(optimizer.eps)})
            }
        };
        let rules = &optimizer.grouping.rules;
        if optimizer.amsgrad || rules.iter().any(|rule| rule.overrides.amsgrad.is_some()) {
            particular["amsgrad"] = own.amsgrad.unwrap_or(optimizer.amsgrad).into();
        }
        Self {
            name: group.name.as_deref(),
            pattern: group.rule.map(|rule| rules[rule].pattern.as_str()),
            lr: own.lr.unwrap_or(optimizer.lr) * group.lr_scale,
            weight_decay: own.weight_decay.unwrap_or(optimizer.weight_decay),
            particular,
            members: Members::new(&group.parameters, tensors),
        }
    }
}

fn print(out: &mut impl Write, rows: &[Row<'_>], frozen: &Members<'_>, names: bool) -> Result<()> {
    // Betas, momentum and the like get a column only where the groups differ in them.
    let keys = rows
        .first()
        .and_then(|row| row.particular.as_object())
        .into_iter()
        .flat_map(|all| all.keys());
    let differs =
        |key: &&str| rows.iter().any(|row| row.particular[key] != rows[0].particular[key]);
    let keys: Vec<&str> = keys.map(String::as_str).filter(differs).collect();

    let mut groups: Vec<(String, &Members<'_>, Vec<String>)> = Vec::new();
    for (number, row) in rows.iter().enumerate() {
        let rates = [format!("{:.2e}", row.lr), row.weight_decay.to_string()];
        let settings =
            rates.into_iter().chain(keys.iter().map(|&key| row.particular[key].to_string()));
        groups.push((
            format!("{number} {}", row.name.or(row.pattern).unwrap_or("(the rest)")),
            &row.members,
            settings.collect(),
        ));
    }
    if !frozen.params.is_empty() {
        groups.push(("frozen".into(), frozen, Vec::new()));
    }
    let header = [&["group", "tensors", "elements", "lr", "weight_decay"][..], &keys].concat();
    let lines = groups.iter().map(|(title, members, settings)| {
        let counts = [members.params.len().to_string(), HumanCount(members.elements).to_string()];
        [&[title.clone()][..], &counts, settings].concat()
    });
    write!(out, "{}", table(&header, lines))?;
    for (title, members, _) in groups.iter().filter(|_| names) {
        writeln!(out, "\n{}", printable(title))?;
        members.params.iter().try_for_each(|name| writeln!(out, "  {}", printable(name)))?;
    }
    Ok(())
}
