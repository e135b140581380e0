//! `railkit export`.

mod input;

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use railkit_components::data::evaluation_transforms;
use railkit_components::inference_task;
use railkit_components::weights::{CATEGORIES, THRESHOLD};
use railkit_kernels::Device;
use railkit_models::{Export, Runtime};
use railkit_registry::Registry;
use railkit_vision::Size;

use self::input::Input;
use super::flags::{ModelFlags, fraction};
use crate::console::{printable, shown, stdout};

/// The metadata key of the input's preparation, as JSON.
const INPUT: &str = "input";
/// The metadata key of the same in words.
const USAGE: &str = "usage";

const BOXES: &str =
    "any boxes are in input pixels: undo the resizing and padding, and cut them to the picture";

const CANDIDATES: &str = "`boxes` has left, top, right and bottom, and `scores` a column for each class; apply NMS to each class at IoU 0.6";

const SIZES: &str = "pass each picture's width and height as `orig_target_sizes`, int64 [batch, 2]; boxes are in its pixels";

#[derive(clap::Args)]
pub struct Args {
    /// A run folder, for its best weights, a weights file, or a model on the hub
    #[arg(value_name = "MODEL")]
    weights: String,
    /// The file to write
    #[arg(value_name = "FILE.onnx")]
    output: PathBuf,
    #[command(flatten)]
    model: ModelFlags,
    /// The input's size, as `N`, `HxW` or `H W` [default: that of validation]
    #[arg(long, num_args = 1..=2, value_delimiter = 'x', value_names = ["HEIGHT", "WIDTH"], value_parser = clap::value_parser!(u32).range(1..=16_384))]
    image_size: Option<Vec<u32>>,
    /// The network alone: it takes normalised images, and its outputs are not decoded
    #[arg(long)]
    raw: bool,
    /// As RT-DETR and D-FINE export: `images` and `orig_target_sizes` in; `labels`, `boxes`, `scores` out
    #[arg(long, conflicts_with = "raw")]
    original_sizes: bool,
    /// For OpenCV 4's dnn: a CenterNet gives every cell's box and class scores, and you apply NMS
    #[arg(long, conflicts_with_all = ["raw", "original_sizes"])]
    opencv: bool,
    /// Zero the score of a box that overlaps a better one of any class by more than this
    #[arg(long, value_name = "IOU", value_parser = fraction, conflicts_with_all = ["raw", "opencv"])]
    nms: Option<f32>,
    /// Write deformable attention without ONNX's GridSample, which edge runtimes lack
    #[arg(long)]
    no_grid_sample: bool,
    /// Replace the file even if it is no ONNX file that railkit wrote
    #[arg(long)]
    force: bool,
}

pub fn run(args: Args, registry: &Registry) -> anyhow::Result<()> {
    let output = shown(&args.output);
    // A slip in the arguments must not replace weights.
    let is_onnx =
        args.output.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("onnx"));
    ensure!(is_onnx, "the name of the file to write must end in .onnx, but is {output}");
    ensure!(
        args.force || is_free_or_exported(&args.output),
        "{output} exists, and railkit did not write it; choose another name, or give --force to replace it"
    );
    let model = args.model.source(None).open_model(args.weights.as_ref(), registry)?;
    let file = &model.weights;
    let path = shown(&file.path);
    let config = model.config.as_ref().context("the model has no config")?;
    let mut task = inference_task(registry, config, &Runtime::new(Device::cpu(1)?))?;
    file.load(&mut task, None)?;

    let pipeline =
        evaluation_transforms(registry, config).with_context(|| format!("cannot export {path}"))?;
    let wanted = match args.image_size.as_deref() {
        None => None,
        Some(&[side]) => Some(Size::new(side, side)),
        Some(&[height, width]) => Some(Size::new(width, height)),
        Some(_) => anyhow::bail!("--image-size takes one side, or the height and the width"),
    };
    let input = Input::of(&pipeline, model.input_size(), wanted, args.raw || args.original_sizes)?;
    ensure!(
        !args.original_sizes || input.is_stretched(),
        "--original-sizes needs a model whose pictures are stretched to its input, without a border or a crop"
    );
    let mut export = Export::new(input.size);
    (export.normalization, export.decode) = (input.normalization(), !args.raw);
    let is_detector = task.is_detector()?;
    ensure!(is_detector || args.nms.is_none(), "--nms is not for a classifier");
    (export.candidates, export.nms_iou) = (args.opencv, args.nms);
    export.clip = input.holds_whole_picture();
    (export.takes_original_sizes, export.grid_sample) = (args.original_sizes, !args.no_grid_sample);

    // The config stays out: that of older weights holds paths of the user's machine.
    let mut usage = input.instructions();
    usage.extend((args.opencv && is_detector).then(|| CANDIDATES.to_owned()));
    usage.extend(
        (!args.raw && is_detector)
            .then(|| if args.original_sizes { SIZES } else { BOXES }.to_owned()),
    );
    if let Some(categories) = &model.categories {
        export.classes = Some(categories.len());
        export.metadata.insert(CATEGORIES.into(), serde_json::to_string(categories)?);
    }
    if let Some(threshold) = file.threshold() {
        export.metadata.insert(THRESHOLD.into(), threshold.to_string());
        usage.push(format!("keep scores of {threshold} or more, as `railkit predict` does"));
    }
    export.metadata.insert(INPUT.into(), serde_json::to_string(&input)?);
    export.metadata.insert(USAGE.into(), usage.join("\n"));
    railkit_checkpoint::write_atomically(&args.output, &task.to_onnx(export)?)?;

    let (mut stdout, Size { width, height }, values) = (stdout(), input.size, input.values());
    writeln!(stdout, "{output}: takes `images`, float32 [batch, 3, {height}, {width}], {values}")?;
    for (number, line) in (1..).zip(usage) {
        writeln!(stdout, "  {number}. {}", printable(&line))?;
    }
    Ok(())
}

fn is_free_or_exported(path: &Path) -> bool {
    match path.symlink_metadata() {
        Ok(found) => found.is_file() && File::open(path).is_ok_and(railkit_nn::onnx::is_own),
        // If the folder cannot be read, writing will say so.
        Err(_) => true,
    }
}
