//! Everything before the first step: checks, the checkpoint, and making the ranks equal.

use std::time::Instant;

use serde_json::json;

use super::ranks::{broadcast, check_agreement};
use super::{Observers, Run, Setup, THROUGHPUT_WINDOW, splits, wandb};
use crate::gather::{all_succeed, of_rank_0};
use crate::log::{PendingMetrics, log_arguments};
use crate::optimizer::{Buckets, Optimizer};
use crate::state::{CheckpointWriter, RunSpec, RunState};
use crate::weights::{self, borrow};
use crate::{
    IMPORTANT, Layout, Meter, Model, OptimizerSettings, Result, Role, RunFolder, Task, Timeline,
    TrainData,
};

impl<'a, 't, T: Task + ?Sized> Run<'a, 't, T> {
    /// If this fails on one rank, it fails on all, and the run folder is as it was.
    pub fn start<D: TrainData + ?Sized>(
        setup: Setup<'a, T>,
        task: &'t mut T,
        data: &D,
        optimizer_settings: &OptimizerSettings,
    ) -> Result<Self> {
        let (shared, device) = (setup.folder.collective.clone(), task.device());
        let (collective, ranks) = (&*shared, shared.ranks());
        let prepared = setup.check(optimizer_settings).and_then(|()| {
            let timeline = Timeline::new(&setup.settings, data.batches_per_epoch())?;
            let layouts = weights::layouts(task)?;
            let optimizer =
                Optimizer::new(device.clone(), &layouts, optimizer_settings, &setup.settings)?;
            Ok((timeline, layouts, optimizer))
        });
        let (timeline, layouts, mut optimizer) = all_succeed(collective, prepared)?;

        let Setup { settings, mut folder, splits, hooks, config, metadata } = setup;
        let own = || json!({"settings": settings, "optimizer": optimizer_settings.describe()});
        let watched = splits::watched(&splits);
        let job = RunSpec {
            validation: Some(watched.map(|s| s.evaluator.fingerprint()).unwrap_or_default()),
            timeline,
            total_batch_size: data.total_batch_size(),
            world_size: ranks.world_size,
            data: data.fingerprint(),
            config: config.unwrap_or_else(own),
        };
        log_arguments(&job.config);
        check_agreement(collective, Some(&json!(job)), &layouts, &splits)?;

        let changed = folder.resumed.as_ref().map(|r| r.state.job.validation != job.validation);
        let validation_changed = of_rank_0(collective, &changed)? == Some(true);
        let is_fresh = folder.resumption().is_none();
        let first_stage = folder.resumed.as_mut().and_then(|resumed| resumed.first_stage.take());
        let state = restore(&mut folder, task, &layouts, &mut optimizer, job);
        let mut state = all_succeed(collective, state)?;
        if ranks.world_size > 1 {
            state = of_rank_0(collective, &state)?;
            broadcast(collective, task, &layouts, |_| true)?;
            optimizer.broadcast(collective)?;
        }

        let trained = optimizer.trained();
        let is_frozen = |&index: &usize| !trained[index] && layouts[index].role != Role::Statistic;
        task.freeze(&(0..layouts.len()).filter(is_frozen).collect::<Vec<_>>());
        let open = || {
            let buckets = || Buckets::new(device.clone(), shared.clone(), &layouts, &trained);
            let writer = || CheckpointWriter::open(folder.path(), &settings, metadata, is_fresh);
            if settings.use_wandb {
                wandb::offer_wandb_upload(&folder)?;
            }
            Ok(Self {
                pending: PendingMetrics::new(device.clone())?,
                buckets: (ranks.world_size > 1).then(buckets).transpose()?,
                writer: ranks.writes_run().then(writer).transpose()?,
                observers: Observers::new(
                    hooks,
                    &folder,
                    state.log_offset,
                    Some(&state.job.config),
                )?,
                step_seconds: Meter::new(THROUGHPUT_WINDOW),
                last_save: Instant::now(),
                best_rows: Vec::new(),
                warmup_steps: optimizer_settings.schedule.warmup_steps(timeline.steps_per_epoch()),
                validation_changed,
                first_stage,
                task,
                settings,
                splits,
                layouts,
                optimizer,
                state,
                folder,
            })
        };
        all_succeed(collective, open())
    }
}

/// Loads the folder's checkpoint, if this rank has one, into the model and the optimiser.
fn restore<M: Model + ?Sized>(
    folder: &mut RunFolder,
    model: &mut M,
    layouts: &[Layout],
    optimizer: &mut Optimizer,
    job: RunSpec,
) -> Result<RunState> {
    let (state, path) = if let Some(mut resumed) = folder.resumed.take() {
        resumed.state.continue_as(job)?;
        resumed.now.restore(model, layouts, optimizer, resumed.state.step)?;
        (resumed.state, resumed.path)
    } else if let Some(imported) = folder.imported.take() {
        let mut state = RunState::new(job);
        state.step = imported.restore(model, layouts, optimizer, &state.job.timeline)?;
        state.totals.steps = state.step;
        (state, imported.path().to_owned())
    } else {
        borrow(model, layouts, |parameters| optimizer.start_averages(parameters))?;
        return Ok(RunState::new(job));
    };
    let (step, steps, path) = (state.step, state.job.timeline.steps(), path.display());
    tracing::info!(target: IMPORTANT, "resuming after step {step} of {steps}, from {path}");
    Ok(state)
}
