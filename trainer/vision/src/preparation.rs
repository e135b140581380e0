//! What a pipeline does to a picture, for a program that must do the same without railkit.

use std::collections::HashSet;
use std::fmt;

use railkit_sampler::Key;
use serde::Serialize;

use crate::transform::Context;
use crate::{Image, Interpolation, Pipeline, Result, Sample, Size, Target, Transform};

/// One step that brings a picture to a network's input size.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "step", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Preparation {
    /// Resizes each side on its own.
    Stretch {
        /// The result's size.
        #[serde(flatten)]
        size: Size,
        /// How new pixels are computed.
        interpolation: Interpolation,
    },
    /// Resizes without distortion, by the shorter side.
    ShorterSide {
        /// The length of the shorter side.
        length: u32,
        /// The limit of the longer side, which goes first.
        max_length: Option<u32>,
        /// How new pixels are computed.
        interpolation: Interpolation,
    },
    /// Resizes without distortion to fit a size, and fills the rest.
    Letterbox {
        /// The result's size.
        #[serde(flatten)]
        size: Size,
        /// The colour of the border.
        fill: [u8; 3],
        /// Whether the picture lies in the middle, rather than at the top left.
        center: bool,
        /// How new pixels are computed.
        interpolation: Interpolation,
    },
    /// Keeps the middle, with a black border if the picture is too small.
    CenterCrop {
        /// The result's size.
        #[serde(flatten)]
        size: Size,
    },
    /// Pads at the right and bottom with the colour that is zero once normalised.
    Pad {
        /// The result's size.
        #[serde(flatten)]
        size: Size,
    },
    /// A transform that does not describe itself.
    Other {
        /// Its name.
        name: String,
    },
}

impl Preparation {
    /// The size of its result, if that does not depend on the picture.
    fn size_mut(&mut self) -> Option<&mut Size> {
        match self {
            Self::Stretch { size, .. }
            | Self::Letterbox { size, .. }
            | Self::CenterCrop { size }
            | Self::Pad { size } => Some(size),
            Self::ShorterSide { .. } | Self::Other { .. } => None,
        }
    }

    /// The same step for an input that is larger by `factors`.
    fn enlarge(&mut self, [x, y]: [f64; 2]) {
        let times = |length: u32, factor: f64| (f64::from(length) * factor).round() as u32;
        if let Some(size) = self.size_mut() {
            *size = Size::new(times(size.width, x), times(size.height, y));
        } else if let Self::ShorterSide { length, max_length, .. } = self {
            *length = times(*length, x.max(y));
            *max_length = max_length.map(|length| times(length, x.max(y)));
        }
    }
}

impl fmt::Display for Preparation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sides = |size: &Size| format!("width {} and height {}", size.width, size.height);
        let by = |interpolation: &Interpolation| match interpolation {
            Interpolation::Nearest => "(nearest)".to_owned(),
            other => format!("({other:?}, with antialiasing)").to_lowercase(),
        };
        match self {
            Self::Stretch { size, interpolation } => {
                write!(f, "stretch to {} {}", sides(size), by(interpolation))
            }
            Self::ShorterSide { length, max_length, interpolation } => {
                write!(f, "scale the shorter side to {length} {}", by(interpolation))?;
                max_length.map_or(Ok(()), |most| write!(f, ", but the longer to at most {most}"))
            }
            Self::Letterbox { size, fill, center, interpolation } => write!(
                f,
                "letterbox: scale to fit {} {}, place {}, and fill the rest with {fill:?}",
                sides(size),
                by(interpolation),
                if *center { "in the middle" } else { "at the top left" },
            ),
            Self::CenterCrop { size } => {
                write!(f, "crop the middle to {}, on black if it is smaller", sides(size))
            }
            Self::Pad { size } => write!(
                f,
                "pad at the right and bottom to {} with the colour that normalises to 0",
                sides(size)
            ),
            Self::Other { name } => write!(f, "do what the transform `{name}` does"),
        }
    }
}

impl Pipeline {
    /// The steps that bring a picture to an input of `size`. What is done to each pixel's colour
    /// alone is not among them. With `resized`, the pipeline's own sizes are scaled to end in `size`.
    pub fn preparation(&self, size: Size, resized: bool) -> Result<Vec<Preparation>> {
        let mut steps = Vec::new();
        for transform in self.transforms.iter().chain(&self.batch_transforms) {
            match transform.preparation() {
                Some(step) => steps.push(step),
                None if does_more_than_recolour(&**transform)? => {
                    steps.push(Preparation::Other { name: transform.name().to_owned() });
                }
                None => {}
            }
        }
        let end = |steps: &mut [Preparation]| steps.last_mut()?.size_mut().copied();
        if let Some(own) = end(&mut steps).filter(|_| resized) {
            let factors = [(size.width, own.width), (size.height, own.height)]
                .map(|(wanted, own)| f64::from(wanted) / f64::from(own));
            steps.iter_mut().for_each(|step| step.enlarge(factors));
        }
        if end(&mut steps) != Some(size) {
            steps.push(Preparation::Pad { size });
        }
        Ok(steps)
    }
}

/// Tried on a picture of two colours, each of which must stay in its place and stay one colour.
fn does_more_than_recolour(transform: &dyn Transform) -> Result<bool> {
    let mut image = Image::filled(Size::new(97, 61), [40, 90, 140])?;
    image.paste(&Image::filled(Size::new(31, 17), [220, 170, 120])?, [5, 7]);
    let mut sample = Sample::new(image.clone(), 0, 0, Target::default());
    let before = sample.info;
    // A transform that needs another one before it, as `Normalize` does, fails and changes nothing.
    let _ = transform.apply(&mut sample, &mut Context::detached(Key::new(0)));
    let pairs = image.pixels().chunks(3).zip(sample.image.pixels().chunks(3));
    let colours = pairs.collect::<HashSet<_>>().len();
    Ok(sample.info != before || sample.size() != image.size() || colours > 2)
}
