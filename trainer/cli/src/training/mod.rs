//! A config becomes a run: devices and ranks, then the checks, then the loop.

mod demand;
mod device;
mod earlier;
mod evaluator;
mod first_step;
mod folder;
mod format_1;
mod inputs;
mod learning;
mod memory;
mod profile;
mod session;
mod settling;
mod summary;

use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use device::DeviceChoice;
pub use earlier::split_behind;
pub use folder::{FOLDS, fold_count, fold_folder, folds_in, is_run, run_folder_of, run_that_wrote};
use railkit_config::Config;
use railkit_registry::Registry;
use railkit_trainer::collective::{Distribution, Launch};
use railkit_trainer::{Collective, Ending, Signals};

use crate::data::SplitChoice;
use crate::recipe::{self, Purpose, Settings};

/// What the command line asks for.
pub struct Request {
    pub config: Config,
    /// Names the run folder if nothing else does.
    pub name: String,
    pub output_dir: Option<PathBuf>,
    pub resume: Resume,
    pub device: Option<DeviceChoice>,
    pub threads: Option<usize>,
    pub folds: Option<Folds>,
    /// What an evaluation without training scores.
    pub split: Option<SplitChoice>,
    /// Whether files that no run has written may be replaced.
    pub force: bool,
    pub profile: bool,
}

/// The folds of a cross-validation that are to be trained.
pub struct Folds {
    pub count: usize,
    /// Each one's number, and the config that it has saved if it is resumed.
    pub runs: Vec<(usize, Option<Config>)>,
}

#[derive(Clone, PartialEq)]
pub enum Resume {
    No,
    Newest,
    From(PathBuf),
}

/// The error of a run that a signal stopped after it had saved.
#[derive(Debug)]
pub struct Interrupted;

impl std::fmt::Display for Interrupted {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("interrupted")
    }
}

impl std::error::Error for Interrupted {}

pub fn run(mut request: Request, launch: Launch, registry: &Registry) -> anyhow::Result<()> {
    let runs = match &request.folds {
        None => vec![(PathBuf::new(), request.config.clone())],
        Some(folds) => folds.configs(&request.config)?,
    };
    let settings = checked_settings(&runs[0].1, &request, registry)?;
    if let (Resume::No, Some(checkpoint)) = (&request.resume, &settings.resume) {
        request.resume = Resume::From(checkpoint.clone());
    }
    let mut wishes = Distribution::default();
    (wishes.distributed, wishes.world_size) = (settings.distributed, settings.world_size);
    wishes.dist_url.clone_from(&settings.dist_url);
    let launch = launch.honouring(&wishes)?;
    let wanted = folder::Wanted::new(&request, &settings);
    let (job, machine) = device::join(&launch, &request, &settings, wanted.path())?;

    let collective = job.collective();
    let outcome = wanted.choose(&request.resume, &*collective).and_then(|named| {
        let output = output_folder(&named, &settings, &collective)?;
        let signals = OnceCell::<Signals>::new();
        for (number, (subfolder, config)) in runs.into_iter().enumerate() {
            if number > 0 {
                crate::console::start_log(!launch.ranks().owns_console());
            }
            let own = (number > 0).then(|| checked_settings(&config, &request, registry));
            let own = own.transpose()?;
            let session = session::Session {
                request: &request,
                settings: own.as_ref().unwrap_or(&settings),
                machine: &machine,
                registry,
                collective: collective.clone(),
                named_folder: &named,
                signals: &signals,
            };
            // A signal that comes as one fold ends is still pending, and stops the next after a step.
            let folder: PathBuf = output.join(&subfolder).components().collect();
            if session.run(config, &folder)? == Ending::Interrupted {
                summary::say_how_to_continue(if request.trains_all_folds() {
                    &output
                } else {
                    &folder
                });
                return Ok(Ending::Interrupted);
            }
        }
        Ok(Ending::Completed)
    });
    match outcome {
        Ok(ending) => {
            job.finish();
            if ending == Ending::Interrupted { Err(Interrupted.into()) } else { Ok(()) }
        }
        Err(error) => {
            // The other ranks may be waiting for this one.
            job.collective().abort(&format!("{error:#}"));
            Err(error)
        }
    }
}

impl Request {
    fn trains_all_folds(&self) -> bool {
        self.folds.as_ref().is_some_and(|folds| folds.runs.len() == folds.count)
    }
}

impl Folds {
    /// Each fold's folder and config.
    fn configs(&self, shared: &Config) -> anyhow::Result<Vec<(PathBuf, Config)>> {
        let config = |(fold, own): &(usize, Option<Config>)| {
            let mut config = own.as_ref().unwrap_or(shared).clone();
            recipe::hold_out_fold(&mut config, Some(*fold), self.count)?;
            Ok((fold_folder(*fold).into(), config))
        };
        self.runs.iter().map(config).collect()
    }
}

/// An evaluation that names a run's folder gets one of its own inside, so that the run stays as it is.
fn output_folder(
    named: &Path,
    settings: &Settings,
    collective: &Arc<dyn Collective>,
) -> anyhow::Result<PathBuf> {
    if !(settings.test_only && is_run(named)) {
        return Ok(named.to_owned());
    }
    folder::Wanted::OrNumbered(named.join("evaluation")).choose(&Resume::No, &**collective)
}

fn checked_settings(
    config: &Config,
    request: &Request,
    registry: &Registry,
) -> anyhow::Result<Settings> {
    let mut config = config.clone();
    let only_tests = config.get::<bool>("test_only").unwrap_or(false);
    let purpose = if only_tests { Purpose::Evaluate } else { Purpose::Train };
    let mut findings = recipe::check(&config, registry, purpose)?;
    if !findings.errors.is_empty() {
        // A run that cannot start anyway still names the other things that are plainly wrong.
        findings.errors.extend(inputs::missing_folder(&config));
        findings.errors.extend(request.output_dir.iter().filter_map(|dir| folder::unwritable(dir)));
    }
    findings.conclude()?;
    recipe::settle_nominally(&mut config)?;
    Ok(registry.scope(&config.to_value())?.settings(None)?.0)
}
