//! Choosing and loading a config.

use std::path::{Path, PathBuf};

use anyhow::Context;
use railkit_config::{Config, Defaults, Dialect};
use railkit_registry::Registry;
use railkit_vision::dataset::{Exif, LabelFormat, Layout, OnBadFile};
use serde_json::{Value, json};

use super::{
    LOADERS, PADDLE, Purpose, auto, builtin, check, data, lavis, settle_nominally, shortcuts,
};
use crate::data::identity;

/// The flags that say which config is meant.
#[derive(Clone, Default, clap::Args)]
pub struct Source {
    /// A built-in recipe, a config file or an earlier run's folder
    #[arg(short, long, visible_alias = "cfg-path", value_name = "RECIPE|FILE")]
    pub config: Option<PathBuf>,
    /// A folder of labelled images, or of class folders; without -c it picks the recipe
    #[arg(long, value_name = "DIR")]
    pub data: Option<PathBuf>,
    /// A fixed validation set, in place of the data's own or of held-out training images
    #[arg(long, value_name = "DIR")]
    pub val_data: Option<PathBuf>,
    /// A fixed test set, which is scored once on the best weights
    #[arg(long, value_name = "DIR")]
    pub test_data: Option<PathBuf>,
    /// Overrides, such as `optimizer.lr=1e-4`
    #[arg(short, long, visible_short_alias = 'o', visible_aliases = ["options", "opt"])]
    #[arg(num_args = 1.., value_name = "KEY=VALUE")]
    pub update: Vec<String>,
    /// The input's longer side, or its height and width as HxW
    #[arg(long, value_name = "N")]
    pub image_size: Option<String>,
    /// LAVIS's default files of models and data sets, as a JSON table
    #[arg(long, value_name = "TABLE")]
    pub defaults: Option<PathBuf>,
    #[command(flatten)]
    pub reading: Reading,
}

/// The flags that settle what a data folder leaves open.
#[derive(Clone, Default, clap::Args)]
pub struct Reading {
    /// Which labels to read, where a folder has several kinds
    #[arg(long, value_name = "coco|yolo|voc|labelme|cvat|csv|classes")]
    pub label_format: Option<LabelFormat>,
    /// What an unusable or unexplained file does [default: stop]
    #[arg(long, value_name = "stop|skip")]
    pub on_bad_file: Option<OnBadFile>,
    /// Whether the labels were drawn on images turned by their EXIF tags [default: auto]
    #[arg(long, value_name = "auto|apply|ignore")]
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
    pub fn load(&self) -> anyhow::Result<Config> {
        let path = builtin::locate(self.name()?)?;
        let mut loader = builtin::loader().overrides(&self.update);
        if let Some(table) = &self.defaults {
            loader = loader.defaults(Defaults::read(table)?);
        }
        self.apply(loader.load(path)?, false)
    }

    /// As [`Self::load`], for the config that a run has saved in `file`.
    pub fn load_saved(&self, file: &Path, reuse: Reuse) -> anyhow::Result<Config> {
        self.reuse(builtin::loader().load(file)?, reuse)
    }

    /// As [`Self::load`], for the config that a weights file carries.
    pub fn load_carried(&self, carried: &Value, origin: &Path) -> anyhow::Result<Config> {
        self.reuse(super::from_value(carried, &origin.to_string_lossy())?, Reuse::Weights)
    }

    fn reuse(&self, mut config: Config, reuse: Reuse) -> anyhow::Result<Config> {
        if reuse == Reuse::Weights {
            // These say how that run began.
            let first_weights = ["pretrained", "pretrained_rules", "tuning", "tuning_rules"];
            for key in first_weights.into_iter().chain(["allow_missing", "allow_overlap"]) {
                config.remove(key);
            }
            if let Some(data) = &self.data {
                auto::reopen_schedule(&mut config)?;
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
        self.apply(config, reuse == Reuse::Resume)
    }

    /// The config in its final form, without opening any data: `auto` gets stand-in values.
    pub fn resolve(&self, registry: &Registry) -> anyhow::Result<Value> {
        let mut config = self.load()?;
        check(&config, registry, Purpose::Inspect)?.conclude()?;
        settle_nominally(&mut config)?;
        Ok(config.to_value())
    }

    /// What `-c` says or implies.
    pub fn name(&self) -> anyhow::Result<&Path> {
        if let Some(config) = &self.config {
            return Ok(config);
        }
        let data = self.data.as_ref().context(
            "nothing says what to train: give --data DIR, or -c with a file or one of `railkit list recipes`",
        )?;
        let classifies = Layout::detect_as(data, self.reading.label_format)?.is_classification();
        Ok(Path::new(if classifies { builtin::CLASSIFICATION } else { builtin::DETECTION }))
    }

    fn apply(&self, config: Config, resumed: bool) -> anyhow::Result<Config> {
        config.warnings().iter().for_each(|warning| tracing::warn!("{warning}"));
        let mut config = translate(&config)?;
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
        data::expand_data(&mut config, resumed)?;
        let Reading { label_format, on_bad_file, exif } = self.reading;
        for (key, flag, value) in [
            ("dataset.label_format", "--label-format", json!(label_format)),
            ("on_bad_file", "--on-bad-file", json!(on_bad_file)),
            ("exif", "--exif", json!(exif)),
        ] {
            if !value.is_null() {
                data::set_in_loaders(&mut config, key, value, flag)?;
            }
        }
        Ok(config)
    }
}

/// A loaded config of any dialect, in the one shape that [`check`] and a run take.
pub fn normalise(config: &Config) -> anyhow::Result<Config> {
    let mut config = translate(config)?;
    data::expand_data(&mut config, false)?;
    Ok(config)
}

fn translate(config: &Config) -> anyhow::Result<Config> {
    let mut config = config.resolved()?;
    match config.dialect() {
        Dialect::Lavis => config = lavis::translate(&config)?,
        Dialect::PpDet | Dialect::PpDetStatic => {
            config.remove("filename");
            config.set(PADDLE, true, "the dialect")?;
        }
        _ => {}
    }
    config.remove("__include__");
    shortcuts::respell_epochs(&mut config)?;
    Ok(config)
}
