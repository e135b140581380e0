//! What `railkit train` was asked for, and the runs and configs that this means.

use std::path::{Path, PathBuf};

use anyhow::ensure;
use railkit_components::weights::SavedModel;
use railkit_registry::Registry;

use super::auto::is_rtdetr;
use super::overrides::is_overridden;
use super::plan::{Folds, Plan, Resume, fold_count};
use super::source::{Reuse, Source};
use super::{Draft, datasets, shortcuts};
use crate::console::shown;
use crate::runs;

/// The flags that decide a run's config. Each field is one of them.
pub struct Request {
    pub source: Source,
    pub output_dir: Option<PathBuf>,
    pub resume: Resume,
    pub tuning: Option<String>,
    pub allow_missing: Vec<String>,
    pub test_only: bool,
    pub allow_overlap: bool,
    pub use_amp: bool,
    pub seed: Option<u64>,
    pub epochs: Option<u64>,
    pub batch_size: Option<usize>,
    pub fold: Option<u16>,
    pub folds: Option<u16>,
}

impl Request {
    pub fn plan(mut self, registry: &Registry) -> anyhow::Result<Plan> {
        self.find_resumed_folder()?;
        self.find_evaluated_run()?;
        let saved_folds = self.saved_folds(registry)?;
        let (draft, name) = self.draft(&saved_folds, registry)?;
        let folds = self.folds.map(usize::from).map(|count| {
            let run = |(fold, saved): (usize, Option<Draft>)| {
                let mut own = saved.unwrap_or_else(|| draft.clone());
                datasets::hold_out_fold(&mut own.config, Some(fold), count)?;
                anyhow::Ok((fold, own))
            };
            let runs = saved_folds.into_iter().map(run).collect::<anyhow::Result<_>>()?;
            anyhow::Ok(Folds { count, runs })
        });
        let folds = folds.transpose()?;
        let first = folds.as_ref().map_or(&draft, |folds| &folds.runs[0].1);
        // A value of the wrong type is reported by the check.
        let resume = match (self.resume, first.get("resume")) {
            (Resume::No, Ok(Some(checkpoint))) => Resume::From(checkpoint),
            (resume, _) => resume,
        };
        Ok(Plan { draft, folds, name, output_dir: self.output_dir, resume })
    }

    /// `-c RUN -r` and `-r FOLDS` name the folder to go on in, as `--output-dir` does, and a folder
    /// of folds knows their number.
    fn find_resumed_folder(&mut self) -> anyhow::Result<()> {
        let has_folds = |folder: &Path| !runs::is_run(folder) && !runs::folds_in(folder).is_empty();
        let named = match &self.resume {
            Resume::No => return Ok(()),
            Resume::From(path) => Some(path.clone()).filter(|path| has_folds(path)),
            Resume::Newest => self.config_folder(),
        };
        let named = named.filter(|folder| has_folds(folder) || runs::is_run(folder));
        if let (Some(folder), None) = (named, &self.output_dir) {
            if std::mem::replace(&mut self.resume, Resume::Newest) == Resume::Newest {
                self.source.config = None;
            }
            self.output_dir = Some(folder);
        }
        if let Some(folder) = self.output_dir.as_ref().filter(|folder| has_folds(folder)) {
            let count = fold_count(&runs::folds_in(folder)[0].join(runs::CONFIG))?;
            ensure!(
                self.folds.is_some() || folder.join(runs::FOLDS).is_file() || self.test_only,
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
        Some(if named.ends_with(runs::CONFIG) { named.with_file_name(".") } else { named.clone() })
    }

    /// `-c RUN --test-only` means the weights that the run made, not those that it started from.
    fn find_evaluated_run(&mut self) -> anyhow::Result<()> {
        let has_weights = self.tuning.is_some()
            || self.resume != Resume::No
            || self.output_dir.as_deref().is_some_and(runs::is_run)
            || self.source.update.iter().any(|word| word.starts_with("tuning"));
        if let (true, false, Some(run)) = (self.test_only, has_weights, self.config_folder()) {
            self.tuning = runs::is_run(&run).then(|| run.to_string_lossy().into_owned());
        }
        let folder = self.tuning.as_deref().map(Path::new).filter(|path| !runs::is_run(path));
        match folder.and_then(|folder| runs::folds_in(folder).into_iter().next()) {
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

    /// The numbers of the folds to train, each with the config that it has saved if it is resumed.
    fn saved_folds(&self, registry: &Registry) -> anyhow::Result<Vec<(usize, Option<Draft>)>> {
        let Some(count) = self.folds.map(usize::from) else { return Ok(Vec::new()) };
        let numbers = self.fold.map(usize::from).map_or(0..count, |fold| fold..fold + 1);
        ensure!(
            numbers.end <= count,
            "--fold counts from 0, so with {count} folds it ends at {}",
            count - 1
        );
        let run = |fold| {
            let saved = self.resumed_file(&runs::fold_folder(fold).join(runs::CONFIG));
            Ok((fold, saved.map(|file| self.load_resumed(&file, registry)).transpose()?))
        };
        numbers.map(run).collect()
    }

    /// The config `name` in the output folder, if a run there goes on with its own.
    fn resumed_file(&self, name: &Path) -> Option<PathBuf> {
        let goes_on = self.resume != Resume::No
            && self.source.config.is_none()
            && !self.makes_its_config_anew();
        Some(self.output_dir.as_ref()?.join(name)).filter(|file| goes_on && file.is_file())
    }

    fn load_resumed(&self, file: &Path, registry: &Registry) -> anyhow::Result<Draft> {
        let mut saved = self.source.load_saved(file, Reuse::Resume, registry)?;
        // A run that is extended keeps its stages where they were.
        if let Some(epochs) = self.epochs {
            shortcuts::set_epochs(&mut saved.config, epochs)?;
        }
        self.with_flags(saved)
    }

    /// The config and a name for its run. Without `-c`, an earlier run brings its own.
    fn draft(
        &self,
        saved_folds: &[(usize, Option<Draft>)],
        registry: &Registry,
    ) -> anyhow::Result<(Draft, String)> {
        let earlier = match (&self.source.config, self.folds) {
            (Some(_), _) => None,
            (None, None) => self.earlier_config(registry)?,
            (None, Some(_)) => match self.resumed_file(runs::FOLDS.as_ref()) {
                Some(file) => Some(self.load_resumed(&file, registry)?),
                None => match saved_folds.iter().find_map(|(_, own)| own.clone()) {
                    None => self.earlier_config(registry)?,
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
        Ok((self.with_flags(source.load(registry)?)?, stem.to_string_lossy().into_owned()))
    }

    /// The config of the run that is resumed, or whose weights are tuned or evaluated.
    fn earlier_config(&self, registry: &Registry) -> anyhow::Result<Option<Draft>> {
        let checkpoint = match &self.resume {
            Resume::From(checkpoint) => Some(checkpoint.clone()),
            _ => None,
        };
        let own = self.output_dir.clone().filter(|_| self.resume != Resume::No || self.test_only);
        let run = checkpoint.as_deref().and_then(runs::run_folder_of);
        let run = run.or(own.filter(|folder| runs::is_run(folder)));
        let run = run.filter(|_| self.test_only || !self.makes_its_config_anew());
        if let (Some(run), false) = (&run, self.test_only) {
            return self.load_resumed(&run.join(runs::CONFIG), registry).map(Some);
        }
        let config = match (checkpoint.or(self.tuning.as_ref().map(PathBuf::from)), run) {
            (Some(weights), _) => {
                let SavedModel { weights: file, config, .. } = SavedModel::open(weights)?;
                match (runs::run_that_wrote(&file.path), config) {
                    // Unlike the weights, the run's own file knows where the data is.
                    (Some(run), _) => {
                        self.source.load_saved(&run.join(runs::CONFIG), Reuse::Weights, registry)?
                    }
                    (None, Some(carried)) => {
                        self.source.load_carried(&carried, &file.path, !self.test_only, registry)?
                    }
                    (None, None) if self.source.data.is_some() && !self.test_only => {
                        return Ok(None);
                    }
                    (None, None) => anyhow::bail!(
                        "{} carries no config: say with -c what model it is",
                        shown(&file.path)
                    ),
                }
            }
            (None, Some(run)) => {
                self.source.load_saved(&run.join(runs::CONFIG), Reuse::Weights, registry)?
            }
            (None, None) => return Ok(None),
        };
        self.with_flags(config).map(Some)
    }

    fn with_flags(&self, Draft { mut config }: Draft) -> anyhow::Result<Draft> {
        if let Some(seed) = self.seed {
            config.set("seed", seed, "--seed")?;
        }
        if let Some(weights) = &self.tuning {
            config.set("tuning", weights.as_str(), "--tuning")?;
        } else if self.test_only
            && (self.resume != Resume::No || self.output_dir.is_some())
            && !is_overridden(&config, "tuning")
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
            if is_rtdetr(&config.to_value()) {
                shortcuts::stretch_stages(&mut config, epochs, &format!("--epochs {epochs}"))?;
            }
            shortcuts::set_epochs(&mut config, epochs)?;
        }
        if let Some(size) = self.batch_size {
            shortcuts::set_batch_size(&mut config, size)?;
        }
        Ok(Draft { config })
    }
}
