//! The flags that several commands share.

use std::path::PathBuf;

use railkit_vision::dataset::{Exif, LabelFormat, OnBadFile};

use crate::recipe::{LabelOptions, Source};

/// The flags that say which config is meant.
#[derive(clap::Args)]
pub struct SourceFlags {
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
    pub labels: LabelFlags,
}

/// The flags that answer what a data folder leaves open.
#[derive(clap::Args)]
pub struct LabelFlags {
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

impl From<&SourceFlags> for Source {
    fn from(flags: &SourceFlags) -> Self {
        let LabelFlags { label_format, on_bad_file, exif } = flags.labels;
        Self {
            config: flags.config.clone(),
            data: flags.data.clone(),
            val_data: flags.val_data.clone(),
            test_data: flags.test_data.clone(),
            update: flags.update.clone(),
            image_size: flags.image_size.clone(),
            defaults: flags.defaults.clone(),
            labels: LabelOptions { label_format, on_bad_file, exif },
        }
    }
}

/// The flags that describe weights which carry no config.
#[derive(clap::Args)]
pub struct ModelFlags {
    /// The config of weights that carry none, such as those of RT-DETR or D-FINE
    #[arg(short, long, value_name = "RECIPE|FILE")]
    pub config: Option<PathBuf>,
    /// Overrides of that config, such as `num_classes=3`
    #[arg(short, long, num_args = 1.., value_name = "KEY=VALUE", requires = "config")]
    pub update: Vec<String>,
}

impl ModelFlags {
    pub fn source(&self, image_size: Option<String>) -> Source {
        Source {
            config: self.config.clone(),
            update: self.update.clone(),
            image_size,
            ..Source::default()
        }
    }
}

/// Parses a score or an overlap.
pub fn fraction(text: &str) -> Result<f32, &'static str> {
    // Between 0 and 1 a comma can only be a decimal one.
    let number = text.replace(',', ".").parse().ok();
    number.filter(|it| (0.0..=1.0).contains(it)).ok_or("expected a number from 0 to 1")
}
