//! `railkit predict`: detections and pictures from one model or an ensemble.

mod inputs;
mod rows;

use std::fs;
use std::io::Write;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use indicatif::ProgressBar;
use railkit_registry::Registry;
use railkit_vision::{Category, draw};
use rayon::prelude::*;

use self::inputs::Input;
use self::rows::Rows;
use crate::predictor::{Detection, Image, Mode, Prediction, Predictor, Selection, most_likely};
use crate::training::DeviceChoice;

const BOX_THRESHOLD: f32 = 0.3;
/// Images that are decoded, and later drawn, side by side. It bounds the memory for large photos.
const IMAGES_AT_ONCE: usize = 8;

const EXAMPLES: &str = "\
Examples:
  railkit predict run photos --output-dir found
  railkit predict run/model_last.safetensors a.jpg b.png --output-dir found --threshold 0.5
  railkit predict folds photos --output-dir found      the best model of folds/fold0, fold1, ...";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A run folder, a folder of runs named fold0, fold1, ..., or a weights file
    #[arg(value_name = "RUN|WEIGHTS")]
    source: PathBuf,
    /// Images, or folders that are searched for them
    #[arg(required = true, value_name = "IMAGE_OR_DIR")]
    images: Vec<PathBuf>,
    /// Where detections.json and the pictures go
    #[arg(long, value_name = "DIR")]
    output_dir: PathBuf,
    /// The least score that is kept [default: 0.3 for boxes, 0 for a classifier]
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
    /// Predict on the images of this COCO file only and use its ids, for `railkit eval`
    #[arg(long, value_name = "FILE")]
    gt: Option<PathBuf>,
    /// Write detections.json alone
    #[arg(long)]
    no_pictures: bool,
    /// Where to compute
    #[arg(short, long, value_name = "cpu|cuda[:N]", default_value = "cpu")]
    device: DeviceChoice,
    /// CPU threads [default: all cores]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
}

pub fn run(args: Args, registry: &Registry) -> Result<()> {
    let folder = &args.output_dir;
    let is_run = folder.join("metrics.jsonl").exists();
    ensure!(
        !is_run,
        "{} is a run folder, whose own detections.json would be lost; choose another --output-dir",
        folder.display()
    );
    let files = args.weights_files()?;
    let mut inputs = inputs::list(&args.images, folder, !args.no_pictures)?;
    let truth = args.gt.as_deref().map(|gt| inputs::keep_labelled(&mut inputs, gt)).transpose()?;
    let device = args.device.open(args.threads.map_or(0, usize::from))?;
    let mut predictor = Predictor::new(registry, &files, &device)?;
    let categories = predictor.categories().to_vec();
    let mut rows = Rows::new(&categories, truth.as_deref())?;
    fs::create_dir_all(folder)
        .and_then(|()| tempfile::tempfile_in(folder))
        .with_context(|| format!("cannot write to {}", folder.display()))?;
    files.iter().for_each(|file| tracing::info!("using {}", file.display()));

    let bar = ProgressBar::new(inputs.len() as u64);
    let mut unreadable = 0;
    for chunk in inputs.chunks(IMAGES_AT_ONCE) {
        let mut done = Vec::new();
        for (input, image) in chunk
            .iter()
            .zip(chunk.par_iter().map(|input| Image::open(&input.path)).collect::<Vec<_>>())
        {
            let Ok(image) = image.inspect_err(|error| bar.suspend(|| tracing::warn!("{error}")))
            else {
                unreadable += 1;
                continue;
            };
            let prediction = predictor
                .predict(&image)
                .with_context(|| format!("cannot predict on {}", input.path.display()))?;
            let answer = Answer::new(prediction, args.threshold);
            rows.add(input, &answer);
            done.push((input, image, answer));
        }
        if !args.no_pictures {
            done.into_par_iter()
                .try_for_each(|(input, image, answer)| answer.draw(image, input, &categories))?;
        }
        bar.inc(chunk.len() as u64);
    }
    bar.finish_and_clear();

    let file = folder.join("detections.json");
    rows.save(&file)?;
    writeln!(
        std::io::stdout(),
        "{} predictions in {} images: {}",
        rows.count(),
        inputs.len() - unreadable,
        file.display()
    )?;
    ensure!(
        unreadable == 0,
        "{unreadable} of {} images could not be read, and have no results",
        inputs.len()
    );
    Ok(())
}

impl Args {
    fn weights_files(&self) -> Result<Vec<PathBuf>> {
        let selection = Selection {
            mode: self.mode,
            num_models: self.num_models.map(usize::from),
            folds: self.fold.clone(),
        };
        let sources: Vec<_> = [&self.source].into_iter().chain(&self.with).collect();
        let files =
            sources.iter().map(|source| selection.files(source)).collect::<Result<Vec<_>>>()?;
        if (self.mode.is_some() || self.num_models.is_some() || !self.fold.is_empty())
            && sources.iter().all(|source| source.is_file())
        {
            tracing::warn!(
                "--mode, --num-models and --fold choose within a run folder, and do nothing to a weights file"
            );
        }
        Ok(files.concat())
    }
}

/// What is left of a prediction at the threshold.
enum Answer {
    Objects(Vec<Detection>),
    Class(Option<(usize, f32)>),
}

impl Answer {
    fn new(prediction: Prediction, threshold: Option<f32>) -> Self {
        match prediction {
            Prediction::Objects(mut found) => {
                found.retain(|one| one.score >= threshold.unwrap_or(BOX_THRESHOLD));
                Self::Objects(found)
            }
            Prediction::Classes(scores) => Self::Class(
                most_likely(&scores).filter(|&(_, score)| score >= threshold.unwrap_or(0.0)),
            ),
        }
    }

    fn draw(&self, mut image: Image, input: &Input, categories: &[Category]) -> Result<()> {
        match self {
            Self::Objects(found) => draw::detections(&mut image, found, categories),
            Self::Class(Some((class, score))) => {
                draw::caption(&mut image, &format!("{} {score:.2}", categories[*class].name))
            }
            Self::Class(None) => {}
        }
        if let Some(folder) = input.picture.parent() {
            fs::create_dir_all(folder)
                .with_context(|| format!("cannot create {}", folder.display()))?;
        }
        Ok(image.save(&input.picture)?)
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
