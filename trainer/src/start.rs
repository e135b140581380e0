//! Everything before the first step: checks, the checkpoint, and making the ranks equal.

use std::time::Instant;

use serde_json::{Map, Value, json};

use crate::buckets::Buckets;
use crate::collective::{all_succeed, gather};
use crate::difference::differences;
use crate::optimizer::Optimizer;
use crate::readings::Readings;
use crate::record::{self, Archive, Audience};
use crate::run::{PACE_WINDOW, Run};
use crate::splits::Split;
use crate::state::{Job, RunState};
use crate::weights::{self, borrow};
use crate::{
    Collective, Error, IMPORTANT, Layout, Meter, Model, OptimizerSettings, Result, Role, RunFolder,
    Task, Timeline, TrainData, Trainer, folder, import_weights,
};

impl<'a, 't, T: Task + ?Sized> Run<'a, 't, T> {
    /// If this fails on one rank, it fails on all, and the run folder is as it was.
    pub fn start<D: TrainData + ?Sized>(
        trainer: Trainer<'a, T>,
        task: &'t mut T,
        data: &D,
        optimizer_settings: &OptimizerSettings,
    ) -> Result<Self> {
        let Trainer { settings, mut folder, splits, hooks, config, metadata } = trainer;
        let (shared, device) = (folder.collective.clone(), task.device());
        let (collective, ranks) = (&*shared, shared.ranks());

        let mut check = || {
            if folder.only_evaluates && ranks.writes_run() && folder::holds_run(folder.path()) {
                return Err(Error::Occupied(folder.path().to_owned()));
            }
            let mut problems = [settings.problems(), optimizer_settings.problems()].concat();
            let watches = settings.early_stopping.is_some() || settings.best_metric.is_some();
            let watched = splits.iter().find(|split| !split.is_test);
            if watches && watched.is_none() {
                problems.push("`early_stopping` and `best_metric` need a validation split".into());
            }
            Error::unless_empty(problems)?;
            if let Some((split, metric)) = watched.zip(settings.best_metric.as_ref()) {
                split.check_reports(metric)?;
            }
            let timeline = Timeline::new(&settings, data.batches_per_epoch())?;
            let layouts = weights::layouts(task)?;
            let optimizer =
                Optimizer::new(device.clone(), &layouts, optimizer_settings, &settings)?;
            Ok((timeline, layouts, optimizer))
        };
        let (timeline, layouts, mut optimizer) = all_succeed(collective, check())?;
        let own = || json!({"settings": settings, "optimizer": optimizer_settings.describe()});
        let watched = splits.iter().find(|split| !split.is_test);
        let job = Job {
            validation: Some(watched.map(|s| s.evaluator.fingerprint()).unwrap_or_default()),
            timeline,
            total_batch_size: data.total_batch_size(),
            world_size: ranks.world_size,
            data: data.fingerprint(),
            config: config.unwrap_or_else(own),
        };
        record::log_arguments("", &job.config);
        agree(collective, Some(&json!(job)), &layouts, &splits)?;

        let changed = folder.resumed.as_ref().map(|r| r.state.job.validation != job.validation);
        let validation_changed = gather(collective, &changed)?[0] == Some(true);
        let is_fresh = folder.resumption().is_none();
        let state = restore(&mut folder, task, &layouts, &mut optimizer, job);
        let mut state = all_succeed(collective, state)?;
        if ranks.world_size > 1 {
            state = gather(collective, &state)?.swap_remove(0);
            broadcast(collective, task, &layouts, |_| true)?;
            optimizer.broadcast(collective)?;
        }

        let trained = optimizer.trained();
        let is_frozen = |&index: &usize| !trained[index] && layouts[index].role != Role::Statistic;
        task.freeze(&(0..layouts.len()).filter(is_frozen).collect::<Vec<_>>());
        let open = || {
            let buckets = || Buckets::new(device.clone(), shared.clone(), &layouts, &trained);
            let archive = || Archive::open(folder.path(), &settings, metadata, is_fresh);
            if settings.use_wandb {
                record::offer_wandb_upload(&folder)?;
            }
            Ok(Self {
                readings: Readings::new(device.clone())?,
                buckets: (ranks.world_size > 1).then(buckets).transpose()?,
                archive: ranks.writes_run().then(archive).transpose()?,
                audience: Audience::new(hooks, &folder, state.journal)?,
                step_seconds: Meter::new(PACE_WINDOW),
                last_save: Instant::now(),
                best_rows: Vec::new(),
                warmup_steps: optimizer_settings.schedule.warmup_steps(timeline.steps_per_epoch()),
                validation_changed,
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
    job: Job,
) -> Result<RunState> {
    let Some(resumed) = folder.resumed.take() else {
        borrow(model, layouts, |parameters| optimizer.follow(parameters))?;
        return Ok(RunState::new(job));
    };
    let mut state = resumed.state;
    state.continue_as(job)?;
    weights::check_fit(layouts, &resumed.model, true)?;
    import_weights(model, &resumed.model)?;
    borrow(model, layouts, |parameters| optimizer.follow(parameters))?;
    optimizer.restore(layouts, &resumed.optimizer, resumed.ema.as_ref(), state.step)?;
    let (step, steps, path) = (state.step, state.job.timeline.steps(), resumed.path.display());
    tracing::info!(target: IMPORTANT, "resuming after step {step} of {steps}, from {path}");
    Ok(state)
}

/// Fails on every rank unless all have the same job, tensors and splits.
pub(crate) fn agree<T: ?Sized>(
    collective: &dyn Collective,
    job: Option<&Value>,
    layouts: &[Layout],
    splits: &[Split<'_, T>],
) -> Result<()> {
    let tensors = layouts.iter().enumerate().map(|(index, Layout { name, shape, role, .. })| {
        (name.clone(), format!("number {index}, {shape:?}, {role:?}").into())
    });
    let own = json!({
        "job": job,
        "tensors": tensors.collect::<Map<_, _>>(),
        "splits": splits.iter().map(|split| (&split.name, split.is_test)).collect::<Vec<_>>(),
    });
    let all = gather(collective, &own)?;
    match all.iter().position(|other| *other != all[0]) {
        Some(rank) => {
            Err(Error::Disagreement { rank, differences: differences(&all[0], &all[rank]) })
        }
        None => Ok(()),
    }
}

/// Gives every rank rank 0's values of the tensors whose role is `wanted`.
pub(crate) fn broadcast<M: Model + ?Sized>(
    collective: &dyn Collective,
    model: &mut M,
    layouts: &[Layout],
    wanted: impl Fn(Role) -> bool,
) -> Result<()> {
    if collective.ranks().world_size == 1 {
        return Ok(());
    }
    borrow(model, layouts, |parameters| {
        let mut chosen = parameters.iter_mut().filter(|parameter| wanted(parameter.role));
        chosen.try_for_each(|p| collective.broadcast(p.value.reborrow()).map_err(Error::Collective))
    })
}
