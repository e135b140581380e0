//! One run, from its checked draft to its last line.

use std::cell::RefCell;
use std::path::Path;
use std::time::Instant;

use railkit_checkpoint::write_atomically;
use railkit_components::weights;
use railkit_models::VisionTask;
use railkit_trainer::{
    Ending, Event, Flow, Hook, OptimizerSettings, RunFolder, Signals, Start, Timeline, TrainData,
    Trainer,
};
use railkit_vision::Category;
use railkit_vision::dataset::Split;

use super::device::Hardware;
use super::inputs::{Inputs, SplitLoader};
use super::profile::Profiled;
use super::session::Session;
use super::{facts, memory, optimizer, report, sanity};
use crate::console::{self, Summary};
use crate::data::{Loader, SPLIT_RECORD, SplitRecord};
use crate::recipe::{self, Draft, FinalConfig, Resume};
use crate::runs;

impl Session<'_> {
    pub fn run(&self, output: &Path) -> anyhow::Result<Ending> {
        let (started, ranks) = (Instant::now(), self.collective.ranks());
        let inputs = Inputs::open(self, output)?;
        let mut folder = RunFolder::open(output, self.start(), self.collective.clone())?;
        console::log_to(folder.open_log()?)?;
        self.hardware.tune(output, &self.plan.resume, ranks)?;
        let categories = facts::classes(&inputs, self.draft, &folder)?;
        let fitted = self.fit_to_budget(&inputs, &categories, &folder)?;
        let draft = fitted.as_ref().unwrap_or(self.draft);
        let config = self.final_config(draft, &inputs, &categories, &mut folder)?;
        let (tree, input) = (config.tree(), config.input_size());
        let (scope, shared) = (config.scope(self.registry)?, config.shareable());

        let Hardware { device, threads, precision, .. } = self.hardware;
        let mut summary = Summary::new(&scope, device, *threads, *precision, ranks);
        let (mut task, origin) = self.task(tree, &inputs.weights, &categories, &folder)?;
        summary.model(&mut task, origin)?;
        let load = |images| self.load(&scope, images, &categories, config.tiling());
        let mut splits = inputs.splits.into_iter().map(load).collect::<anyhow::Result<Vec<_>>>()?;
        for SplitLoader { split, held_out, loader, .. } in &splits {
            summary.split(*split, loader.dataset(), *held_out);
        }
        summary.input(splits[0].loader.dataset().categories(), input);
        let (mut settings, _) = recipe::loop_settings(self.registry, tree)?;
        let optimizer = (!self.settings.test_only).then(|| {
            self.checked_optimizer(
                &config,
                &mut task,
                &splits[0].loader,
                &mut settings,
                &mut summary,
            )
        });
        let optimizer = optimizer.transpose()?;
        let workload = self.workload(&splits, input, tree, &settings, optimizer.as_ref())?;
        memory::check(&mut task, &workload)?;
        let training = optimizer.map(|optimizer| (splits.remove(0).loader, optimizer));

        let kept = vec![RefCell::new(None); splits.len()];
        let mut trainer = Trainer::new(settings, folder)
            .config(shared.clone())
            .metadata(weights::CONFIG, shared.to_string())
            .metadata(weights::CATEGORIES, serde_json::to_string(&categories)?)
            .metadata(weights::TRAINED_ON, inputs.record.to_metadata())
            .hook(console::Progress::new(ranks.owns_console()));
        if let Some(tiling) = config.tiling() {
            trainer = trainer.metadata(weights::TILING, serde_json::to_string(&tiling)?);
        }
        if let Some(budget) = self.options.time {
            trainer = trainer.hook(budget.stop(self.ran_out_of_time));
        }
        if ranks.writes_run() {
            let shown = recipe::from_value(&shared, "the run")?.to_yaml();
            let reporter =
                report::Reporter::new(output, &splits, kept.first(), shown, self.ran_out_of_time);
            trainer = trainer.hook(self.saving(&config, &inputs.record, output)?).hook(reporter);
        }
        for (loaded, kept) in splits.iter().zip(&kept) {
            let evaluator = self.evaluator(&scope, &shared, loaded, kept)?;
            trainer = match loaded.split {
                Split::Test => trainer.test(loaded.split.to_string(), evaluator),
                split => trainer.valid(split.to_string(), evaluator),
            };
        }
        summary.show(output);

        let mut task = Profiled::new(task, self.options.profile);
        let outcome = match training {
            None => trainer.evaluate(&mut task)?,
            Some((loader, optimizer)) => {
                let (mut data, signals) = (task.timing(loader), Signals::install()?);
                let signals = self.signals.get_or_init(|| signals).clone();
                trainer.hook(signals).fit(&mut task, &mut data, &optimizer)?
            }
        };
        task.finish();
        self.hardware.report_replays();
        if ranks.writes_run() {
            let scores = kept.first().and_then(RefCell::take);
            report::print(&outcome, scores, output, started.elapsed(), self.options.json)?;
        }
        Ok(outcome.ending)
    }

    /// Builds the optimiser, and refuses a run that would not learn as it was meant to.
    fn checked_optimizer(
        &self,
        config: &FinalConfig,
        task: &mut VisionTask,
        loader: &Loader,
        settings: &mut railkit_trainer::Settings,
        summary: &mut Summary,
    ) -> anyhow::Result<OptimizerSettings> {
        sanity::check_norms(task, loader, self.settings.sync_bn, self.collective.ranks())?;
        let timeline = Timeline::new(settings, loader.batches_per_epoch())?;
        let scope = config.scope(self.registry)?;
        let optimizer = optimizer::build(&scope, self.settings, &timeline, settings)?;
        sanity::check_patterns(task, &optimizer, config)?;
        summary.training(task, &optimizer, settings, &timeline, loader.total_batch_size())?;
        Ok(optimizer)
    }

    /// The only place where a run's config takes in its data and its checkpoint.
    fn final_config(
        &self,
        draft: &Draft,
        inputs: &Inputs,
        classes: &[Category],
        folder: &mut RunFolder,
    ) -> anyhow::Result<FinalConfig> {
        let facts = facts::gather(inputs, draft, classes, folder);
        let config = FinalConfig::new(draft, &facts, self.registry)?;
        if let Some(side) = config.too_small_objects(&facts) {
            tracing::warn!(
                "the small objects span only {side:.1} input pixels: raise --image-size, or train on tiles with -u train_dataloader.tile_size=N"
            );
        }
        folder.migrate_config(|stored| {
            // A config that cannot be migrated is compared as it is.
            if let Ok(migrated) = FinalConfig::migrate(stored, &facts, self.registry) {
                *stored = migrated;
            }
        });
        Ok(config)
    }

    fn start(&self) -> Start {
        match &self.plan.resume {
            _ if self.settings.test_only => Start::Evaluate,
            Resume::Newest => Start::Resume,
            Resume::From(checkpoint) => Start::ResumeFrom(checkpoint.clone()),
            Resume::No => Start::Fresh,
        }
    }

    /// Writes the config and the split once the work starts, so that a start which is refused
    /// leaves an earlier run's files alone.
    fn saving(
        &self,
        config: &FinalConfig,
        record: &SplitRecord,
        output: &Path,
    ) -> anyhow::Result<impl Hook + use<>> {
        let mut files = Vec::new();
        if let Some(count) = self.plan.all_folds() {
            let shared = self.plan.draft.to_folds_yaml(count, self.registry)?;
            files.push((self.named_folder.join(runs::FOLDS), shared));
        }
        if !record.is_empty() {
            files.push((output.join(SPLIT_RECORD), record.to_json()?));
        }
        if !self.settings.test_only {
            files.push((output.join(runs::CONFIG), config.to_yaml()));
        }
        let tested = runs::TEST_RESULTS.map(|name| output.join(name));
        Ok(move |event: &Event<'_>| {
            if matches!(event, Event::Started { timeline, step, .. } if *step < timeline.steps()) {
                // They are of weights that further training may replace.
                tested.iter().filter(|file| file.exists()).try_for_each(std::fs::remove_file)?;
            }
            if matches!(event, Event::Started { .. } | Event::Evaluating { .. }) {
                files
                    .drain(..)
                    .try_for_each(|(file, text)| write_atomically(file, text.as_bytes()))?;
            }
            Ok(Flow::Continue)
        })
    }
}
