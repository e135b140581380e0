//! `railkit predict`: detections and pictures from one model or an ensemble.

mod answer;
mod input;
mod job;
mod labels;
mod listing;
mod message;
mod output;
mod search;
mod summary;
mod video;

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use railkit_registry::Registry;
use railkit_vision::Category;
use railkit_vision::dataset::Exif;

use self::job::Job;
use self::output::{Output, Writer};
use self::summary::Summary;
use self::video::Ffmpeg;
use super::flags::{ModelFlags, fraction};
use super::ground_truth::{self, GroundTruth};
use crate::console::{class_names, shown};
use crate::predictor::{Filter, Mode, Predictor, SavedModel, Selection, Tiles};
use crate::recipe::{self, Source};
use crate::training::DeviceChoice;

const USUAL_TOP_K: usize = 5;

const EXAMPLES: &str = "\
Examples:
  railkit predict run photos --output-dir found
  railkit predict run clip.mp4 'day*/*.jpg' more.txt --output-dir found --save-txt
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
    /// Images, videos, folders of images, globs, or .txt files with one path a line
    #[arg(required = true, value_name = "INPUT")]
    images: Vec<PathBuf>,
    /// Where detections.json, the labels and the pictures go
    #[arg(long, value_name = "DIR")]
    output_dir: PathBuf,
    #[command(flatten)]
    model: ModelFlags,
    /// The input's longer side, or its height and width as HxW [default: that of validation]
    #[arg(long, value_name = "N")]
    image_size: Option<String>,
    /// The least score that is kept [default: the one stored with the weights]
    #[arg(long, value_name = "SCORE", value_parser = fraction)]
    threshold: Option<f32>,
    /// Cut large pictures into overlapping tiles, of N pixels or at the scale that the model knows
    #[arg(long, value_name = "auto|off|N", default_value = "auto")]
    tile: Tiles,
    /// Keep only these classes
    #[arg(long, num_args = 1.., value_name = "NAME")]
    classes: Vec<String>,
    /// Drop a box that overlaps a better one of any class by more than this
    #[arg(long, value_name = "IOU", value_parser = fraction)]
    nms: Option<f32>,
    /// The most boxes in one picture
    #[arg(long, value_name = "N")]
    max_detections: Option<NonZeroUsize>,
    /// How many of a classifier's most likely classes are listed [default: 5]
    #[arg(long, value_name = "K")]
    top_k: Option<NonZeroUsize>,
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
    /// Draw no pictures and no videos
    #[arg(long)]
    no_pictures: bool,
    /// Also write the images with their boxes as a YOLO data set, in DIR/yolo
    #[arg(long)]
    save_txt: bool,
    /// Also write each object, or each classified image, into DIR/crops/CLASS
    #[arg(long)]
    save_crops: bool,
    /// Print the summary as JSON
    #[arg(long)]
    json: bool,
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
    let mut output = Output {
        folder: &args.output_dir,
        pictures: !args.no_pictures,
        coco: false,
        yolo: args.save_txt,
        crops: args.save_crops,
        force: args.force,
    };
    let files = args.weights_files()?;
    let mut inputs = listing::list(&args.images, &output)?;
    let truth = args.gt.as_deref().map(|gt| GroundTruth::open(gt, &args.labels)).transpose()?;
    let device = args.device.open(args.threads.map_or(0, usize::from))?;
    let labelled = truth.as_ref().map_or(0, GroundTruth::detection_cap);
    let detections = labelled.max(args.max_detections.map_or(0, usize::from));
    let source = args.model.source(args.image_size.clone());
    let models = files.iter().map(|file| open_model(&source, file, detections, registry));
    let models = models.collect::<Result<Vec<_>>>()?;
    let predictor = Predictor::from_models(registry, &models, &device)?.with_tiles(args.tile);
    drop(models);
    let filter = args.filter(&predictor)?;
    let mut categories = predictor.categories().to_vec();
    if let Some(truth) = truth {
        let exif = args.exif.unwrap_or_default();
        categories = labels::keep_labelled(&mut inputs, &truth, exif, &categories)?;
    }
    let video = inputs.iter().find(|input| input.is_video());
    let ffmpeg = video.map(|input| Ffmpeg::find(&input.path)).transpose()?;
    output.coco = predictor.is_detector() && inputs.iter().any(|input| !input.is_video());
    let mut writer = Writer::new(&output, &inputs, &categories)?;
    files.iter().for_each(|file| tracing::info!("using {}", shown(file)));

    let job = Job { predictor: &predictor, filter: &filter, ffmpeg: ffmpeg.as_ref() };
    let (ending, tally) = (job.run(&inputs, &mut writer), writer.finish());
    let (ending, tally) = (ending?, tally?);
    let has_threshold = predictor.is_detector() || args.threshold.is_some();
    let threshold = has_threshold.then_some(filter.threshold);
    Summary { output: &output, inputs: inputs.len(), threshold, tally, ending }.report(args.json)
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
    fn filter(&self, predictor: &Predictor) -> Result<Filter> {
        let is_detector = predictor.is_detector();
        for (flag, is_given, is_for_detectors) in [
            ("--tile", matches!(self.tile, Tiles::Side(_)), true),
            ("--nms", self.nms.is_some(), true),
            ("--max-detections", self.max_detections.is_some(), true),
            ("--save-txt", self.save_txt, true),
            ("--top-k", self.top_k.is_some(), false),
        ] {
            let kind = if is_detector { "detector" } else { "classifier" };
            ensure!(!is_given || is_for_detectors == is_detector, "{flag} is not for a {kind}");
        }
        let mut filter = Filter::default();
        filter.threshold =
            self.threshold.unwrap_or(if is_detector { predictor.threshold() } else { 0.0 });
        filter.nms_iou = self.nms;
        filter.limit = match is_detector {
            true => self.max_detections.map(usize::from),
            false => Some(self.top_k.map_or(USUAL_TOP_K, usize::from)),
        };
        let classes = self.classes.iter().map(|name| class_index(name, predictor.categories()));
        filter.classes = classes.collect::<Result<_>>()?;
        Ok(filter)
    }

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

/// Names are compared as everywhere else, without regard to letter case and white space.
fn class_index(name: &str, categories: &[Category]) -> Result<usize> {
    let wanted = [Category { id: 0, name: name.to_owned() }];
    Category::join(&wanted, categories)[0].with_context(|| {
        format!("the model has no class {name:?}; it has {}", class_names(categories))
    })
}
