//! The commands. Results go to standard output through [`console::stdout`], which outlasts a closed
//! pipe; `println!` would panic.

mod ckpt;
mod compare;
mod config;
mod data;
mod eval;
mod export;
mod flags;
mod ground_truth;
mod groups;
mod list;
mod page_file;
mod predict;
mod signature;
mod train;

use std::io::Write;

use clap::{CommandFactory, Parser, Subcommand};
use railkit_registry::Registry;

use crate::console;

const EXAMPLES: &str = "\
Examples:
  railkit train -c shapes                        a first run, with no data and no download
  railkit data check my-data                     class counts, box sizes and faulty files
  railkit train --data my-data --output-dir run  fine-tune the recipe that suits the folder
  railkit train --output-dir run -r              continue that run
  railkit predict run photos --output-dir found  detections and pictures";

/// Trains detectors and classifiers from the configs, data and weights you already have.
#[derive(Parser)]
#[command(name = "railkit", version, after_help = EXAMPLES)]
pub struct CommandLine {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Train a model, continue a run, or evaluate weights
    Train(train::Args),
    /// Run trained models on images
    Predict(predict::Args),
    /// Write a trained model as ONNX
    Export(export::Args),
    /// Show the built-in recipes or components
    List(list::Args),
    /// Score a detector's or a classifier's results
    Eval(eval::Args),
    /// Show the scores, times and settings of runs side by side
    Compare(compare::Args),
    /// Show, explain, check or compare configs
    Config(config::Args),
    /// Show which parameter gets which optimiser settings
    Groups(groups::Args),
    /// Check or preview a data set
    Data(data::Args),
    /// Inspect, convert or average checkpoints
    Ckpt(ckpt::Args),
    /// Print a completion script for a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

impl CommandLine {
    /// The words of this process. A mistake in them, or a wish for help, ends it.
    pub fn read() -> Self {
        Self::try_parse().unwrap_or_else(|error| {
            // The parser repeats a wrong word as it is, so it is given the words that may be shown.
            let words = std::env::args_os().map(console::shown);
            Self::try_parse_from(words).err().unwrap_or(error).exit()
        })
    }

    pub fn run(self, registry: &Registry) -> anyhow::Result<()> {
        match self.command {
            Command::Train(args) => train::run(args, registry),
            Command::Predict(args) => predict::run(args, registry),
            Command::Export(args) => export::run(args, registry),
            Command::List(args) => list::run(args, registry),
            Command::Eval(args) => eval::run(args, registry),
            Command::Compare(args) => compare::run(args),
            Command::Config(args) => config::run(args, registry),
            Command::Groups(args) => groups::run(args, registry),
            Command::Data(args) => data::run(args, registry),
            Command::Ckpt(args) => ckpt::run(args, registry),
            Command::Completions { shell } => {
                // Through a buffer, because the generator panics if it cannot write.
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Self::command(), "railkit", &mut script);
                Ok(console::stdout().write_all(&script)?)
            }
        }
    }
}
