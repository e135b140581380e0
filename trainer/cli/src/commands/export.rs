//! `railkit export`.

use std::io::{Write, stdout};
use std::path::PathBuf;

use anyhow::{Context, ensure};
use railkit_kernels::Device;
use railkit_models::{Export, Runtime};
use railkit_registry::Registry;
use railkit_vision::{Batch, Image, Normalization, Size};

use crate::weights::{CATEGORIES, WeightsFile};

/// The picture on which transforms that keep any size are tried.
const USUAL_SIZE: Size = Size { width: 640, height: 640 };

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
}

pub fn run(args: Args, registry: &Registry) -> anyhow::Result<()> {
    let output = args.output.display();
    // A slip in the arguments must not replace weights.
    let is_onnx =
        args.output.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("onnx"));
    ensure!(is_onnx, "the name of the file to write must end in .onnx, but is {output}");
    let file = WeightsFile::open(&args.weights)?;
    let config = file.config().with_context(|| {
        format!(
            "{} does not say which model it is for: it was not written by `railkit train`",
            file.path.display()
        )
    })?;
    let mut task = crate::components::task(registry, &config, &Runtime::new(Device::cpu(1)?))?;
    file.load(&mut task, None)?;

    let pipeline = crate::predictor::transforms(registry, &config)
        .with_context(|| format!("cannot export {}", file.path.display()))?;
    let filled = |colour| {
        pipeline.apply_to([Image::filled(file.input_size().unwrap_or(USUAL_SIZE), colour)?])
    };
    let size = match args.image_size.as_deref() {
        Some(&[height, width]) => Size::new(width, height),
        _ => filled([0; 3])?.size,
    };
    let mut export = Export::new(size);
    if !args.raw {
        export.normalization = Some(normalization(|colour| Ok(filled(colour)?))?);
        export.decode = true;
    }
    if let Some(categories) = file.categories() {
        export.metadata.insert(CATEGORIES.into(), serde_json::to_string(&categories)?);
    }
    railkit_checkpoint::write_atomically(&args.output, &task.to_onnx(export)?)?;

    let values = if args.raw { "normalised RGB" } else { "RGB from 0 to 255" };
    let Size { width, height } = size;
    Ok(writeln!(
        stdout(),
        "{output}: takes `images`, float32 [batch, 3, {height}, {width}], {values}"
    )?)
}

/// What the transforms do to colours, measured on plain pictures, so that a user's own count too.
fn normalization(
    filled: impl Fn([u8; 3]) -> anyhow::Result<Batch>,
) -> anyhow::Result<Normalization> {
    let middle = |colour| -> anyhow::Result<[f32; 3]> {
        let Batch { size: Size { width, height }, pixels, .. } = filled(colour)?;
        Ok(pixels.to_f32().as_chunks().0[(height / 2 * width + width / 2) as usize])
    };
    let (shift, white, orange) = (middle([0; 3])?, middle([255; 3])?, [240, 130, 20]);
    let scale = [0, 1, 2].map(|c| (white[c] - shift[c]) / 255.0);
    let measured = middle(orange)?;
    let fits = |c: usize| {
        (scale[c] * f32::from(orange[c]) + shift[c] - measured[c]).abs() < scale[c].abs() / 2.0
    };
    ensure!(
        (0..3).all(fits),
        "the validation transforms do more to colours than scale and shift each: pass --raw and apply them yourself"
    );
    Ok(Normalization { scale, shift })
}
