//! The flags of `railkit train`.

use std::num::{NonZeroU64, NonZeroUsize};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use railkit_registry::Registry;
use railkit_trainer::collective::Launch;
use railkit_vision::dataset::Split;

use super::flags::SourceFlags;
use crate::data::SplitChoice;
use crate::recipe::{Request, Resume};
use crate::training::{self, DeviceChoice, Options, TimeBudget};

const EXAMPLES: &str = "\
Examples:
  railkit train -c shapes
  railkit train --data my-data --output-dir run
  railkit train --data my-data --time 30
  railkit train -c centernet_r50 --data my-data --use-amp -u optimizer.lr=5e-4
  railkit train --output-dir run -r
  railkit train -t run --data more-data --output-dir tuned
  railkit train --test-only -t run --data other-data
  railkit train --data my-data --folds 5 --output-dir ensemble";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    source: SourceFlags,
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
    /// Let the tensors that match these patterns stay random where the first weights lack them
    #[arg(long, num_args = 1.., value_name = "PATTERN")]
    allow_missing: Vec<String>,
    /// Only evaluate the weights of -t or -r
    #[arg(long)]
    test_only: bool,
    /// What --test-only scores [default: the test split, else the validation split, else all]
    #[arg(long, value_name = "train|val|test|all", requires = "test_only")]
    split: Option<SplitChoice>,
    /// Score images even if they, or copies of them, are or were trained on
    #[arg(long)]
    allow_overlap: bool,
    /// Passes over the training data
    #[arg(long, value_name = "N")]
    epochs: Option<NonZeroU64>,
    /// Train for as many epochs as fit into this time, and stop with a checkpoint when it is over
    #[arg(long, value_name = "MINUTES", value_parser = minutes, conflicts_with = "test_only")]
    time: Option<Duration>,
    /// Images in a training batch, over all ranks
    #[arg(long, value_name = "N")]
    batch_size: Option<NonZeroUsize>,
    /// Hold out this fold of the training images, from 0; the run goes to DIR/foldK
    #[arg(long, value_name = "K", requires = "folds")]
    fold: Option<u16>,
    /// The number of folds; without --fold, each is trained in turn
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(2..), conflicts_with_all = ["test_only", "val_data"])]
    folds: Option<u16>,
    /// Replace files in the output folder that no run has written, such as your own config.yaml
    #[arg(long)]
    force: bool,
    /// Show where the time of the first steps goes
    #[arg(long)]
    profile: bool,
    /// Print each run's summary as one line of JSON, in place of its scores
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args, registry: &Registry) -> anyhow::Result<()> {
    // Before any thread starts, because it may widen the cores that they inherit.
    let launch = Launch::detect()?;
    crate::console::start_log(!launch.ranks().owns_console());
    // A set that is named for an evaluation is the one that is meant.
    let named = [(&args.source.test_data, Split::Test), (&args.source.val_data, Split::Val)];
    let named = named.into_iter().find_map(|(dir, split)| dir.as_ref().map(|_| split));
    let options = Options {
        device: args.device,
        threads: args.threads.map(usize::from),
        split: args.split.or(named.map(SplitChoice::Named)),
        force: args.force,
        profile: args.profile,
        time: args.time.map(|length| TimeBudget { started: Instant::now(), length }),
        json: args.json,
    };
    let request = Request {
        source: (&args.source).into(),
        output_dir: args.output_dir,
        resume: match args.resume {
            None => Resume::No,
            Some(None) => Resume::Newest,
            Some(Some(checkpoint)) => Resume::From(checkpoint),
        },
        tuning: args.tuning,
        allow_missing: args.allow_missing,
        test_only: args.test_only,
        allow_overlap: args.allow_overlap,
        use_amp: args.use_amp,
        seed: args.seed,
        epochs: args.epochs.map(NonZeroU64::get),
        batch_size: args.batch_size.map(NonZeroUsize::get),
        fold: args.fold,
        folds: args.folds,
    };
    training::train(&request.plan(registry)?, &options, launch, registry)
}

fn minutes(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse::<f64>().ok().filter(|&it| it > 0.0).map(|minutes| minutes * 60.0);
    let length = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    length.ok_or("expected a number of minutes above 0, such as 30 or 1.5")
}
