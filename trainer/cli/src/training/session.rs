//! One run, from its checked config to its last line.

use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use railkit_checkpoint::write_atomically;
use railkit_config::Config;
use railkit_models::{Runtime, VisionTask};
use railkit_optim_groups::{Decay, Schedule};
use railkit_registry::{Arguments, Registry, Scope};
use railkit_trainer::{
    BoxError, Collective, Ema, Ending, Evaluation, Event, Flow, Metrics, OptimizerSettings, Ranks,
    RunFolder, Scaler, Signals, SingleProcess, Start, Timeline, TrainData, Trainer,
};
use railkit_vision::Category;

use super::inputs::{Inputs, Split, Weights};
use super::profile::Profiled;
use super::summary::{self, Summary};
use super::{Request, Resume, device::Machine};
use crate::components::{self, Curve, Length};
use crate::console;
use crate::data::{Declared, Feed, Loader, LoaderSpec, Scorer};
use crate::recipe::{self, Known, Profile, Settings, TRAIN_LOADER};
use crate::weights::{self, Initial};

/// Keys that say where and how often the program was started, not what it computes. They stay out
/// of the weights, so that a resumed run's equal an unbroken one's byte for byte.
const OF_THE_OCCASION: [&str; 7] =
    ["output_dir", "resume", "test_only", "device", "distributed", "world_size", "dist_url"];

pub struct Session<'a> {
    pub request: &'a Request,
    pub settings: &'a Settings,
    pub machine: &'a Machine,
    pub registry: &'a Registry,
    pub collective: Arc<dyn Collective>,
}

impl Session<'_> {
    pub fn run(&self, mut config: Config, output: &Path) -> anyhow::Result<Ending> {
        let (started, ranks) = (Instant::now(), self.collective.ranks());
        let inputs = Inputs::open(self, &config, output)?;
        let folder = RunFolder::open(output, self.start(), self.collective.clone())?;
        console::log_to(folder.open_log()?)?;
        self.machine.tune(output, &self.request.resume, ranks)?;
        let categories = inputs.categories();
        let input = self.settle(&mut config, &inputs, categories.len(), &folder)?;
        let tree = config.to_value();
        let scope = recipe::scope(self.registry, &tree)?;

        let mut summary = Summary::new(self.machine, ranks, &scope);
        let mut task = self.task(&tree, &inputs.weights, &categories, &folder, &mut summary)?;
        let mut loaders = Vec::new();
        for split in inputs.splits {
            loaders.push((split.name, self.loader(&scope, split, &categories)?));
        }
        summary.data(&loaders, input);
        let (mut settings, _) = recipe::loop_settings(self.registry, &tree)?;
        let training = match self.settings.test_only {
            true => None,
            false => {
                let (_, loader) = loaders.remove(0);
                let timeline = Timeline::new(&settings, loader.batches_per_epoch())?;
                let optimizer = self.optimizer(&scope, &timeline, &mut settings)?;
                summary.training(&mut task, &optimizer, &settings, &timeline, &loader)?;
                Some((loader, optimizer))
            }
        };

        let saved = output.join(recipe::SAVED);
        let save_config = |event: &Event<'_>| {
            // Only now, so that a start which is refused leaves an earlier run's file alone.
            if matches!(event, Event::Started { .. }) && ranks.writes_run() {
                write_atomically(&saved, config.to_yaml().as_bytes())?;
            }
            Ok(Flow::Continue)
        };
        let mut scorers = Vec::new();
        for (_, loader) in &loaders {
            let scorer: Scorer = scope.build("evaluator", &Arguments::new())?;
            scorer.check(loader.dataset())?;
            scorers.push(scorer);
        }
        let mut trainer = Trainer::new(settings, folder)
            .config(tree.clone())
            .metadata(weights::CONFIG, tree.to_string())
            .metadata(weights::CATEGORIES, serde_json::to_string(&categories)?)
            .hook(save_config)
            .hook(console::Progress::new(ranks.owns_console()));
        if ranks.writes_run() {
            let validation = loaders.iter().rfind(|(name, _)| *name != "test");
            trainer = trainer
                .hook(crate::report::hook(validation.map(|(_, loader)| loader.dataset().clone())));
        }
        for ((name, loader), scorer) in loaders.iter().zip(&scorers) {
            let evaluator =
                |task: &mut Profiled, at: &Evaluation<'_>| self.evaluate(task, scorer, loader, at);
            let evaluator = Declared { evaluator, dataset: loader.dataset() };
            trainer = if *name == "test" {
                trainer.test(*name, evaluator)
            } else {
                trainer.valid(*name, evaluator)
            };
        }
        summary.show(output);

        let mut task = Profiled::new(task, self.request.profile);
        let outcome = match training {
            None => trainer.evaluate(&mut task)?,
            Some((loader, optimizer)) => {
                let mut data = task.timing(loader);
                trainer.hook(Signals::install()?).fit(&mut task, &mut data, &optimizer)?
            }
        };
        task.finish();
        if ranks.writes_run() {
            summary::conclude(&outcome, scorers.last(), output, started.elapsed())?;
        }
        Ok(outcome.ending)
    }

    fn start(&self) -> Start {
        match &self.request.resume {
            Resume::Newest => Start::Resume,
            _ if self.settings.test_only => Start::Evaluate,
            Resume::From(checkpoint) => Start::ResumeFrom(checkpoint.clone()),
            Resume::No => Start::Fresh,
        }
    }

    /// Makes the config final, and returns the input size if it fixes one.
    fn settle(
        &self,
        config: &mut Config,
        inputs: &Inputs,
        classes: usize,
        folder: &RunFolder,
    ) -> anyhow::Result<Option<railkit_vision::Size>> {
        if let Some(written) = config.get::<usize>("num_classes").ok().filter(|n| *n != classes) {
            let message = format!("`num_classes` is {written}, but there are {classes} classes");
            tracing::warn!(
                "{}",
                config.report("num_classes", message).hint(format!("{classes} is used"))
            );
        }
        // A batch size for each rank, or a derived one, would change with the number of ranks.
        let is_total =
            config.get::<usize>(format!("{TRAIN_LOADER}.total_batch_size").as_str()).is_ok();
        let each = config.get::<usize>(format!("{TRAIN_LOADER}.batch_size").as_str()).ok();
        let ranks = folder.ranks().world_size;
        if let Some(total) = folder.resumed_total_batch_size().filter(|_| !is_total)
            && each.is_none_or(|each| each * ranks != total)
        {
            recipe::set_batch_size(config, total)?;
        }
        let profile = Profile::of(inputs.splits[0].data.dataset());
        let trained_at = match &inputs.weights {
            Weights::ToEvaluate(file) => file.input_size(),
            _ => None,
        };
        let known = Known { profile: &profile, ranks, classes: Some(classes), trained_at };
        let input = recipe::settle(config, &known)?;
        if let Some(side) = input.and_then(|input| profile.too_small_at(input)) {
            tracing::warn!(
                "the small objects span only {side:.1} input pixels: raise --image-size, or cut the images into tiles"
            );
        }
        for key in OF_THE_OCCASION {
            config.remove(key);
        }
        Ok(input)
    }

    fn task(
        &self,
        config: &serde_json::Value,
        weights: &Weights,
        classes: &[Category],
        folder: &RunFolder,
        summary: &mut Summary,
    ) -> anyhow::Result<VisionTask> {
        let mut runtime = Runtime::new(self.machine.device.clone());
        (runtime.precision, runtime.sync_bn) = (self.machine.precision, self.settings.sync_bn);
        runtime.seed = self.settings.seed.unwrap_or(0);
        let build = |runtime: &Runtime| components::task(self.registry, config, runtime);
        if self.machine.chose_gpu {
            super::first_step::check(&runtime, build)?;
        }
        let mut task = build(&runtime)?;
        let origin = match weights {
            Weights::ToTrain(initial) => initial.apply(&mut task, classes)?,
            Weights::ToEvaluate(file) => {
                file.load(
                    &mut task,
                    self.settings.tuning_rules.as_ref().filter(|_| file.config().is_none()),
                )?;
                file.path.display().to_string()
            }
            Weights::Resumed if folder.resumed_total_batch_size().is_some() => {
                "the checkpoint's".to_owned()
            }
            Weights::Resumed => Initial::find(self.settings, task.architecture().pretrained())?
                .apply(&mut task, classes)?,
        };
        summary.model(&mut task, origin)?;
        Ok(task)
    }

    fn loader(&self, scope: &Scope, split: Split, classes: &[Category]) -> anyhow::Result<Loader> {
        let training = split.loader == TRAIN_LOADER;
        let is_shared = training || self.settings.use_dist_eval_sampler != Some(false);
        let ranks = if is_shared { self.collective.ranks() } else { Ranks::ALONE };
        let feed =
            Feed { seed: self.settings.seed.unwrap_or(0), ranks, training, classes: Some(classes) };
        let spec: LoaderSpec = scope.build(split.loader, &Arguments::new())?;
        Loader::new(&spec, split.data, &feed)
    }

    fn evaluate(
        &self,
        task: &mut Profiled,
        scorer: &Scorer,
        loader: &Loader,
        at: &Evaluation<'_>,
    ) -> Result<Metrics, BoxError> {
        let task = task.for_evaluation();
        let (alone, mut at) = (SingleProcess::default(), *at);
        if self.settings.use_dist_eval_sampler == Some(false) {
            if at.collective.ranks().rank > 0 {
                return Ok(Metrics::new());
            }
            at.collective = &alone;
        }
        scorer.evaluate(loader, &mut |batch| Ok(task.predict(batch)?), &at)
    }

    /// The optimiser with its schedule. The average and the scaler go into `settings`.
    fn optimizer(
        &self,
        scope: &Scope,
        timeline: &Timeline,
        settings: &mut railkit_trainer::Settings,
    ) -> anyhow::Result<OptimizerSettings> {
        let length = Length {
            epochs: timeline.epochs(),
            steps: timeline.steps(),
            batches_per_step: settings.accum_grad_iters,
        };
        let given = Arguments::new().provide(&length);
        fn optional<T: 'static>(
            scope: &Scope,
            key: &str,
            given: &Arguments,
        ) -> anyhow::Result<Option<T>> {
            Ok(scope.has(key).then(|| scope.build(key, given)).transpose()?)
        }
        let curve =
            optional(scope, "lr_scheduler", &given)?.unwrap_or(Curve::from(Decay::Constant));
        let warmup = optional(scope, "lr_warmup_scheduler", &given)?.or(curve.warmup);
        let mut optimizer: OptimizerSettings = scope.build("optimizer", &given)?;
        optimizer.schedule = Schedule::new(curve.decay, warmup)?;
        if self.settings.use_ema {
            settings.ema = Some(optional::<Ema>(scope, "ema", &given)?.unwrap_or_default());
        }
        if self.settings.use_amp {
            settings.scaler = optional::<Option<Scaler>>(scope, "scaler", &given)?.flatten();
        }
        Ok(optimizer)
    }
}
