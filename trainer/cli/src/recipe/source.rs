//! Choosing and loading a config.

use std::path::{Path, PathBuf};

use anyhow::Context;
use railkit_config::{Config, Defaults, KeyPath};
use railkit_registry::Registry;
use railkit_vision::dataset::{Exif, LabelFormat, Layout, OnBadFile};
use serde_json::{Value, json};

use super::auto::{self, Detector};
use super::{
    DataStatistics, Draft, Facts, FinalConfig, LOADERS, Purpose, TRAIN_LOADER, VAL_LOADER, builtin,
    datasets, dialect,
};
use crate::data::identity;

/// Which config is meant, and which data. Each field is a flag.
#[derive(Clone, Default)]
pub struct Source {
    pub config: Option<PathBuf>,
    pub data: Option<PathBuf>,
    pub val_data: Option<PathBuf>,
    pub test_data: Option<PathBuf>,
    /// The words of `-u`.
    pub update: Vec<String>,
    pub image_size: Option<String>,
    pub defaults: Option<PathBuf>,
    pub labels: LabelOptions,
}

/// The answers to what a data folder leaves open.
#[derive(Clone, Copy, Default)]
pub struct LabelOptions {
    pub label_format: Option<LabelFormat>,
    pub on_bad_file: Option<OnBadFile>,
    pub exif: Option<Exif>,
}

/// What an earlier run's config is taken for.
#[derive(Clone, Copy, PartialEq)]
pub enum Reuse {
    /// That run goes on.
    Resume,
    /// Its weights start a new run, or are evaluated.
    Weights,
}

impl Source {
    /// The config of `-c`, or the recipe that suits `--data`, with these flags applied.
    pub fn load(&self, registry: &Registry) -> anyhow::Result<Draft> {
        let path = builtin::locate(self.name()?)?;
        let mut loader = builtin::loader().overrides(&self.update);
        if let Some(table) = &self.defaults {
            loader = loader.defaults(Defaults::read(table)?);
        }
        self.apply(loader.load(path)?, false, registry)
    }

    /// As [`Self::load`], for the config that a run has saved in `file`.
    pub(super) fn load_saved(
        &self,
        file: &Path,
        reuse: Reuse,
        registry: &Registry,
    ) -> anyhow::Result<Draft> {
        self.reuse(builtin::loader().load(file)?, reuse, registry)
    }

    /// As [`Self::load`], for the config that a weights file carries. If that describes a model but
    /// no training, it goes on top of the model's recipe for fine-tuning. A run that `trains` keeps
    /// that recipe's sizes, which suit the data, and takes only the model's normalisation.
    pub fn load_carried(
        &self,
        carried: &Value,
        origin: &Path,
        trains: bool,
        registry: &Registry,
    ) -> anyhow::Result<Draft> {
        let origin = origin.to_string_lossy();
        let Some(detector) = Detector::of(carried).filter(|_| carried["optimizer"].is_null())
        else {
            return self.reuse(super::from_value(carried, &origin)?, Reuse::Weights, registry);
        };
        let mut config = builtin::loader().load(builtin::path(detector.fine_tuning_recipe))?;
        // These decide the tensors' shapes, so the weights' own values or the defaults hold.
        for key in ["CenterNet.neck", "CenterNet.stride"] {
            config.remove(key);
        }
        let normalize = normalize_in(&carried[VAL_LOADER]).filter(|_| trains);
        let recipe = config.to_value();
        for (key, value) in super::children(carried) {
            match &recipe[&key] {
                // The classes are the data's.
                _ if trains && key == "num_classes" => {}
                _ if normalize.is_some() && key == VAL_LOADER => {}
                Value::Object(_) if key == detector.model || key == "HybridEncoder" => {
                    for (name, value) in super::children(value) {
                        config.set(KeyPath::from_iter([&key, &name]), value.clone(), &origin)?;
                    }
                }
                _ => config.set(KeyPath::from_iter([key]), value.clone(), &origin)?,
            }
        }
        for (_, loader) in LOADERS {
            if let (Some((_, theirs)), Some((at, _))) = (normalize, normalize_in(&recipe[loader])) {
                config.set(
                    &format!("{loader}.dataset.transforms.ops.{at}"),
                    theirs.clone(),
                    &origin,
                )?;
            }
        }
        if !trains && !carried[VAL_LOADER].is_null() {
            config.remove(TRAIN_LOADER);
        }
        config.apply(&self.update)?;
        self.apply(config, false, registry)
    }

    fn reuse(
        &self,
        mut config: Config,
        reuse: Reuse,
        registry: &Registry,
    ) -> anyhow::Result<Draft> {
        if reuse == Reuse::Weights {
            // These say how that run began.
            let first_weights = ["pretrained", "pretrained_rules", "tuning", "tuning_rules"];
            for key in first_weights.into_iter().chain(["allow_missing", "allow_overlap"]) {
                config.remove(key);
            }
            if let Some(data) = &self.data {
                auto::reopen(&mut config)?;
                for (_, loader) in LOADERS {
                    let own = config.get::<PathBuf>(&format!("{loader}.dataset.dir"));
                    if !own.is_ok_and(|own| identity(&own) == identity(data)) {
                        config.remove(&format!("{loader}.exif"));
                    }
                }
            }
        }
        // The command line that began a run may be repeated, when what it removed is already gone.
        let is_done = |word: &&String| {
            word.strip_prefix('~').is_some_and(|key| !key.contains('=') && !config.contains(key))
        };
        let words: Vec<_> = self.update.iter().filter(|word| !is_done(word)).collect();
        config.apply(words)?;
        self.apply(config, reuse == Reuse::Resume, registry)
    }

    /// The config in its final form, without opening any data: `auto` gets stand-in values.
    pub fn resolve(&self, registry: &Registry) -> anyhow::Result<FinalConfig> {
        let draft = self.load(registry)?;
        draft.check(registry, Purpose::Inspect)?.report()?;
        FinalConfig::new(&draft, &Facts::new(DataStatistics::PLACEHOLDER), registry)
    }

    /// What `-c` says or implies.
    pub(super) fn name(&self) -> anyhow::Result<&Path> {
        if let Some(config) = &self.config {
            return Ok(config);
        }
        let data = self.data.as_ref().context(
            "nothing says what to train: give --data DIR, or -c with a file or one of `railkit list recipes`",
        )?;
        let classifies = Layout::detect_as(data, self.labels.label_format)?.is_classification();
        Ok(Path::new(if classifies { builtin::CLASSIFICATION } else { builtin::DETECTION }))
    }

    pub(super) fn apply(
        &self,
        config: Config,
        resumed: bool,
        registry: &Registry,
    ) -> anyhow::Result<Draft> {
        config.warnings().iter().for_each(|warning| tracing::warn!("{warning}"));
        let mut config = dialect::translate(&config, registry)?;
        for (key, flag, dir) in [
            ("data", "--data", &self.data),
            ("val_data", "--val-data", &self.val_data),
            ("test_data", "--test-data", &self.test_data),
        ] {
            let Some(dir) = dir else { continue };
            config.set(
                key,
                dir.to_str().with_context(|| format!("{flag} must be valid UTF-8"))?,
                flag,
            )?;
        }
        if let Some(size) = &self.image_size {
            let sides: Result<Vec<u32>, _> = size.split(['x', 'X']).map(str::parse).collect();
            let value = match sides.as_deref() {
                Ok(&[side]) => Value::from(side),
                Ok(&[height, width]) => Value::from([height, width]),
                _ => anyhow::bail!("--image-size takes N or HxW, such as 384x640, not `{size}`"),
            };
            config.set("image_size", value, "--image-size")?;
        }
        datasets::expand_data(&mut config, resumed)?;
        let LabelOptions { label_format, on_bad_file, exif } = self.labels;
        for (key, flag, value) in [
            ("dataset.label_format", "--label-format", json!(label_format)),
            ("on_bad_file", "--on-bad-file", json!(on_bad_file)),
            ("exif", "--exif", json!(exif)),
        ] {
            if !value.is_null() {
                datasets::set_in_loaders(&mut config, key, value, flag)?;
            }
        }
        Ok(Draft { config })
    }
}

/// A loader's `Normalize`, and its place among the transforms.
fn normalize_in(loader: &Value) -> Option<(usize, &Value)> {
    let ops = loader["dataset"]["transforms"]["ops"].as_array()?;
    ops.iter().enumerate().find(|(_, op)| op["type"] == "Normalize")
}
