//! What a file's first and last bytes say of it, and why it may be unusable.

use std::io::{self, BufRead, Read, Seek, SeekFrom};

use image::{ImageError, ImageFormat};

use crate::Size;

const READ: &str = "JPEG, PNG, WebP, TIFF, BMP, GIF or PNM";

/// Formats that we cannot decode and the `image` crate does not know: name, offset and signature.
const UNSUPPORTED_FORMATS: [(&str, usize, &[u8]); 13] = [
    ("HEIC", 4, b"ftyphei"),
    ("HEIF", 4, b"ftypmif1"),
    ("AVIF", 4, b"ftypavi"),
    ("JPEG 2000", 4, b"jP  "),
    ("JPEG 2000", 0, b"\xff\x4f\xff\x51"),
    ("JPEG XL", 4, b"JXL "),
    ("JPEG XL", 0, b"\xff\x0a"),
    ("DICOM", 128, b"DICM"),
    ("Photoshop", 0, b"8BPS"),
    ("PFM", 0, b"Pf\n"),
    ("PFM", 0, b"PF\n"),
    ("PDF", 0, b"%PDF"),
    ("SVG", 0, b"<svg"),
];

/// Why a file of a known format gives no image.
pub(super) enum Fault {
    Truncated,
    Damaged(String),
    /// The file may be sound, but is of this kind, which we cannot decode.
    Unsupported(String),
    TooLarge {
        size: Size,
        max_pixels: usize,
    },
    Io(io::Error),
}

impl Fault {
    pub(super) fn explain(self, format: ImageFormat) -> String {
        let format = name_of(format);
        match self {
            Self::Truncated => format!("the {format} is truncated"),
            Self::Damaged(cause) => format!("the {format} is damaged ({})", cause.trim()),
            Self::Unsupported(kind) => {
                format!("this kind of {format} is unsupported ({}); save it as PNG", kind.trim())
            }
            Self::TooLarge { size, max_pixels } => format!(
                "{size} is over the limit of {max_pixels} pixels, which a loader's `max_pixels` sets"
            ),
            Self::Io(cause) => cause.to_string(),
        }
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::UnexpectedEof => Self::Truncated,
            _ if error.raw_os_error().is_some() => Self::Io(error),
            // Decompressors report bad data in this way.
            _ => Self::Damaged(error.to_string()),
        }
    }
}

impl From<ImageError> for Fault {
    fn from(error: ImageError) -> Self {
        match error {
            ImageError::IoError(error) => error.into(),
            ImageError::Unsupported(error) => Self::Unsupported(error.to_string()),
            ImageError::Limits(error) => Self::Unsupported(error.to_string()),
            other => Self::Damaged(other.to_string()),
        }
    }
}

fn name_of(format: ImageFormat) -> String {
    match format {
        ImageFormat::WebP => "WebP".to_owned(),
        other => format!("{other:?}").to_uppercase(),
    }
}

/// The format of a file that begins with `start`, if it is one that we read.
pub(super) fn format_of(start: &[u8]) -> Result<ImageFormat, String> {
    let unsupported = |name: &str| format!("{name} files are unsupported; save it as {READ}");
    let holds = |at: usize, signature| start.get(at..).is_some_and(|s| s.starts_with(signature));
    if let Some((name, ..)) =
        UNSUPPORTED_FORMATS.iter().find(|&&(_, at, signature)| holds(at, signature))
    {
        return Err(unsupported(name));
    }
    match image::guess_format(start) {
        Ok(format) if format.reading_enabled() => Ok(format),
        Ok(format) => Err(unsupported(&name_of(format))),
        // BigTIFF, in either byte order.
        _ if holds(0, b"II+\0") || holds(0, b"MM\0+") => Ok(ImageFormat::Tiff),
        _ if start.is_empty() => Err("the file is empty".into()),
        _ if holds(0, b"version https://git-lfs") => {
            Err("this is a Git LFS pointer; `git lfs pull` fetches the image".into())
        }
        _ => Err(format!("this is no {READ} image")),
    }
}

/// Refuses the palettes on which the `png` crate panics, and rewinds. Other faults are left to decoding.
pub(super) fn check_png_palette(file: &mut (impl BufRead + Seek)) -> Result<(), Fault> {
    let mut decoder = png::Decoder::new(&mut *file);
    let is_indexed =
        decoder.read_header_info().is_ok_and(|info| info.color_type == png::ColorType::Indexed);
    let reader = is_indexed.then(|| decoder.read_info().ok()).flatten();
    match reader.and_then(|reader| Some(reader.info().palette.as_ref()?.len())) {
        Some(bytes) if !bytes.is_multiple_of(3) || bytes > 3 * 256 => {
            Err(Fault::Damaged(format!("its palette has {bytes} bytes")))
        }
        _ => Ok(file.rewind()?),
    }
}

/// Whether the file has its format's closing bytes, or the length that its header gives.
pub(super) fn ends_as_declared(
    file: &mut (impl Read + Seek),
    format: ImageFormat,
) -> io::Result<bool> {
    let length = file.seek(SeekFrom::End(0))?;
    let mut four_bytes = |at: u64| {
        let mut bytes = [0; 4];
        file.seek(SeekFrom::Start(at))?;
        file.read_exact(&mut bytes).map(|()| bytes)
    };
    let number = |bytes| u64::from(u32::from_le_bytes(bytes));
    Ok(match format {
        // The last chunk's name comes before its checksum.
        ImageFormat::Png => &four_bytes(length.saturating_sub(8))? == b"IEND",
        ImageFormat::Gif => four_bytes(length.saturating_sub(4))?.ends_with(b"\0;"),
        ImageFormat::WebP => number(four_bytes(4)?) + 8 == length,
        ImageFormat::Bmp => number(four_bytes(2)?) == length,
        _ => false,
    })
}
