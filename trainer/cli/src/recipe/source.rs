//! Choosing and loading a config.

use std::path::{Path, PathBuf};

use anyhow::Context;
use railkit_config::{Config, Defaults, Dialect};
use railkit_registry::Registry;
use railkit_vision::dataset::Layout;
use serde_json::Value;

use super::{PADDLE, Purpose, builtin, check, lavis, settle_nominally, shortcuts};

/// The flags that say which config is meant.
#[derive(Clone, Default, clap::Args)]
pub struct Source {
    /// A built-in recipe, a config file or an earlier run's folder
    #[arg(short, long, visible_alias = "cfg-path", value_name = "RECIPE|FILE")]
    pub config: Option<PathBuf>,
    /// A folder of COCO, VOC or YOLO labels, or of class folders; without -c it picks the recipe
    #[arg(long, value_name = "DIR")]
    pub data: Option<PathBuf>,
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
}

impl Source {
    /// The config of `-c`, or the recipe that suits `--data`, with these flags applied.
    pub fn load(&self) -> anyhow::Result<Config> {
        let path = builtin::locate(self.name()?)?;
        let mut loader = builtin::loader().overrides(&self.update);
        if let Some(table) = &self.defaults {
            loader = loader.defaults(Defaults::read(table)?);
        }
        self.apply(loader.load(path)?)
    }

    /// As [`Self::load`], for the config that a weights file carries.
    pub fn load_carried(&self, carried: &Value, origin: &Path) -> anyhow::Result<Config> {
        let mut config = builtin::loader().load_str("{}")?;
        config.set("", carried.clone(), &origin.to_string_lossy())?;
        config.apply(&self.update)?;
        self.apply(config)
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
        let classifies = Layout::detect(data)?.is_classification();
        Ok(Path::new(if classifies { builtin::CLASSIFICATION } else { builtin::DETECTION }))
    }

    fn apply(&self, config: Config) -> anyhow::Result<Config> {
        config.warnings().iter().for_each(|warning| tracing::warn!("{warning}"));
        let mut config = translate(&config)?;
        if let Some(data) = &self.data {
            config.set("data", data.to_str().context("--data must be valid UTF-8")?, "--data")?;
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
        shortcuts::expand_data(&mut config)?;
        Ok(config)
    }
}

/// A loaded config of any dialect, in the one shape that [`check`] and a run take.
pub fn normalise(config: &Config) -> anyhow::Result<Config> {
    let mut config = translate(config)?;
    shortcuts::expand_data(&mut config)?;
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
