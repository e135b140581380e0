//! JPEG, through `zune-jpeg` itself: the `image` crate would fill a truncated file up with grey.

use std::io::{self, BufRead, Seek, SeekFrom};

use image::metadata::Orientation;
use zune_jpeg::JpegDecoder;
use zune_jpeg::errors::DecodeErrors;
use zune_jpeg::zune_core::bytestream::{ZByteReaderTrait, ZCursor};
use zune_jpeg::zune_core::options::DecoderOptions;

use super::{Fault, Header};
use crate::Size;

const END_MARKER: [u8; 2] = [0xff, 0xd9];

/// Leaves `file` at the start of the first scan.
pub(super) fn header(file: impl BufRead + Seek) -> Result<Header, Fault> {
    Ok(start(file)?.1)
}

/// Whether the scans, at whose start `file` stands, come to an end. Phones append videos and the
/// like, so the marker need not be last; that of a thumbnail lies before the scans.
pub(super) fn has_end_marker(file: &mut (impl BufRead + Seek)) -> io::Result<bool> {
    let (scans, mut last) = (file.stream_position()?, [0; 2]);
    file.seek(SeekFrom::End(-2))?;
    file.read_exact(&mut last)?;
    if last == END_MARKER {
        return Ok(true);
    }
    let mut rest = Vec::new();
    file.seek(SeekFrom::Start(scans))?;
    file.read_to_end(&mut rest)?;
    Ok(memchr::memmem::find(&rest, &END_MARKER).is_some())
}

pub(super) fn decode(bytes: &[u8], max_pixels: usize) -> Result<(Vec<u8>, Header), Fault> {
    // An interrupted download may end in zeros, which would decode as pixels.
    let length = bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
    let (mut decoder, header) = start(ZCursor::new(&bytes[..length]))?;
    let header = header.within(max_pixels)?;
    let pixels = decoder.decode()?;
    if pixels.len() != header.stored.area() * 3 {
        return Err(Fault::Unsupported("its colours cannot be turned into RGB".into()));
    }
    Ok((pixels, header))
}

fn start<R: ZByteReaderTrait>(reader: R) -> Result<(JpegDecoder<R>, Header), Fault> {
    let options = DecoderOptions::default().set_strict_mode(false);
    let options = options.set_max_width(usize::MAX).set_max_height(usize::MAX);
    let mut decoder = JpegDecoder::new_with_options(reader, options);
    // This makes an early end an error, without strict mode's refusal of harmless stray bytes.
    decoder.set_incremental_mode(true);
    decoder.decode_headers()?;
    let info = decoder.info().ok_or_else(|| Fault::Damaged("it has no frame".into()))?;
    // The crate's name for the sample precision.
    if info.pixel_density > 8 {
        return Err(Fault::Unsupported(format!("samples of {} bits", info.pixel_density)));
    }
    let orientation = decoder.exif().and_then(|exif| Orientation::from_exif_chunk(exif));
    Ok((decoder, Header::new(Size::new(info.width.into(), info.height.into()), orientation)))
}

impl From<DecodeErrors> for Fault {
    fn from(error: DecodeErrors) -> Self {
        match error {
            _ if error.is_recoverable_eof() => Self::Truncated,
            // The crate has no kind of error for a precision that it lacks.
            DecodeErrors::SofError(cause) if cause.starts_with("Unsupported") => {
                Self::Unsupported(cause)
            }
            DecodeErrors::Unsupported(_) => Self::Unsupported(error.to_string()),
            _ => Self::Damaged(error.to_string()),
        }
    }
}
