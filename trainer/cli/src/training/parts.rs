//! Building a run's model, loaders and evaluators from its final config.

use std::cell::RefCell;

use railkit_components::weights::InitialWeights;
use railkit_kernels::Place;
use railkit_models::{Runtime, VisionTask};
use railkit_predict::Tiling;
use railkit_registry::{Arguments, Scope};
use railkit_trainer::{Ranks, RunFolder};
use railkit_vision::Category;
use serde_json::{Value, json};

use super::evaluator::SplitEvaluator;
use super::gpu_check;
use super::inputs::{SplitData, SplitLoader, Weights};
use super::session::Session;
use crate::components;
use crate::console;
use crate::data::{Loader, LoaderOptions, LoaderSpec, Scorer, Scores};
use crate::recipe::TRAIN_LOADER;

impl Session<'_> {
    /// The task with its first weights, and where those come from, in words.
    pub(super) fn task(
        &self,
        config: &Value,
        weights: &Weights,
        classes: &[Category],
        folder: &RunFolder,
    ) -> anyhow::Result<(VisionTask, String)> {
        let mut runtime = Runtime::new(self.hardware.device.clone());
        (runtime.precision, runtime.sync_bn) = (self.hardware.precision, self.settings.sync_bn);
        runtime.seed = self.settings.seed.unwrap_or(0);
        let build = |runtime: &Runtime| Ok(components::task(self.registry, config, runtime)?);
        if self.hardware.chose_gpu {
            gpu_check::check(&runtime, self.hardware.uses_tf32, build)?;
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
            Weights::Resumed if folder.resumption().is_some() || folder.imports_state() => {
                "the checkpoint's".to_owned()
            }
            Weights::Resumed => {
                InitialWeights::find(self.settings.initial(), task.architecture().pretrained())?
                    .apply(&mut task, classes)?
            }
        };
        Ok((task, origin))
    }

    pub(super) fn load(
        &self,
        scope: &Scope,
        images: SplitData,
        classes: &[Category],
        tiling: Option<Tiling>,
    ) -> anyhow::Result<SplitLoader> {
        let SplitData { split, loader: key, data } = images;
        let training = key == TRAIN_LOADER;
        let is_shared = training || self.settings.use_dist_eval_sampler != Some(false);
        let ranks = if is_shared { self.collective.ranks() } else { Ranks::ALONE };
        let options = LoaderOptions {
            seed: self.settings.seed.unwrap_or(0),
            ranks,
            training,
            classes: Some(classes),
            tiling,
        };
        let mut spec: LoaderSpec = scope.build(key, &Arguments::new())?;
        spec.use_cores(match self.hardware.device.place() {
            // Loading an image costs up to a sixth of training on it.
            Place::Host => self.hardware.threads / 6,
            // One core describes the steps to the GPU.
            _ => self.hardware.threads.saturating_sub(1),
        });
        Ok(SplitLoader {
            split,
            key,
            held_out: data.held_out(),
            loader: Loader::new(&spec, data, &options)?,
        })
    }

    pub(super) fn evaluator<'a>(
        &self,
        scope: &Scope,
        config: &Value,
        SplitLoader { key, loader, .. }: &'a SplitLoader,
        kept: &'a RefCell<Option<Scores>>,
    ) -> anyhow::Result<SplitEvaluator<'a>> {
        let scorer = Scorer::new(scope.build("evaluator", &Arguments::new())?);
        scorer.check(loader.dataset())?;
        let task = scope.dry_run(&components::task_targets()).calls;
        let task: Vec<_> = task.iter().map(|(_, call)| call.to_json()).collect();
        let settings_hash =
            crate::digest::sha256(json!([task, config[key]]).to_string().as_bytes());
        let is_unshared = self.settings.use_dist_eval_sampler == Some(false);
        Ok(SplitEvaluator { scorer, loader, is_unshared, settings_hash, latest: None, kept })
    }
}
