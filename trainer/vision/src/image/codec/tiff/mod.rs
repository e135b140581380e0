//! TIFF and BigTIFF. The `tiff` crate decompresses the samples, and they are interpreted here,
//! because it and the `image` crate refuse palettes, YCbCr, grey with alpha, and most floats.

mod chunks;
mod colours;

use std::io::{Cursor, Read, Seek, SeekFrom};

use image::metadata::Orientation;
use tiff::TiffError;
use tiff::decoder::{ChunkType, Decoder, Limits};
use tiff::tags::{ByteOrder, CompressionMethod, Tag};

use self::colours::Colours;
use super::raster::{Channels, Raster};
use super::{Fault, Header, contrast};
use crate::Size;

/// The widest and highest strip or tile of JPEG data that the crate decodes.
const MAX_JPEG_CHUNK_SIDE: u32 = 1 << 14;
/// Tiles may reach this far beyond a small image.
const MAX_TILE_SIDE: u32 = 1 << 12;

/// What the tags of the first page say.
struct Page {
    header: Header,
    colours: Colours,
    channels: Channels,
    bits: usize,
    is_unsigned: bool,
    /// Whether each channel has strips or tiles of its own.
    is_planar: bool,
}

pub(super) fn header(file: impl Read + Seek) -> Result<Header, Fault> {
    Ok(Page::read(&mut Decoder::new(file)?)?.header)
}

/// Whether every strip or tile ends within the file.
pub(super) fn holds_all_chunks(mut file: impl Read + Seek) -> Result<bool, Fault> {
    let length = file.seek(SeekFrom::End(0))?;
    file.rewind()?;
    Ok(chunk_ranges(&mut Decoder::new(file)?)?.iter().all(|range| range.end <= length))
}

pub(super) fn decode(bytes: Vec<u8>, max_pixels: usize) -> Result<(Vec<u8>, Header), Fault> {
    let length = bytes.len() as u64;
    let mut decoder = Decoder::new(Cursor::new(bytes))?;
    let page = Page::read(&mut decoder)?;
    let header = page.header.within(max_pixels)?;
    let is_short = chunk_ranges(&mut decoder)?.iter().any(|range| range.end > length);
    // Some writers overstate the length of a strip, so only a failure proves the file short.
    let raster = page.read_samples(as_plain_samples(decoder)?);
    let raster = raster.map_err(|fault| if is_short { Fault::Truncated } else { fault })?;
    Ok((page.colours.to_grey_or_rgb(raster).blended(), header))
}

impl Page {
    fn read(decoder: &mut Decoder<impl Read + Seek>) -> Result<Self, Fault> {
        let (width, height) = decoder.dimensions()?;
        let orientation = decoder.find_tag_unsigned(Tag::Orientation).ok().flatten();
        let header =
            Header::new(Size::new(width, height), orientation.and_then(Orientation::from_exif));
        let bits = first_value(decoder, Tag::BitsPerSample)?.unwrap_or(1).into();
        let is_unsigned = first_value(decoder, Tag::SampleFormat)?.is_none_or(|format| format == 1);
        if !matches!((bits, is_unsigned), (8 | 16 | 32 | 64, _) | (1 | 2 | 4, true)) {
            return Err(Fault::Unsupported(format!("samples of {bits} bits")));
        }
        let is_jpeg = check_compression(decoder)? == CompressionMethod::ModernJPEG;
        let (colours, channels) = Colours::read(decoder, bits, is_jpeg)?;

        let (chunk_width, chunk_height) = decoder.chunk_dimensions();
        let is_tiled = decoder.get_chunk_type() == ChunkType::Tile;
        let overhangs = chunk_width.saturating_sub(width) > MAX_TILE_SIDE
            || chunk_height.saturating_sub(height) > MAX_TILE_SIDE;
        let longer_side = chunk_width.max(chunk_height.min(height));
        if (is_tiled && overhangs) || (is_jpeg && longer_side > MAX_JPEG_CHUNK_SIDE) {
            let size = Size::new(chunk_width, chunk_height);
            return Err(Fault::Unsupported(format!("strips or tiles of {size}")));
        }
        let is_planar = first_value(decoder, Tag::PlanarConfiguration)? == Some(2);
        Ok(Self { header, colours, channels, bits, is_unsigned, is_planar })
    }

    fn read_samples(&self, mut decoder: Decoder<Cursor<Vec<u8>>>) -> Result<Raster<u8>, Fault> {
        let decoder = &mut decoder;
        match (self.bits, self.is_unsigned) {
            (..=8, true) => {
                let mut raster =
                    chunks::join(self, decoder, |chunk, row| chunks::bytes(chunk, self.bits, row))?;
                if self.bits < 8 && !matches!(self.colours, Colours::Palette(_)) {
                    let step = u8::MAX / ((1 << self.bits) - 1);
                    raster.samples.iter_mut().for_each(|level| *level *= step);
                }
                Ok(raster)
            }
            (16, true) => {
                let raster = chunks::join(self, decoder, |chunk, _| chunks::words(chunk))?;
                if matches!(self.colours, Colours::Cmyk | Colours::YCbCr) {
                    // These measure ink or chroma, whose scale must stay.
                    let samples = raster.samples.iter().map(|level| (level >> 8) as u8).collect();
                    return Ok(Raster { samples, channels: self.channels });
                }
                Ok(contrast::to_bytes(&raster))
            }
            _ if matches!(self.colours, Colours::Grey { .. } | Colours::Rgb) => {
                Ok(contrast::to_bytes(&chunks::join(self, decoder, |chunk, _| {
                    chunks::floats(chunk)
                })?))
            }
            _ => Err(Fault::Unsupported("signed or float samples that are not grey or RGB".into())),
        }
    }
}

fn first_value(decoder: &mut Decoder<impl Read + Seek>, tag: Tag) -> Result<Option<u16>, Fault> {
    Ok(decoder.find_tag_unsigned_vec(tag)?.and_then(|values| values.first().copied()))
}

fn check_compression(decoder: &mut Decoder<impl Read + Seek>) -> Result<CompressionMethod, Fault> {
    use CompressionMethod as Method;
    let code = first_value(decoder, Tag::Compression)?.unwrap_or(1);
    let name = match Method::from_u16_exhaustive(code) {
        method @ (Method::None
        | Method::LZW
        | Method::Deflate
        | Method::OldDeflate
        | Method::PackBits
        | Method::ModernJPEG
        | Method::WebP
        | Method::Fax4) => return Ok(method),
        Method::Huffman | Method::Fax3 => "CCITT Group 3".to_owned(),
        Method::JPEG => "old-style JPEG".to_owned(),
        Method::ZSTD => "Zstandard".to_owned(),
        _ if code == 34925 => "LZMA".to_owned(),
        _ => format!("method {code}"),
    };
    Err(Fault::Unsupported(format!("compressed with {name}")))
}

/// Where the strips or tiles lie in the file.
fn chunk_ranges(
    decoder: &mut Decoder<impl Read + Seek>,
) -> Result<Vec<std::ops::Range<u64>>, Fault> {
    let (starts, lengths) = match decoder.get_chunk_type() {
        ChunkType::Strip => (Tag::StripOffsets, Tag::StripByteCounts),
        ChunkType::Tile => (Tag::TileOffsets, Tag::TileByteCounts),
    };
    let (starts, lengths) = (decoder.get_tag_u64_vec(starts)?, decoder.get_tag_u64_vec(lengths)?);
    Ok(starts.into_iter().zip(lengths).map(|(at, length)| at..at.saturating_add(length)).collect())
}

/// The same file in memory, relabelled as bands of grey: of those the crate returns every sample
/// untouched, whatever the colours are.
fn as_plain_samples(
    mut decoder: Decoder<Cursor<Vec<u8>>>,
) -> Result<Decoder<Cursor<Vec<u8>>>, Fault> {
    const SHORT: u16 = 3;
    const BLACK_IS_ZERO: u16 = 1;
    let is_lowest_bit_first = first_value(&mut decoder, Tag::FillOrder)? == Some(2);
    let order = decoder.byte_order();
    let directory = decoder.ifd_pointer().map_or(0, |pointer| pointer.0 as usize);
    let mut bytes = std::mem::take(decoder.inner().get_mut());
    let short = |value: u16| match order {
        ByteOrder::LittleEndian => value.to_le_bytes(),
        ByteOrder::BigEndian => value.to_be_bytes(),
    };

    // A directory is a count and its entries. An entry is a tag, a type, a count and a value.
    let (count_length, word) = if bytes[2..4] == short(43) { (8, 8) } else { (2, 4) };
    let entries = bytes.get_mut(directory + count_length..).unwrap_or_default();
    let tag = short(Tag::PhotometricInterpretation.to_u16());
    if let Some(entry) = entries.chunks_exact_mut(4 + 2 * word).find(|entry| entry[..2] == tag) {
        entry[2..4].copy_from_slice(&short(SHORT));
        entry[4 + word..][..2].copy_from_slice(&short(BLACK_IS_ZERO));
    }

    // The limit of pixels bounds the buffers, where the crate's own would refuse one large strip.
    let mut decoder = Decoder::new(Cursor::new(bytes))?.with_limits(Limits::unlimited());
    // Fax machines fill each byte from its other end, which the crate does not heed. It has read
    // the tags by now, so they may be turned round with the rest.
    if is_lowest_bit_first {
        decoder.inner().get_mut().iter_mut().for_each(|byte| *byte = byte.reverse_bits());
    }
    Ok(decoder)
}

impl From<TiffError> for Fault {
    fn from(error: TiffError) -> Self {
        match error {
            TiffError::IoError(error) => error.into(),
            TiffError::UnsupportedError(error) => Self::Unsupported(error.to_string()),
            TiffError::LimitsExceeded | TiffError::IntSizeError => {
                Self::Unsupported(error.to_string())
            }
            other => Self::Damaged(other.to_string()),
        }
    }
}
