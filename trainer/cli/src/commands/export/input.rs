//! How the input of an exported model must be prepared.

use anyhow::{Result, ensure};
use railkit_vision::{BBox, Batch, Image, Normalization, Pipeline, Preparation, Size};
use serde::Serialize;

/// The picture on which transforms that keep any size are tried.
const USUAL_SIZE: Size = Size { width: 640, height: 640 };

/// What a program does to a picture before it runs the model, in this order.
#[derive(Serialize)]
pub struct Input {
    #[serde(flatten)]
    pub size: Size,
    steps: Vec<Preparation>,
    /// Absent if the transforms do more to colours than reverse, scale and shift the channels.
    #[serde(flatten)]
    colours: Option<Colours>,
    /// Whether the model applies the scale and shift itself.
    normalized_by_model: bool,
}

/// A level from 0 to 255 of channel `c` becomes `level * scale[c] + shift[c]`.
#[derive(Serialize)]
struct Colours {
    channels: &'static str,
    scale: [f32; 3],
    shift: [f32; 3],
}

impl Input {
    /// The input of a model that was validated with `pipeline`, at its own size or at `wanted`.
    pub fn of(
        pipeline: &Pipeline,
        trained_at: Option<Size>,
        wanted: Option<Size>,
        raw: bool,
    ) -> Result<Self> {
        let filled =
            |colour| pipeline.apply_to([Image::filled(trained_at.unwrap_or(USUAL_SIZE), colour)?]);
        let own = filled([0; 3])?.size;
        let (size, colours) = (wanted.unwrap_or(own), Colours::measure(filled)?);
        ensure!(
            raw || colours.is_some(),
            "the validation transforms do more to colours than scale and shift each: pass --raw and apply them yourself"
        );
        let steps = pipeline.preparation(size, size != own)?;
        Ok(Self { size, steps, colours, normalized_by_model: !raw })
    }

    /// What the model itself does to the levels.
    pub fn normalization(&self) -> Option<Normalization> {
        let colours = self.colours.as_ref().filter(|_| self.normalized_by_model)?;
        Some(Normalization { scale: colours.scale, shift: colours.shift })
    }

    /// Whether the picture lies wholly within the input, so that a box may be cut to the input.
    pub fn holds_whole_picture(&self) -> bool {
        let may_crop =
            |step| matches!(step, &Preparation::CenterCrop { .. } | &Preparation::Other { .. });
        !self.steps.iter().any(may_crop)
    }

    /// Whether the picture fills the input.
    pub fn is_stretched(&self) -> bool {
        self.steps.iter().all(|step| matches!(step, Preparation::Stretch { .. }))
    }

    /// The values that the model takes, in a few words.
    pub fn values(&self) -> String {
        match &self.colours {
            Some(Colours { channels, .. }) if self.normalized_by_model => {
                format!("{channels} from 0 to 255")
            }
            Some(Colours { channels, .. }) => format!("normalised {channels}"),
            None => "normalised as in validation".to_owned(),
        }
    }

    /// One instruction for each step.
    pub fn instructions(&self) -> Vec<String> {
        let mut lines = vec!["turn upright by EXIF, and convert to 8-bit RGB".to_owned()];
        lines.extend(self.steps.iter().map(Preparation::to_string));
        lines.push(match &self.colours {
            Some(Colours { channels, .. }) if self.normalized_by_model => format!(
                "pass {channels} from 0 to 255, channels first; the model normalises it"
            ),
            Some(Colours { channels, scale, shift }) => format!(
                "multiply {channels} from 0 to 255 by {scale:?}, add {shift:?}, and pass it channels first"
            ),
            None => "change the colours as `val_dataloader` does, and pass it channels first".into(),
        });
        lines
    }
}

impl Colours {
    /// Measured on plain pictures, so that a user's own transforms count too.
    fn measure(filled: impl Fn([u8; 3]) -> railkit_vision::Result<Batch>) -> Result<Option<Self>> {
        let middle = |colour| -> Result<[f32; 3]> {
            let batch = filled(colour)?;
            // Padding may cover the input's middle, so this is the picture's.
            let info = &batch.images[0];
            let [x, y] = info.mapping.point(BBox::from(info.original_size).center());
            let Size { width, height } = batch.size;
            let at = (y as u32).min(height - 1) * width + (x as u32).min(width - 1);
            Ok(batch.pixels.to_f32().as_chunks().0[at as usize])
        };
        let (shift, white, orange) = (middle([0; 3])?, middle([255; 3])?, [240, 130, 20]);
        let scale = [0, 1, 2].map(|c| (white[c] - shift[c]) / 255.0);
        let measured = middle(orange)?;
        let fits = |order: [usize; 3]| {
            (0..3).all(|c| {
                let expected = scale[c] * f32::from(orange[order[c]]) + shift[c];
                (expected - measured[c]).abs() < scale[c].abs() / 2.0
            })
        };
        let orders = [("RGB", [0, 1, 2]), ("BGR", [2, 1, 0])];
        let found = orders.into_iter().find(|&(_, order)| fits(order));
        Ok(found.map(|(channels, _)| Self { channels, scale, shift }))
    }
}
