//! `railkit export`.

mod input;

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use railkit_components::data::evaluation_transforms;
use railkit_components::inference_task;
use railkit_components::weights::{CATEGORIES, SavedModel, THRESHOLD};
use railkit_kernels::Device;
use railkit_models::{Export, Runtime};
use railkit_registry::Registry;
use railkit_vision::Size;

use self::input::Input;
use crate::console::{printable, shown, stdout};

/// The metadata key of the input's preparation, as JSON.
const INPUT: &str = "input";
/// The metadata key of the same in words.
const USAGE: &str = "usage";

const BOXES: &str =
    "any boxes are in input pixels: undo the resizing and padding, and cut them to the picture";

#[derive(clap::Args)]
pub struct Args {
    /// A run folder, for its best weights, or a weights file that railkit wrote
    #[arg(value_name = "RUN|WEIGHTS")]
    weights: String,
    /// The file to write
    #[arg(value_name = "FILE.onnx")]
    output: PathBuf,
    /// The input's size [default: that of validation]
    #[arg(long, num_args = 2, value_names = ["HEIGHT", "WIDTH"], value_parser = clap::value_parser!(u32).range(1..=16_384))]
    image_size: Option<Vec<u32>>,
    /// The network alone: it takes normalised images, and its outputs are not decoded
    #[arg(long)]
    raw: bool,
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
    let model = SavedModel::open(&args.weights)?;
    let file = &model.weights;
    let path = shown(&file.path);
    let config = model.config.as_ref().with_context(|| {
        format!("{path} does not say which model it is for: it was not written by `railkit train`")
    })?;
    let mut task = inference_task(registry, config, &Runtime::new(Device::cpu(1)?))?;
    file.load(&mut task, None)?;

    let pipeline =
        evaluation_transforms(registry, config).with_context(|| format!("cannot export {path}"))?;
    let wanted = args.image_size.map(|sides| Size::new(sides[1], sides[0]));
    let input = Input::of(&pipeline, model.input_size(), wanted, args.raw)?;
    let mut export = Export::new(input.size);
    (export.normalization, export.decode) = (input.normalization(), !args.raw);
    export.clip = input.holds_whole_picture();

    // The config stays out: that of older weights holds paths of the user's machine.
    let mut usage = input.instructions();
    usage.extend((!args.raw).then(|| BOXES.to_owned()));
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
