//! `railkit predict`: detections and pictures from one model or an ensemble.

mod answer;
mod input;
mod job;
mod labels;
mod listing;
mod output;
mod rows;
mod signature;

use std::io::Write;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use railkit_registry::Registry;
use railkit_vision::dataset::Exif;

use self::job::{Ending, Job};
use self::output::Output;
use self::rows::Rows;
use super::ground_truth::{self, GroundTruth};
use super::source::ModelFlags;
use crate::console::{counted, shown, stdout};
use crate::predictor::{Mode, Predictor, SavedModel, Selection};
use crate::recipe::{self, Source};
use crate::training::{DeviceChoice, Interrupted};

const EXAMPLES: &str = "\
Examples:
  railkit predict run photos --output-dir found
  railkit predict facebook/detr-resnet-50 photos --output-dir found
  railkit predict run/model_last.safetensors a.jpg b.png --output-dir found --threshold 0.5
  railkit predict best_stg2.pth photos -c dfine_hgnetv2_s_custom.yml --output-dir found
  railkit predict folds photos --output-dir found      the best model of folds/fold0, fold1, ...";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A run folder, a folder of runs named fold0, fold1, ..., a weights file, or a model on the hub
    #[arg(value_name = "MODEL")]
    source: PathBuf,
    /// Images, or folders that are searched for them
    #[arg(required = true, value_name = "IMAGE_OR_DIR")]
    images: Vec<PathBuf>,
    /// Where detections.json and the pictures go
    #[arg(long, value_name = "DIR")]
    output_dir: PathBuf,
    #[command(flatten)]
    model: ModelFlags,
    /// The input's longer side, or its height and width as HxW [default: that of validation]
    #[arg(long, value_name = "N")]
    image_size: Option<String>,
    /// The least score that is kept [default: the one stored with the weights]
    #[arg(long, value_name = "SCORE", value_parser = score)]
    threshold: Option<f32>,
    /// Which models of each run: best, final, latest or all [default: the single best]
    #[arg(long)]
    mode: Option<Mode>,
    /// At most this many models of each run
    #[arg(long, value_name = "N")]
    num_models: Option<NonZeroUsize>,
    /// Only this fold; may be repeated
    #[arg(long, value_name = "K")]
    fold: Vec<u32>,
    /// Add another run or weights file to the ensemble; may be repeated
    #[arg(long, value_name = "RUN|WEIGHTS")]
    with: Vec<PathBuf>,
    /// Predict only on the images of this data folder or label file, for `railkit eval`
    #[arg(long, value_name = "DIR|FILE")]
    gt: Option<PathBuf>,
    #[command(flatten)]
    labels: ground_truth::Args,
    /// Whether the boxes of --gt are on the images as EXIF turns them [default: auto]
    #[arg(long, value_name = "auto|apply|ignore", requires = "gt")]
    exif: Option<Exif>,
    /// Write detections.json alone
    #[arg(long)]
    no_pictures: bool,
    /// Replace files in the output folder that predict did not write
    #[arg(long)]
    force: bool,
    /// Where to compute
    #[arg(short, long, value_name = "cpu|cuda[:N]", default_value = "cpu")]
    device: DeviceChoice,
    /// CPU threads [default: all cores]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
}

pub fn run(args: Args, registry: &Registry) -> Result<()> {
    let output =
        Output { folder: &args.output_dir, pictures: !args.no_pictures, force: args.force };
    let files = args.weights_files()?;
    let mut inputs = listing::list(&args.images, output.folder, output.pictures)?;
    let truth = args.gt.as_deref().map(|gt| GroundTruth::open(gt, &args.labels)).transpose()?;
    let device = args.device.open(args.threads.map_or(0, usize::from))?;
    let detections = truth.as_ref().map_or(0, GroundTruth::detection_cap);
    let source = args.model.source(args.image_size.clone());
    let models = files.iter().map(|file| open_model(&source, file, detections, registry));
    let predictor =
        Predictor::from_models(registry, &models.collect::<Result<Vec<_>>>()?, &device)?;
    let mut categories = predictor.categories().to_vec();
    if let Some(truth) = truth {
        let exif = args.exif.unwrap_or_default();
        categories = labels::keep_labelled(&mut inputs, &truth, exif, &categories)?;
    }
    output.prepare(&inputs, predictor.categories())?;
    files.iter().for_each(|file| tracing::info!("using {}", shown(file)));

    let rows = Rows::new(output.results_file(), categories);
    let mut job = Job::new(predictor, args.threshold, &output, rows);
    let ending = job.run(&inputs)?;
    let threshold = job.threshold().map(|least| format!(" at a threshold of {least:.3}"));
    let printed = writeln!(
        stdout(),
        "{} in {}{}: {}",
        counted(job.rows.count(), "prediction"),
        counted(job.done, "image"),
        threshold.unwrap_or_default(),
        shown(output.results_file())
    );
    match ending {
        Ending::Interrupted => {
            tracing::warn!("stopped after {} of {}", job.done, counted(inputs.len(), "image"));
            Err(Interrupted.into())
        }
        Ending::ModelFailed(error) => Err(error),
        Ending::Finished => {
            let (missing, all) = (inputs.len() - job.done, counted(inputs.len(), "image"));
            ensure!(missing == 0, "there are no results for {missing} of {all}");
            ensure!(job.unsaved == 0, "{} could not be saved", counted(job.unsaved, "picture"));
            Ok(printed?)
        }
    }
}

/// The model, with its cap raised to `detections` an image if it is lower.
fn open_model(
    source: &Source,
    file: &Path,
    detections: usize,
    registry: &Registry,
) -> Result<SavedModel> {
    let mut model = source.open_model(file, registry)?;
    if let Some(tree) = &mut model.config {
        let mut config = recipe::from_value(tree, &shown(file))?;
        recipe::raise_cap(&mut config, detections)?;
        *tree = config.to_value();
    }
    Ok(model)
}

impl Args {
    fn weights_files(&self) -> Result<Vec<PathBuf>> {
        let mut selection = Selection::default();
        (selection.mode, selection.folds) = (self.mode, self.fold.clone());
        selection.num_models = self.num_models.map(usize::from);
        let sources: Vec<_> = [&self.source].into_iter().chain(&self.with).collect();
        let files =
            sources.iter().map(|source| selection.files(source)).collect::<Result<Vec<_>, _>>()?;
        if (self.mode.is_some() || self.num_models.is_some() || !self.fold.is_empty())
            && sources.iter().all(|source| !source.is_dir())
        {
            tracing::warn!(
                "--mode, --num-models and --fold choose within a run folder, and do nothing to a weights file"
            );
        }
        Ok(files.concat())
    }
}

fn score(text: &str) -> Result<f32, &'static str> {
    // Between 0 and 1 a comma can only be a decimal one.
    text.replace(',', ".")
        .parse()
        .ok()
        .filter(|score| (0.0..=1.0).contains(score))
        .ok_or("a score is a number from 0 to 1")
}
