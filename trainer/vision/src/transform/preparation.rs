//! How a transform describes its resizing or cropping, for an exported model's metadata.

use std::fmt;

use serde::Serialize;

use crate::{Interpolation, Size};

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
    pub(crate) fn size_mut(&mut self) -> Option<&mut Size> {
        match self {
            Self::Stretch { size, .. }
            | Self::Letterbox { size, .. }
            | Self::CenterCrop { size }
            | Self::Pad { size } => Some(size),
            Self::ShorterSide { .. } | Self::Other { .. } => None,
        }
    }

    /// The same step for an input that is larger by `factors`.
    pub(crate) fn enlarge(&mut self, [x, y]: [f64; 2]) {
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
