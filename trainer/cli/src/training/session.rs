//! One run, from its checked config to its last line.

use std::cell::{OnceCell, RefCell};
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use railkit_checkpoint::write_atomically;
use railkit_config::Config;
use railkit_models::{Runtime, VisionTask};
use railkit_optim_groups::{Decay, Schedule, Warmup};
use railkit_registry::{Arguments, Registry, Scope};
use railkit_trainer::{
    Collective, Ema, Ending, Event, Flow, Hook, OptimizerSettings, Ranks, RunFolder, Scaler,
    Signals, Start, Timeline, TrainData, Trainer,
};
use railkit_vision::Category;
use railkit_vision::dataset::Split;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::evaluator::SplitEvaluator;
use super::inputs::{Images, Inputs, Weights};
use super::profile::Profiled;
use super::summary::{self, Summary};
use super::{FOLDS, Request, Resume, device::Machine, folder, learning, memory, settling};
use crate::components::{self, RunLength, SchedulerSpec};
use crate::console;
use crate::data::{Loader, LoaderOptions, LoaderSpec, SPLIT_RECORD, Scorer, SplitRecord};
use crate::recipe::{self, Settings, TRAIN_LOADER};
use crate::weights::{self, InitialWeights};

pub struct Session<'a> {
    pub request: &'a Request,
    pub settings: &'a Settings,
    pub machine: &'a Machine,
    pub registry: &'a Registry,
    pub collective: Arc<dyn Collective>,
    /// The folder that was asked for. Folds, and evaluations of the run there, go into it.
    pub named_folder: &'a Path,
    /// Installed when training first starts, so that until then Ctrl-C stops at once.
    pub signals: &'a OnceCell<Signals>,
}

/// A split with its loader.
pub struct Loaded {
    pub split: Split,
    /// The loader's key in the config.
    pub key: &'static str,
    pub held_out: bool,
    pub loader: Loader,
}

impl Session<'_> {
    pub fn run(&self, mut config: Config, output: &Path) -> anyhow::Result<Ending> {
        let (started, ranks) = (Instant::now(), self.collective.ranks());
        let inputs = Inputs::open(self, &mut config, output)?;
        let folder = RunFolder::open(output, self.start(), self.collective.clone())?;
        console::log_to(folder.open_log()?)?;
        self.machine.tune(output, &self.request.resume, ranks)?;
        let categories = settling::classes(&inputs, &folder)?;
        let input = settling::settle(&mut config, &inputs, categories.len(), &folder)?;
        settling::to_be_saved(&mut config, self.registry)?;
        let tree = config.to_value();
        let (scope, shared) = (recipe::scope(self.registry, &tree)?, weights::shareable(&tree));

        let mut summary = Summary::new(self.machine, ranks, &scope);
        let mut task = self.task(&tree, &inputs.weights, &categories, &folder, &mut summary)?;
        let splits = inputs.splits.into_iter().map(|images| self.load(&scope, images, &categories));
        let mut splits = splits.collect::<anyhow::Result<Vec<_>>>()?;
        summary.data(&splits, input);
        let (mut settings, _) = recipe::loop_settings(self.registry, &tree)?;
        let mut optimizer = None;
        if !self.settings.test_only {
            let loader = &splits[0].loader;
            learning::check_norms(&task, loader, self.settings.sync_bn, ranks)?;
            let timeline = Timeline::new(&settings, loader.batches_per_epoch())?;
            let optimizer = optimizer.insert(self.optimizer(&scope, &timeline, &mut settings)?);
            learning::check_patterns(&mut task, optimizer, &config)?;
            summary.training(&mut task, optimizer, &settings, &timeline, loader)?;
        }
        let demand = self.demand(&splits, input, &tree, &settings, optimizer.as_ref())?;
        memory::check(&mut task, &demand)?;
        let training = optimizer.map(|optimizer| (splits.remove(0).loader, optimizer));

        let tables = vec![RefCell::new(String::new()); splits.len()];
        let mut trainer = Trainer::new(settings, folder)
            .config(shared.clone())
            .metadata(weights::CONFIG, shared.to_string())
            .metadata(weights::CATEGORIES, serde_json::to_string(&categories)?)
            .metadata(weights::TRAINED_ON, inputs.record.to_metadata())
            .hook(console::Progress::new(ranks.owns_console()));
        if ranks.writes_run() {
            let scored = splits.first().map(|s| (s.split.to_string(), s.loader.dataset().clone()));
            let shown = recipe::from_value(&shared, "the run")?;
            trainer = trainer
                .hook(self.saving(&config, &inputs.record, output)?)
                .hook(crate::report::hook(scored, shown.to_yaml()));
        }
        for (loaded, table) in splits.iter().zip(&tables) {
            let evaluator = self.evaluator(&scope, &shared, loaded, table)?;
            trainer = match loaded.split {
                Split::Test => trainer.test(loaded.split.to_string(), evaluator),
                split => trainer.valid(split.to_string(), evaluator),
            };
        }
        summary.show(output);

        let mut task = Profiled::new(task, self.request.profile);
        let outcome = match training {
            None => trainer.evaluate(&mut task)?,
            Some((loader, optimizer)) => {
                let (mut data, signals) = (task.timing(loader), Signals::install()?);
                let signals = self.signals.get_or_init(|| signals).clone();
                trainer.hook(signals).fit(&mut task, &mut data, &optimizer)?
            }
        };
        task.finish();
        if ranks.writes_run() && outcome.ending != Ending::Interrupted {
            let table = tables.first().map(RefCell::take).unwrap_or_default();
            summary::conclude(&outcome, table, output, started.elapsed())?;
        }
        Ok(outcome.ending)
    }

    /// Rank 0's `value`, on every rank.
    pub fn of_rank_0<T: Serialize + DeserializeOwned>(&self, value: &T) -> anyhow::Result<T> {
        let all = self.collective.all_gather(&serde_json::to_vec(value)?);
        Ok(serde_json::from_slice(&all.map_err(anyhow::Error::from_boxed)?[0])?)
    }

    fn start(&self) -> Start {
        match &self.request.resume {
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
        config: &Config,
        record: &SplitRecord,
        output: &Path,
    ) -> anyhow::Result<impl Hook + use<>> {
        let mut files = Vec::new();
        if let Some(folds) = self.request.folds.as_ref().filter(|_| self.request.trains_all_folds())
        {
            let mut shared = self.request.config.clone();
            recipe::hold_out_fold(&mut shared, None, folds.count)?;
            settling::to_be_saved(&mut shared, self.registry)?;
            files.push((self.named_folder.join(FOLDS), shared.to_yaml()));
        }
        if !record.is_empty() {
            files.push((output.join(SPLIT_RECORD), record.to_json()?));
        }
        if !self.settings.test_only {
            files.push((output.join(recipe::SAVED), config.to_yaml()));
        }
        let tested = folder::TEST_RESULTS.map(|name| output.join(name));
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

    fn task(
        &self,
        config: &Value,
        weights: &Weights,
        classes: &[Category],
        folder: &RunFolder,
        summary: &mut Summary,
    ) -> anyhow::Result<VisionTask> {
        let mut runtime = Runtime::new(self.machine.device.clone());
        (runtime.precision, runtime.sync_bn) = (self.machine.precision, self.settings.sync_bn);
        runtime.seed = self.settings.seed.unwrap_or(0);
        let build = |runtime: &Runtime| Ok(components::task(self.registry, config, runtime)?);
        if self.machine.chose_gpu {
            super::first_step::check(&runtime, build)?;
        }
        let mut task = build(&runtime)?;
        let origin = match weights {
            Weights::ToTrain(initial) => initial.apply(&mut task, classes)?,
            Weights::ToEvaluate(model) => {
                model.weights.load(
                    &mut task,
                    self.settings.tuning_rules.as_ref().filter(|_| model.config.is_none()),
                )?;
                console::shown(&model.weights.path)
            }
            Weights::Resumed if folder.resumption().is_some() => "the checkpoint's".to_owned(),
            Weights::Resumed => {
                InitialWeights::find(self.settings.initial(), task.architecture().pretrained())?
                    .apply(&mut task, classes)?
            }
        };
        summary.model(&mut task, origin)?;
        Ok(task)
    }

    fn load(&self, scope: &Scope, images: Images, classes: &[Category]) -> anyhow::Result<Loaded> {
        let Images { split, loader: key, data } = images;
        let training = key == TRAIN_LOADER;
        let is_shared = training || self.settings.use_dist_eval_sampler != Some(false);
        let ranks = if is_shared { self.collective.ranks() } else { Ranks::ALONE };
        let options = LoaderOptions {
            seed: self.settings.seed.unwrap_or(0),
            ranks,
            training,
            classes: Some(classes),
        };
        let spec: LoaderSpec = scope.build(key, &Arguments::new())?;
        Ok(Loaded {
            split,
            key,
            held_out: data.held_out(),
            loader: Loader::new(&spec, data, &options)?,
        })
    }

    fn evaluator<'a>(
        &self,
        scope: &Scope,
        config: &Value,
        Loaded { key, loader, .. }: &'a Loaded,
        table: &'a RefCell<String>,
    ) -> anyhow::Result<SplitEvaluator<'a>> {
        let scorer = Scorer::new(scope.build("evaluator", &Arguments::new())?);
        scorer.check(loader.dataset())?;
        let task = scope.dry_run(&components::task_targets()).calls;
        let task: Vec<_> = task.iter().map(|(_, call)| call.to_json()).collect();
        let settings_hash =
            crate::digest::sha256(json!([task, config[key]]).to_string().as_bytes());
        let is_unshared = self.settings.use_dist_eval_sampler == Some(false);
        Ok(SplitEvaluator { scorer, loader, is_unshared, settings_hash, latest: None, table })
    }

    /// The optimiser with its schedule. The average and the scaler go into `settings`.
    fn optimizer(
        &self,
        scope: &Scope,
        timeline: &Timeline,
        settings: &mut railkit_trainer::Settings,
    ) -> anyhow::Result<OptimizerSettings> {
        let length = RunLength::new(timeline.epochs(), timeline.steps(), settings.accum_grad_iters);
        let given = Arguments::new().provide(&length);
        fn optional<T: 'static>(
            scope: &Scope,
            key: &str,
            given: &Arguments,
        ) -> anyhow::Result<Option<T>> {
            Ok(scope.has(key).then(|| scope.build(key, given)).transpose()?)
        }
        let curve = optional(scope, "lr_scheduler", &given)?
            .unwrap_or(SchedulerSpec::from(Decay::Constant));
        let warmup = optional::<Warmup>(scope, "lr_warmup_scheduler", &given)?.or(curve.warmup);
        let fitted = warmup.map(|ramp| ramp.fitted(timeline.steps(), timeline.steps_per_epoch()));
        if fitted != warmup {
            tracing::info!("the warm-up would outlast the run, and takes a twelfth of it instead");
        }
        let mut optimizer: OptimizerSettings = scope.build("optimizer", &given)?;
        optimizer.schedule = Schedule::new(curve.decay, fitted)?;
        if self.settings.use_ema {
            settings.ema = Some(optional::<Ema>(scope, "ema", &given)?.unwrap_or_default());
        }
        if self.settings.use_amp {
            settings.scaler = optional::<Option<Scaler>>(scope, "scaler", &given)?.flatten();
        }
        Ok(optimizer)
    }
}
