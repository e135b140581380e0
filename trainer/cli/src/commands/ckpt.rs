//! `railkit ckpt`: inspect, convert and average checkpoints of any framework.

use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use indicatif::{HumanBytes, HumanCount};
use railkit_checkpoint::{Checkpoint, DType, Preset, Rule, Rules, Weights, average, convert};
use railkit_registry::Registry;
use serde_json::{Map, json};

use crate::console::printable;
use crate::digest::sha256;
use crate::hub;

/// Metadata such as a whole config is cut to this many characters in the table.
const SHOWN_CHARACTERS: usize = 100;

const EXAMPLES: &str = "\
Examples:
  railkit ckpt inspect rtdetr_r18vd.pth
  railkit ckpt convert rtdetr_r18vd.pth ema.safetensors --subtree ema.module --dtype f16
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
        /// A safetensors, PyTorch, MindSpore or Paddle file
        file: PathBuf,
        /// Print JSON with each tensor's SHA-256; this reads and checks all data
        #[arg(long)]
        json: bool,
        /// Read all data and check its checksums
        #[arg(long)]
        verify: bool,
    },
    /// Write any checkpoint as safetensors
    Convert {
        /// A safetensors, PyTorch, MindSpore or Paddle file
        input: PathBuf,
        /// The safetensors file to write
        output: PathBuf,
        #[command(flatten)]
        selection: Selection,
    },
    /// Write the mean of several checkpoints of one model
    Average {
        /// The checkpoints, oldest first
        #[arg(required = true, num_args = 2..)]
        inputs: Vec<PathBuf>,
        /// The safetensors file to write
        #[arg(short, long)]
        output: PathBuf,
        #[command(flatten)]
        selection: Selection,
    },
}

#[derive(clap::Args)]
struct Selection {
    /// Keep only the tensors under this name, such as ema.module
    #[arg(long, value_name = "NAME")]
    subtree: Option<String>,
    /// Rename to PyTorch's names first: wrappers, mindspore or paddle; may be repeated
    #[arg(long, value_name = "NAME", value_parser = preset)]
    preset: Vec<Preset>,
    /// A YAML file with `rename` rules and perhaps a `subtree`
    #[arg(long, value_name = "FILE")]
    rules: Option<PathBuf>,
    /// Store floats as f32, f16 or bf16
    #[arg(long, value_name = "TYPE", value_parser = float_type)]
    dtype: Option<DType>,
}

pub fn run(args: Args, _registry: &Registry) -> Result<()> {
    match args.action {
        Action::Inspect { file, json: true, .. } => print_json(&open(&file)?),
        Action::Inspect { file, verify, .. } => print_table(&open(&file)?, verify),
        Action::Convert { input, output, selection } => {
            check_output(&output, std::slice::from_ref(&input))?;
            selection.save(convert(&open(&input)?, &selection.rules()?)?, &output)
        }
        Action::Average { inputs, output, selection } => {
            check_output(&output, &inputs)?;
            let checkpoints = inputs.iter().map(|input| open(input)).collect::<Result<Vec<_>>>()?;
            selection.save(average(&checkpoints, &selection.rules()?)?, &output)
        }
    }
}

fn open(file: &Path) -> Result<Checkpoint> {
    Ok(Checkpoint::open(hub::fetch(file)?)?)
}

fn print_json(checkpoint: &Checkpoint) -> Result<()> {
    checkpoint.verify_whole_file()?;
    let mut tensors = Map::new();
    for (name, info) in checkpoint.tensors() {
        tensors.insert(
            name.into(),
            json!([info.dtype.name(), info.shape, sha256(checkpoint.read(name)?.bytes())]),
        );
    }
    Ok(writeln!(
        std::io::stdout(),
        "{}",
        json!({"tensors": tensors, "metadata": checkpoint.metadata()})
    )?)
}

fn print_table(checkpoint: &Checkpoint, verify: bool) -> Result<()> {
    if verify {
        checkpoint.verify_whole_file()?;
        checkpoint.tensors().try_for_each(|(name, _)| checkpoint.read(name).map(drop))?;
    }
    let mut out = BufWriter::new(std::io::stdout().lock());
    let width = checkpoint
        .tensors()
        .map(|(name, _)| name.chars().count())
        .max()
        .unwrap_or(0)
        .min(SHOWN_CHARACTERS);
    for (name, info) in checkpoint.tensors() {
        writeln!(out, "{:width$}  {:8}  {:?}", printable(name), info.dtype, info.shape)?;
    }
    for (key, value) in checkpoint.metadata() {
        let value = printable(&value.to_string());
        writeln!(
            out,
            "{} = {}",
            printable(key),
            console::truncate_str(&value, SHOWN_CHARACTERS, "...")
        )?;
    }
    let elements = HumanCount(checkpoint.tensors().map(|(_, info)| info.elements() as u64).sum());
    let bytes = HumanBytes(checkpoint.tensors().map(|(_, info)| info.bytes() as u64).sum());
    let version = checkpoint
        .version()
        .map(|version| format!(" (railkit format {version})"))
        .unwrap_or_default();
    let verified = if verify { "; all data read, no checksum fails" } else { "" };
    writeln!(
        out,
        "{}{version}: {} tensors, {elements} elements, {bytes}{verified}",
        checkpoint.format(),
        checkpoint.tensors().len()
    )?;
    Ok(out.flush()?)
}

fn check_output(output: &Path, inputs: &[PathBuf]) -> Result<()> {
    let extension = output.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let is_foreign = ["pth", "pt", "ckpt", "pdparams", "onnx"].contains(&&*extension);
    ensure!(
        !is_foreign,
        "railkit writes safetensors, so {} would mislead; end it in .safetensors",
        output.display()
    );
    let is_input = output.canonicalize().is_ok_and(|output| {
        inputs.iter().any(|input| input.canonicalize().is_ok_and(|input| input == output))
    });
    ensure!(!is_input, "{} is an input, and would be lost; name another output", output.display());
    Ok(())
}

impl Selection {
    fn rules(&self) -> Result<Rules> {
        let mut rules = match &self.rules {
            Some(file) => {
                serde_json::from_value(railkit_config::Loader::new().load(file)?.to_value())
                    .with_context(|| format!("cannot use the rules in {}", file.display()))?
            }
            None => Rules::default(),
        };
        rules.subtree = self.subtree.clone().or(rules.subtree);
        rules.rename.splice(..0, self.preset.iter().copied().map(Rule::preset));
        Ok(rules)
    }

    fn save(&self, mut weights: Weights, output: &Path) -> Result<()> {
        if let Some(dtype) = self.dtype {
            let mut overflows = 0;
            for tensor in weights.tensors.values_mut().filter(|tensor| tensor.dtype().is_float()) {
                let infinities = |values: Vec<f32>| {
                    values.into_iter().filter(|value| value.is_infinite()).count()
                };
                let before = infinities(tensor.to_f32()?);
                *tensor = tensor.cast(dtype)?;
                overflows += infinities(tensor.to_f32()?) - before;
            }
            if overflows > 0 {
                tracing::warn!("{overflows} values are too large for {dtype} and became infinite");
            }
        }
        weights.save(output)?;
        Ok(writeln!(
            std::io::stdout(),
            "wrote {} tensors to {}",
            weights.tensors.len(),
            output.display()
        )?)
    }
}

fn preset(name: &str) -> Result<Preset, serde_json::Error> {
    serde_json::from_value(name.to_lowercase().into())
}

fn float_type(name: &str) -> Result<DType, &'static str> {
    match &*name.to_lowercase() {
        "f32" | "fp32" | "float32" => Ok(DType::F32),
        "f16" | "fp16" | "float16" => Ok(DType::F16),
        "bf16" | "bfloat16" => Ok(DType::BF16),
        _ => Err("the types are f32, f16 and bf16"),
    }
}
