//! Opening a run's data and weights, so that all their faults are known together.

use std::path::{Path, PathBuf};

use anyhow::Context;
use railkit_config::Config;
use railkit_models::Architecture;
use railkit_registry::Arguments;
use railkit_vision::Category;
use railkit_vision::dataset::{self, Layout};

use super::{Resume, folder, session::Session};
use crate::data::{Data, LoaderSpec};
use crate::recipe::{self, LOADERS, TRAIN_LOADER};
use crate::weights::{Initial, WeightsFile};

pub struct Split {
    pub name: &'static str,
    pub loader: &'static str,
    pub data: Data,
}

pub enum Weights {
    ToTrain(Initial),
    ToEvaluate(WeightsFile),
    /// The checkpoint has them.
    Resumed,
}

pub struct Inputs {
    /// The training split comes first, unless the run only evaluates. There is at least one.
    pub splits: Vec<Split>,
    pub weights: Weights,
}

impl Inputs {
    pub fn open(session: &Session, config: &Config, output: &Path) -> anyhow::Result<Self> {
        let mut nominal = config.clone();
        recipe::settle_nominally(&mut nominal)?;
        let scope = recipe::scope(session.registry, &nominal.to_value())?;
        let only_tests = session.settings.test_only;
        let mut errors = Vec::from_iter(folder::unwritable(output));
        let mut note = |error: anyhow::Error| {
            let text = format!("{error:#}");
            errors.extend((!errors.contains(&text)).then_some(text));
        };
        // Said first, because checking many images on a slow disk takes a while.
        if let Some(layout) = describe_layout(config, LOADERS[usize::from(only_tests)].1) {
            tracing::info!("data     {layout}");
        }
        let mut splits = Vec::new();
        for (name, loader) in LOADERS {
            if scope.has(loader) && !(only_tests && loader == TRAIN_LOADER) {
                match scope.build::<LoaderSpec>(loader, &Arguments::new())?.read() {
                    Ok(data)
                        if config
                            .get::<String>("task")
                            .is_ok_and(|task| task == other_task(&data)) =>
                    {
                        let source = data.dataset().source().display();
                        let (has, recipe) = match data.dataset().is_classification() {
                            true => ("class folders", "classifier"),
                            false => ("boxes", "detector"),
                        };
                        note(anyhow::anyhow!("{source} has {has}, which need a {recipe}'s recipe"));
                    }
                    Ok(data) => splits.push(Split { name, loader, data }),
                    Err(error) => note(error),
                }
            }
        }
        let weights = if only_tests {
            weights_to_evaluate(session, output).map(Weights::ToEvaluate)
        } else if has_checkpoint(&session.request.resume, output) {
            Ok(Weights::Resumed)
        } else {
            let model: Box<dyn Architecture> = scope.build("model", &Arguments::new())?;
            Initial::find(session.settings, model.pretrained()).map(Weights::ToTrain)
        };
        let weights = weights.map_err(&mut note).unwrap_or(Weights::Resumed);
        crate::console::fail_with_all(&errors)?;
        anyhow::ensure!(
            !splits.is_empty(),
            "there is nothing to evaluate: the config has no `val_dataloader`"
        );
        Ok(Self { splits, weights })
    }

    /// The model's classes.
    pub fn categories(&self) -> Vec<Category> {
        let carried = match &self.weights {
            Weights::ToEvaluate(file) => file.categories(),
            _ => None,
        };
        carried.unwrap_or_else(|| self.splits[0].data.dataset().categories().to_vec())
    }
}

/// What a loader's data folder was taken for, and where its validation images come from.
fn describe_layout(config: &Config, loader: &str) -> Option<String> {
    let dir: PathBuf = config.get(format!("{loader}.dataset.dir").as_str()).ok()?;
    let layout = Layout::detect(&dir).ok()?;
    let held_out = match config.get::<usize>("val_dataloader.dataset.fold") {
        Ok(fold) => format!("; fold {fold} of train is held out as val"),
        Err(_) if layout.has(dataset::Split::Val) => String::new(),
        Err(_) => "; a seeded share of train is held out as val".to_owned(),
    };
    Some(format!("{layout}{held_out}"))
}

/// The built-in task that does not suit `data`.
fn other_task(data: &Data) -> &'static str {
    if data.dataset().is_classification() { "detection" } else { "classification" }
}

fn has_checkpoint(resume: &Resume, output: &Path) -> bool {
    match resume {
        Resume::No => false,
        // Unfinished and damaged checkpoints may be all there is; the session then asks again.
        Resume::Newest => output.join("checkpoints").is_dir(),
        Resume::From(_) => true,
    }
}

fn weights_to_evaluate(session: &Session, output: &Path) -> anyhow::Result<WeightsFile> {
    let newest = || railkit_checkpoint::newest_intact(output.join("checkpoints"));
    let source = match (&session.request.resume, &session.settings.tuning) {
        (Resume::From(path), _) => Some(path.clone()),
        (Resume::Newest, _) => newest()?.state.map(|(folder, _)| folder),
        (Resume::No, Some(weights)) => Some(weights.into()),
        (Resume::No, None) => {
            Some(output.to_owned()).filter(|run| run.join(recipe::SAVED).is_file())
        }
    };
    let source =
        source.context("--test-only needs weights: give -t WEIGHTS, or --output-dir with a run")?;
    WeightsFile::open(&source.to_string_lossy())
}

/// A message if the training data folder is not there.
pub fn missing_folder(config: &Config) -> Option<String> {
    let dir: PathBuf = config.get(format!("{TRAIN_LOADER}.dataset.dir").as_str()).ok()?;
    dir.metadata().err().map(|cause| format!("{}: {cause}", dir.display()))
}
