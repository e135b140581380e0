//! `railkit train`: its flags, and the config that they make.

use std::num::{NonZeroU64, NonZeroUsize};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use railkit_config::Config;
use railkit_registry::Registry;
use railkit_trainer::collective::Launch;

use crate::recipe::{self, Source};
use crate::training::{self, DeviceChoice, Request, Resume};
use crate::weights::WeightsFile;

const EXAMPLES: &str = "\
Examples:
  railkit train -c shapes
  railkit train --data my-data --output-dir run
  railkit train -c centernet_r50 --data my-data --use-amp -u optimizer.lr=5e-4
  railkit train --output-dir run -r
  railkit train --test-only -t run --data other-data
  railkit train --data my-data --folds 5 --output-dir ensemble";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    source: Source,
    /// The run folder [default: the config's output_dir or runs/RECIPE, numbered if it is taken]
    #[arg(long, value_name = "DIR")]
    output_dir: Option<PathBuf>,
    /// Decides the first weights, the order of the data and its augmentation
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Threads to compute on; results do not depend on it [default: this rank's cores]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=4096))]
    threads: Option<u16>,
    /// Where to compute [default: auto, which takes a GPU if there is one]
    #[arg(short, long, value_name = "auto|cpu|cuda[:N]")]
    device: Option<DeviceChoice>,
    /// Compute in bf16, with f32 weights
    #[arg(long)]
    use_amp: bool,
    /// Continue from CHECKPOINT, or from the newest in the run folder, if it has one
    #[arg(short, long, value_name = "CHECKPOINT")]
    resume: Option<Option<PathBuf>>,
    /// Start from these weights: a file, a run folder, a URL or a model on the hub
    #[arg(short, long, value_name = "WEIGHTS")]
    tuning: Option<String>,
    /// Only evaluate the weights of -t or -r
    #[arg(long)]
    test_only: bool,
    /// Passes over the training data
    #[arg(long, value_name = "N")]
    epochs: Option<NonZeroU64>,
    /// Images in a training batch, over all ranks
    #[arg(long, value_name = "N")]
    batch_size: Option<NonZeroUsize>,
    /// Hold out this fold of the training images, from 0; the run goes to DIR/foldK
    #[arg(long, value_name = "K", requires = "folds")]
    fold: Option<u16>,
    /// The number of folds; without --fold, each is trained in turn
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(2..), conflicts_with = "test_only")]
    folds: Option<u16>,
    /// Show where the time of the first steps goes
    #[arg(long)]
    profile: bool,
}

pub fn run(args: Args, registry: &Registry) -> anyhow::Result<()> {
    // Before any thread starts, because it may widen the cores that they inherit.
    let launch = Launch::detect()?;
    crate::console::start_log(!launch.ranks().owns_console());
    let folds = match (args.fold, args.folds) {
        (Some(fold), Some(folds)) => {
            ensure!(
                fold < folds,
                "--fold counts from 0, so with {folds} folds it ends at {}",
                folds - 1
            );
            vec![(fold.into(), folds.into())]
        }
        (_, folds) => {
            folds.into_iter().flat_map(|n| (0..n).map(move |k| (k.into(), n.into()))).collect()
        }
    };
    let (mut config, name) = args.config(folds.first().map(|(fold, _)| *fold))?;
    args.apply_flags(&mut config)?;
    let resume = match args.resume {
        None => Resume::No,
        Some(None) => Resume::Newest,
        Some(Some(checkpoint)) => Resume::From(checkpoint),
    };
    let Args { output_dir, device, profile, .. } = args;
    let threads = args.threads.map(usize::from);
    let request = Request { config, name, output_dir, resume, device, threads, folds, profile };
    training::run(request, launch, registry)
}

impl Args {
    /// The config and a name for its run. Without `-c`, an earlier run brings its own.
    fn config(&self, fold: Option<usize>) -> anyhow::Result<(Config, String)> {
        let mut source = self.source.clone();
        let resumed = self.resume.clone().flatten();
        let mut own_folder =
            self.output_dir.clone().filter(|_| self.resume.is_some() || self.test_only);
        own_folder.iter_mut().for_each(|dir| dir.extend(fold.map(training::fold_folder)));
        let earlier = resumed.as_deref().and_then(training::run_folder_of).or(own_folder);
        let earlier = earlier.filter(|folder| folder.join(recipe::SAVED).is_file());
        let weights =
            self.tuning.clone().or(resumed.map(|path| path.to_string_lossy().into_owned()));
        if source.config.is_none() {
            // Data without a recipe is a new training's whole command line, which may be repeated.
            let picks_recipe = source.data.is_some() && !self.test_only;
            match weights.filter(|_| self.test_only || (!picks_recipe && earlier.is_none())) {
                Some(weights) => {
                    let file = WeightsFile::open(&weights)?;
                    let carried = file.config().with_context(|| {
                        format!(
                            "{} carries no config: say with -c what model it is",
                            file.path.display()
                        )
                    })?;
                    let name = if self.test_only { "evaluation" } else { "tuned" };
                    return Ok((source.load_carried(&carried, &file.path)?, name.to_owned()));
                }
                None if !picks_recipe => source.config = earlier,
                None => {}
            }
        }
        source.config = Some(source.name()?.to_owned());
        let stem = source.config.as_deref().and_then(Path::file_stem).unwrap_or("run".as_ref());
        Ok((source.load()?, stem.to_string_lossy().into_owned()))
    }

    fn apply_flags(&self, config: &mut Config) -> anyhow::Result<()> {
        if let Some(seed) = self.seed {
            config.set("seed", seed, "--seed")?;
        }
        if let Some(weights) = &self.tuning {
            config.set("tuning", weights.as_str(), "--tuning")?;
        } else if self.test_only && (self.resume.is_some() || self.output_dir.is_some()) {
            // A run's config names the weights that it started from, not those that it made.
            config.remove("tuning");
        }
        if self.use_amp {
            config.set("use_amp", true, "--use-amp")?;
        }
        if self.test_only {
            config.set("test_only", true, "--test-only")?;
        }
        if let Some(epochs) = self.epochs {
            recipe::set_epochs(config, epochs.get())?;
        }
        if let Some(size) = self.batch_size {
            recipe::set_batch_size(config, size.get())?;
        }
        Ok(())
    }
}
