//! A config becomes a run: devices and ranks, then the checks, then the loop.

mod device;
mod first_step;
mod folder;
mod inputs;
mod memory;
mod profile;
mod session;
mod summary;

use std::path::PathBuf;

pub use device::DeviceChoice;
pub use folder::{fold_folder, run_folder_of};
use railkit_config::Config;
use railkit_registry::Registry;
use railkit_trainer::Ending;
use railkit_trainer::collective::{Distribution, Launch};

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
    /// Each fold to hold out, with the number of folds; empty for an ordinary run.
    pub folds: Vec<(usize, usize)>,
    pub profile: bool,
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
    let settings = checked_settings(&request, registry)?;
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
    let outcome = wanted.choose(&request.resume, &*collective).and_then(|folder| {
        let session = session::Session {
            request: &request,
            settings: &settings,
            machine: &machine,
            registry,
            collective,
        };
        if request.folds.is_empty() {
            return session.run(request.config.clone(), &folder);
        }
        for &(fold, folds) in &request.folds {
            let mut config = request.config.clone();
            recipe::hold_out_fold(&mut config, fold, folds)?;
            if session.run(config, &folder.join(fold_folder(fold)))? == Ending::Interrupted {
                return Ok(Ending::Interrupted);
            }
            crate::console::start_log(!launch.ranks().owns_console());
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

fn checked_settings(request: &Request, registry: &Registry) -> anyhow::Result<Settings> {
    let mut config = request.config.clone();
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
