//! `railkit ckpt`: inspect, convert and average checkpoints of any framework.

mod average;
mod inspect;
mod output;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use railkit_checkpoint::{Checkpoint, DType, Preset, Rule, Rules, convert};
use railkit_registry::Registry;

use self::output::Output;
use crate::console::shown;
use crate::weights::WeightsFile;

const EXAMPLES: &str = "\
Examples:
  railkit ckpt inspect rtdetr_r18vd.pth
  railkit ckpt convert rtdetr_r18vd.pth ema.safetensors --subtree ema.module --dtype f16
  railkit ckpt convert run weights.pth --under model
  railkit ckpt average run/model_best.safetensors run/model_last.safetensors -o mean.safetensors";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the tensors and the metadata, without reading the tensors' data
    Inspect {
        /// A safetensors, PyTorch, MindSpore or Paddle file, or a run for its best weights
        file: PathBuf,
        /// Print JSON with each tensor's SHA-256; this reads and checks all data
        #[arg(long)]
        json: bool,
        /// Read all data and check its checksums
        #[arg(long)]
        verify: bool,
    },
    /// Write any checkpoint as safetensors or as a PyTorch .pth
    Convert {
        /// A safetensors, PyTorch, MindSpore or Paddle file, or a run for its best weights
        input: PathBuf,
        /// The file to write: .safetensors, or .pth or .pt for torch.load
        output: PathBuf,
        #[command(flatten)]
        options: Options,
    },
    /// Write the mean of several checkpoints of one model
    Average {
        /// The checkpoints, oldest first
        #[arg(required = true, num_args = 2..)]
        inputs: Vec<PathBuf>,
        /// The file to write: .safetensors, or .pth or .pt for torch.load
        #[arg(short, long)]
        output: PathBuf,
        #[command(flatten)]
        options: Options,
    },
}

#[derive(clap::Args)]
struct Options {
    /// Keep only the tensors under this name, such as ema.module
    #[arg(long, value_name = "NAME")]
    subtree: Option<String>,
    /// Rename to PyTorch's names first: wrappers, mindspore or paddle; may be repeated
    #[arg(long, value_name = "NAME", value_parser = preset)]
    preset: Vec<Preset>,
    /// A YAML file with `rename` rules and perhaps a `subtree`
    #[arg(long, value_name = "FILE")]
    rules: Option<PathBuf>,
    /// Put all tensors under this name, such as model or ema.module; in a .pth that makes nested dicts
    #[arg(long, value_name = "NAME", value_parser = dotted_name)]
    under: Option<String>,
    /// Store floats as f32, f16 or bf16
    #[arg(long, value_name = "TYPE", value_parser = float_type)]
    dtype: Option<DType>,
    /// Replace the output even if `railkit ckpt` did not write it, or if it is a run's weights
    #[arg(long)]
    force: bool,
}

pub fn run(args: Args, registry: &Registry) -> Result<()> {
    match args.action {
        Action::Inspect { file, json: true, .. } => inspect::print_json(&open(&file)?),
        Action::Inspect { file, verify, .. } => inspect::print_table(&open(&file)?, verify),
        Action::Convert { input, output, options } => {
            let input = open(&input)?;
            let output = Output::new(&output, &[input.path()], options.force)?;
            output.save(
                convert(&input, &options.rules()?)?,
                options.dtype,
                options.under.as_deref(),
            )
        }
        Action::Average { inputs, output, options } => {
            let files = inputs.iter().map(WeightsFile::open);
            let files = files.collect::<Result<Vec<_>, _>>()?;
            let paths: Vec<_> = files.iter().map(|file| file.path.as_path()).collect();
            let output = Output::new(&output, &paths, options.force)?;
            let mean = average::mean(files, &options.rules()?, registry)?;
            output.save(mean, options.dtype, options.under.as_deref())
        }
    }
}

fn open(file: &Path) -> Result<Checkpoint> {
    Ok(WeightsFile::open(file)?.into_checkpoint())
}

impl Options {
    fn rules(&self) -> Result<Rules> {
        let mut rules = match &self.rules {
            Some(file) => {
                serde_json::from_value(railkit_config::Loader::new().load(file)?.to_value())
                    .with_context(|| format!("cannot use the rules in {}", shown(file)))?
            }
            None => Rules::default(),
        };
        rules.subtree = self.subtree.clone().or(rules.subtree);
        rules.rename.splice(..0, self.preset.iter().copied().map(Rule::preset));
        Ok(rules)
    }
}

fn preset(name: &str) -> Result<Preset, serde_json::Error> {
    serde_json::from_value(name.to_lowercase().into())
}

fn dotted_name(name: &str) -> Result<String, &'static str> {
    if name.split('.').any(str::is_empty) {
        return Err("give keys joined by dots, such as model or ema.module");
    }
    Ok(name.into())
}

fn float_type(name: &str) -> Result<DType, &'static str> {
    match &*name.to_lowercase() {
        "f32" | "fp32" | "float32" => Ok(DType::F32),
        "f16" | "fp16" | "float16" => Ok(DType::F16),
        "bf16" | "bfloat16" => Ok(DType::BF16),
        _ => Err("the types are f32, f16 and bf16"),
    }
}
