//! What a TIFF's samples mean.

use std::io::{Read, Seek};

use tiff::decoder::Decoder;
use tiff::tags::{PhotometricInterpretation as Photometric, Tag};

use super::first_value;
use crate::image::codec::Fault;
use crate::image::codec::raster::{Alpha, Channels, Raster};

/// Colours, alpha and a few further bands. This bounds the memory that a pixel takes.
const MAX_SAMPLES: usize = 8;

pub(super) enum Colours {
    Grey { zero_is_white: bool },
    Rgb,
    Palette(Vec<[u8; 3]>),
    Cmyk,
    YCbCr,
}

impl Colours {
    pub(super) fn read(
        decoder: &mut Decoder<impl Read + Seek>,
        bits: usize,
        is_jpeg: bool,
    ) -> Result<(Self, Channels), Fault> {
        let unsupported = |kind: String| Err(Fault::Unsupported(kind));
        let count = first_value(decoder, Tag::SamplesPerPixel)?.unwrap_or(1).into();
        let extras: Vec<u16> =
            decoder.find_tag_unsigned_vec(Tag::ExtraSamples)?.unwrap_or_default();
        let code = first_value(decoder, Tag::PhotometricInterpretation)?.unwrap_or(1);
        let (meaning, colours) = match (Photometric::from_u16(code), count) {
            (Some(Photometric::BlackIsZero), 1 | 2) => (Self::Grey { zero_is_white: false }, 1),
            (Some(Photometric::WhiteIsZero), 1 | 2) => (Self::Grey { zero_is_white: true }, 1),
            // GDAL calls deep RGB three bands of grey.
            (Some(Photometric::BlackIsZero), 3 | 4) | (Some(Photometric::RGB), _) => (Self::Rgb, 3),
            (Some(Photometric::BlackIsZero | Photometric::WhiteIsZero), _) => {
                return unsupported(format!("{count} bands"));
            }
            (Some(Photometric::RGBPalette), _) if bits <= 8 => (palette(decoder, bits)?, 1),
            (Some(Photometric::CMYK), _) => (Self::Cmyk, 4),
            (Some(Photometric::YCbCr), _) => {
                let subsampling = decoder.find_tag_unsigned_vec::<u16>(Tag::ChromaSubsampling)?;
                if !is_jpeg && subsampling.is_none_or(|steps| steps != [1, 1]) {
                    return unsupported("subsampled YCbCr without JPEG".into());
                }
                (Self::YCbCr, 3)
            }
            (Some(other), _) => return unsupported(format!("{other:?} colours of {bits} bits")),
            (None, _) => return unsupported(format!("colours of kind {code}")),
        };
        if !(colours..=MAX_SAMPLES).contains(&count) {
            return unsupported(format!("{count} bands"));
        }
        // The tag describes the last samples of a pixel. Older writers leave it out for alpha.
        let after_colours = (extras.len() + colours).checked_sub(count).map(|at| extras.get(at));
        let alpha = match after_colours {
            _ if count == colours => Alpha::None,
            Some(Some(1)) => Alpha::Premultiplied,
            Some(Some(2)) => Alpha::Straight,
            None if code == Photometric::RGB.to_u16() => Alpha::Straight,
            _ => Alpha::None,
        };
        Ok((meaning, Channels { count, colours, alpha }))
    }

    pub(super) fn to_grey_or_rgb(&self, raster: Raster<u8>) -> Raster<u8> {
        match self {
            Self::Grey { zero_is_white: false } | Self::Rgb => raster,
            Self::Grey { zero_is_white: true } => raster.converted(|pixel| [!pixel[0]; 3]),
            Self::Palette(colours) => raster.converted(|pixel| colours[usize::from(pixel[0])]),
            Self::Cmyk => raster.converted(|pixel| {
                let paper = |ink: u8| u32::from(!ink);
                [0, 1, 2].map(|c| ((paper(pixel[c]) * paper(pixel[3]) + 127) / 255) as u8)
            }),
            // ITU-R BT.601 over the full range, as in JPEG.
            Self::YCbCr => raster.converted(|pixel| {
                let luma = f32::from(pixel[0]) + 0.5;
                let [blue, red] = [1, 2].map(|c| f32::from(pixel[c]) - 128.0);
                [1.402 * red, -0.344_136 * blue - 0.714_136 * red, 1.772 * blue]
                    .map(|chroma| (luma + chroma) as u8)
            }),
        }
    }
}

/// The tag lists all reds, then all greens, then all blues.
fn palette(decoder: &mut Decoder<impl Read + Seek>, bits: usize) -> Result<Colours, Fault> {
    let levels = decoder.get_tag_u16_vec(Tag::ColorMap)?;
    let length = levels.len() / 3;
    // Levels should have 16 bits. As libtiff does, we allow for writers that give 8.
    let shift = if levels.iter().all(|&level| level < 256) { 0 } else { 8 };
    let colour = |index| [0, 1, 2].map(|c| (levels[c * length + index] >> shift) as u8);
    let mut colours: Vec<_> = (0..length).map(colour).collect();
    colours.resize(1 << bits, [0; 3]);
    Ok(Colours::Palette(colours))
}
