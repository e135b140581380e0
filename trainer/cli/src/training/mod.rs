//! A plan becomes its runs: devices and ranks, then the checks, then the loop.

mod device;
mod evaluator;
mod facts;
mod format_1_split;
mod gpu_check;
mod inputs;
mod memory;
mod optimizer;
mod output_dir;
mod pace;
mod parts;
mod previous_split;
mod profile;
mod report;
mod run;
mod sanity;
mod session;
mod starvation;
mod time_budget;
mod workload;

use std::cell::{Cell, OnceCell};
use std::path::{Path, PathBuf};

pub use device::DeviceChoice;
use output_dir::OutputDir;
pub use previous_split::split_behind;
use railkit_registry::Registry;
use railkit_trainer::collective::{Distribution, Launch};
use railkit_trainer::{Collective, Ending, Signals};
pub use time_budget::TimeBudget;

use crate::console;
use crate::data::SplitChoice;
use crate::recipe::{Draft, Plan, Purpose, Resume, Settings};
use crate::runs::is_run;

/// The flags that leave the config as it is.
pub struct Options {
    pub device: Option<DeviceChoice>,
    pub threads: Option<usize>,
    /// What an evaluation without training scores.
    pub split: Option<SplitChoice>,
    /// Whether files that no run has written may be replaced.
    pub force: bool,
    pub profile: bool,
    pub time: Option<TimeBudget>,
    /// Whether the result is printed as JSON.
    pub json: bool,
}

/// The error of a run that a signal stopped after it had saved.
#[derive(Debug, thiserror::Error)]
#[error("interrupted")]
pub struct Interrupted;

pub fn train(
    plan: &Plan,
    options: &Options,
    launch: Launch,
    registry: &Registry,
) -> anyhow::Result<()> {
    let runs = plan.runs();
    let settings = checked_settings(runs[0].1, plan, registry)?;
    let mut distribution = Distribution::default();
    (distribution.distributed, distribution.world_size) =
        (settings.distributed, settings.world_size);
    distribution.dist_url.clone_from(&settings.dist_url);
    distribution.timeout =
        settings.dist_timeout.map(|seconds| std::time::Duration::from_secs(seconds.get().into()));
    let launch = launch.honouring(&distribution)?;
    let output_dir = OutputDir::new(plan, &settings);
    let (job, hardware) =
        device::join(&launch, options, &plan.draft, &settings, output_dir.path())?;

    let collective = job.collective();
    let outcome = output_dir.choose(&plan.resume, &*collective).and_then(|named| {
        let output = output_folder(&named, &settings, &*collective)?;
        let (signals, count) = (OnceCell::<Signals>::new(), runs.len());
        let ran_out_of_time = Cell::new(false);
        for (number, (subfolder, draft)) in runs.into_iter().enumerate() {
            if number > 0 {
                console::start_log(!launch.ranks().owns_console());
            }
            let own = (number > 0).then(|| checked_settings(draft, plan, registry)).transpose()?;
            let session = session::Session {
                plan,
                options,
                draft,
                settings: own.as_ref().unwrap_or(&settings),
                hardware: &hardware,
                registry,
                collective: collective.clone(),
                named_folder: &named,
                runs_left: count - number,
                ran_out_of_time: &ran_out_of_time,
                signals: &signals,
            };
            // A signal that comes as one fold ends is still pending, and stops the next after a step.
            let folder: PathBuf = output.join(&subfolder).components().collect();
            if session.run(&folder)? == Ending::Interrupted {
                // Any rank's clock may have been the first, and using up the time is no failure.
                let ran_out = session.on_any_rank(ran_out_of_time.get())?;
                if ran_out {
                    tracing::warn!("the time is up before the schedule's end");
                }
                console::say_how_to_continue(plan.all_folds().map_or(&folder, |_| &output));
                return Ok(if ran_out { Ending::StoppedEarly } else { Ending::Interrupted });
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

/// An evaluation that names a run's folder gets one of its own inside, so that the run stays as it is.
fn output_folder(
    named: &Path,
    settings: &Settings,
    collective: &dyn Collective,
) -> anyhow::Result<PathBuf> {
    if !(settings.test_only && is_run(named)) {
        return Ok(named.to_owned());
    }
    OutputDir::OrNumbered(named.join("evaluation")).choose(&Resume::No, collective)
}

fn checked_settings(draft: &Draft, plan: &Plan, registry: &Registry) -> anyhow::Result<Settings> {
    let only_tests = draft.get::<bool>("test_only").unwrap_or(false);
    let purpose = if only_tests { Purpose::Evaluate } else { Purpose::Train };
    let mut findings = draft.check(registry, purpose)?;
    if !findings.errors.is_empty() {
        // A run that cannot start anyway still names the other things that are plainly wrong.
        findings.errors.extend(inputs::missing_folder(draft));
        findings.errors.extend(plan.output_dir.as_deref().and_then(output_dir::unwritable));
    }
    findings.report()?;
    draft.settings(registry)
}
