//! `railkit train`: its flags, and the config that they make.

use std::num::{NonZeroU64, NonZeroUsize};
use std::path::{Path, PathBuf};

use anyhow::ensure;
use railkit_config::Config;
use railkit_registry::Registry;
use railkit_trainer::collective::Launch;
use railkit_vision::dataset::Split;

use crate::console::shown;
use crate::data::SplitChoice;
use crate::recipe::{self, Reuse, SAVED, Source};
use crate::training::{self, DeviceChoice, FOLDS, Folds, Request, Resume};
use crate::weights::SavedModel;

const EXAMPLES: &str = "\
Examples:
  railkit train -c shapes
  railkit train --data my-data --output-dir run
  railkit train -c centernet_r50 --data my-data --use-amp -u optimizer.lr=5e-4
  railkit train --output-dir run -r
  railkit train -t run --data more-data --output-dir tuned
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
}

pub fn run(mut args: Args, registry: &Registry) -> anyhow::Result<()> {
    // Before any thread starts, because it may widen the cores that they inherit.
    let launch = Launch::detect()?;
    crate::console::start_log(!launch.ranks().owns_console());
    args.find_resumed_folder()?;
    args.find_evaluated_run()?;
    let folds = args.folds()?;
    let (config, name) = args.config(folds.as_ref())?;
    // A set that is named for an evaluation is the one that is meant.
    let named = [(&args.source.test_data, Split::Test), (&args.source.val_data, Split::Val)];
    let named = named.into_iter().find_map(|(dir, split)| dir.as_ref().map(|_| split));
    let request = Request {
        config,
        name,
        folds,
        resume: match args.resume {
            None => Resume::No,
            Some(None) => Resume::Newest,
            Some(Some(checkpoint)) => Resume::From(checkpoint),
        },
        output_dir: args.output_dir,
        device: args.device,
        threads: args.threads.map(usize::from),
        split: args.split.or(named.map(SplitChoice::Named)),
        force: args.force,
        profile: args.profile,
    };
    training::run(request, launch, registry)
}

impl Args {
    /// `-c RUN -r` and `-r FOLDS` name the folder to go on in, as `--output-dir` does, and a folder
    /// of folds knows their number.
    fn find_resumed_folder(&mut self) -> anyhow::Result<()> {
        let has_folds =
            |folder: &Path| !training::is_run(folder) && !training::folds_in(folder).is_empty();
        let named = match (&self.resume, &self.source.config) {
            (None, _) => return Ok(()),
            (Some(Some(path)), _) => Some(path.clone()).filter(|path| has_folds(path)),
            (Some(None), _) => self.config_folder(),
        };
        let named = named.filter(|folder| has_folds(folder) || training::is_run(folder));
        if let (Some(folder), None) = (named, &self.output_dir) {
            if self.resume.replace(None) == Some(None) {
                self.source.config = None;
            }
            self.output_dir = Some(folder);
        }
        if let Some(folder) = self.output_dir.as_ref().filter(|folder| has_folds(folder)) {
            let count = training::fold_count(&training::folds_in(folder)[0].join(SAVED))?;
            ensure!(
                self.folds.is_some() || folder.join(FOLDS).is_file() || self.test_only,
                "{} holds folds: add --folds {count} to go on with all of them, and --fold K for one",
                shown(folder)
            );
            ensure!(
                *self.folds.get_or_insert(count) == count && !self.test_only,
                "{} holds {count} folds, which go on training as they began",
                shown(folder)
            );
        }
        Ok(())
    }

    /// The folder that `-c` names, or whose `config.yaml` it names.
    fn config_folder(&self) -> Option<PathBuf> {
        let named = self.source.config.as_ref()?;
        Some(if named.ends_with(SAVED) { named.with_file_name(".") } else { named.clone() })
    }

    /// `-c RUN --test-only` means the weights that the run made, not those that it started from.
    fn find_evaluated_run(&mut self) -> anyhow::Result<()> {
        let has_weights = self.tuning.is_some()
            || self.resume.is_some()
            || self.output_dir.as_deref().is_some_and(training::is_run)
            || self.source.update.iter().any(|word| word.starts_with("tuning"));
        if let (true, false, Some(run)) = (self.test_only, has_weights, self.config_folder()) {
            self.tuning = training::is_run(&run).then(|| run.to_string_lossy().into_owned());
        }
        let folder = self.tuning.as_deref().map(Path::new).filter(|path| !training::is_run(path));
        match folder.and_then(|folder| training::folds_in(folder).into_iter().next()) {
            Some(fold) => anyhow::bail!("-t takes one model: name a fold, such as {}", shown(fold)),
            None => Ok(()),
        }
    }

    /// Whether this is the whole command line of a run, repeated, and cannot go on top of the config
    /// that it made: adding to a list, or removing an item, would be done twice.
    fn makes_its_config_anew(&self) -> bool {
        let is_relative = |word: &String| {
            let key = word.split('=').next().unwrap_or_default();
            let removes_item =
                key.starts_with('~') && key.ends_with(|c: char| c.is_ascii_digit() || c == ']');
            removes_item || key.ends_with('+') || (key.starts_with('+') && !key.starts_with("++"))
        };
        (self.source.data.is_some() || self.tuning.is_some())
            && self.source.update.iter().any(is_relative)
    }

    fn folds(&self) -> anyhow::Result<Option<Folds>> {
        let Some(count) = self.folds.map(usize::from) else { return Ok(None) };
        let numbers = self.fold.map(usize::from).map_or(0..count, |fold| fold..fold + 1);
        ensure!(
            numbers.end <= count,
            "--fold counts from 0, so with {count} folds it ends at {}",
            count - 1
        );
        let run = |fold| {
            let saved = self.resumed_file(&Path::new(&training::fold_folder(fold)).join(SAVED));
            Ok((fold, saved.map(|file| self.load_resumed(&file)).transpose()?))
        };
        Ok(Some(Folds { count, runs: numbers.map(run).collect::<anyhow::Result<_>>()? }))
    }

    /// The config `name` in the output folder, if a run there goes on with its own.
    fn resumed_file(&self, name: &Path) -> Option<PathBuf> {
        let goes_on =
            self.resume.is_some() && self.source.config.is_none() && !self.makes_its_config_anew();
        Some(self.output_dir.as_ref()?.join(name)).filter(|file| goes_on && file.is_file())
    }

    fn load_resumed(&self, file: &Path) -> anyhow::Result<Config> {
        self.with_flags(self.source.load_saved(file, Reuse::Resume)?)
    }

    /// The config and a name for its run. Without `-c`, an earlier run brings its own.
    fn config(&self, folds: Option<&Folds>) -> anyhow::Result<(Config, String)> {
        let earlier = match (&self.source.config, folds) {
            (Some(_), _) => None,
            (None, None) => self.earlier_config()?,
            (None, Some(folds)) => match self.resumed_file(FOLDS.as_ref()) {
                Some(file) => Some(self.load_resumed(&file)?),
                None => match folds.runs.iter().find_map(|(_, own)| own.clone()) {
                    None => self.earlier_config()?,
                    of_one_fold => of_one_fold,
                },
            },
        };
        if let Some(config) = earlier {
            return Ok((config, if self.test_only { "evaluation" } else { "tuned" }.to_owned()));
        }
        let mut source = self.source.clone();
        source.config = Some(source.name()?.to_owned());
        let stem = source.config.as_deref().and_then(Path::file_stem).unwrap_or("run".as_ref());
        Ok((self.with_flags(source.load()?)?, stem.to_string_lossy().into_owned()))
    }

    /// The config of the run that is resumed, or whose weights are tuned or evaluated.
    fn earlier_config(&self) -> anyhow::Result<Option<Config>> {
        let checkpoint = self.resume.clone().flatten();
        let own = self.output_dir.clone().filter(|_| self.resume.is_some() || self.test_only);
        let run = checkpoint.as_deref().and_then(training::run_folder_of);
        let run = run.or(own.filter(|folder| training::is_run(folder)));
        let run = run.filter(|_| self.test_only || !self.makes_its_config_anew());
        if let (Some(run), false) = (&run, self.test_only) {
            return self.load_resumed(&run.join(SAVED)).map(Some);
        }
        let checkpoint = checkpoint.map(|path| path.to_string_lossy().into_owned());
        let config = match (checkpoint.as_ref().or(self.tuning.as_ref()), run) {
            (Some(weights), _) => {
                let SavedModel { weights: file, config, .. } = SavedModel::open(weights)?;
                match (training::run_that_wrote(&file.path), config) {
                    // Unlike the weights, the run's own file knows where the data is.
                    (Some(run), _) => self.source.load_saved(&run.join(SAVED), Reuse::Weights)?,
                    (None, Some(carried)) => self.source.load_carried(&carried, &file.path)?,
                    (None, None) if self.source.data.is_some() && !self.test_only => {
                        return Ok(None);
                    }
                    (None, None) => anyhow::bail!(
                        "{} carries no config: say with -c what model it is",
                        shown(&file.path)
                    ),
                }
            }
            (None, Some(run)) => self.source.load_saved(&run.join(SAVED), Reuse::Weights)?,
            (None, None) => return Ok(None),
        };
        self.with_flags(config).map(Some)
    }

    fn with_flags(&self, mut config: Config) -> anyhow::Result<Config> {
        if let Some(seed) = self.seed {
            config.set("seed", seed, "--seed")?;
        }
        if let Some(weights) = &self.tuning {
            config.set("tuning", weights.as_str(), "--tuning")?;
        } else if self.test_only
            && (self.resume.is_some() || self.output_dir.is_some())
            && !recipe::is_typed(&config, "tuning")
        {
            // A run's config names the weights that it started from, not those that it made.
            config.remove("tuning");
        }
        if !self.allow_missing.is_empty() {
            config.set("allow_missing", self.allow_missing.clone(), "--allow-missing")?;
        }
        for (is_given, key, flag) in [
            (self.use_amp, "use_amp", "--use-amp"),
            (self.test_only, "test_only", "--test-only"),
            (self.allow_overlap, "allow_overlap", "--allow-overlap"),
        ] {
            if is_given {
                config.set(key, true, flag)?;
            }
        }
        if let Some(epochs) = self.epochs {
            recipe::set_epochs(&mut config, epochs.get())?;
        }
        if let Some(size) = self.batch_size {
            recipe::set_batch_size(&mut config, size.get())?;
        }
        Ok(config)
    }
}
