//! Image files. The format is taken from the content, never from the name.

use std::fs::File;
use std::io::{BufRead, BufReader, Cursor, Seek};
use std::path::Path;

use image::codecs::jpeg::JpegEncoder;
use image::metadata::Orientation;
use image::{DynamicImage, ExtendedColorType, ImageDecoder, ImageFormat, ImageReader, RgbImage};
use zune_jpeg::JpegDecoder;
use zune_jpeg::zune_core::bytestream::{ZByteReaderTrait, ZCursor};
use zune_jpeg::zune_core::options::DecoderOptions;

use crate::{Error, Image, Result, Size};

/// The most pixels that an image file may have, unless a loader is told otherwise.
pub const MAX_PIXELS: usize = 200_000_000;

const JPEG_QUALITY: u8 = 90;

type Cause = Box<dyn std::error::Error>;

impl Image {
    /// Reads a JPEG, PNG, WebP, TIFF or BMP file, and turns it upright by its EXIF orientation.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        decode(path.as_ref(), None, MAX_PIXELS)
    }

    /// Writes the image in the format that the name's extension says.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let (path, size) = (path.as_ref(), self.size());
        if ImageFormat::from_path(path).is_ok_and(|format| format == ImageFormat::Jpeg) {
            return std::fs::write(path, self.to_jpeg()?).map_err(|cause| Error::file(path, cause));
        }
        image::save_buffer(path, self.pixels(), size.width, size.height, ExtendedColorType::Rgb8)
            .map_err(|cause| Error::file(path, cause))
    }

    /// The bytes of a JPEG file of the image.
    pub fn to_jpeg(&self) -> Result<Vec<u8>> {
        let (mut bytes, size) = (Vec::new(), self.size());
        JpegEncoder::new_with_quality(&mut bytes, JPEG_QUALITY)
            .encode(self.pixels(), size.width, size.height, ExtendedColorType::Rgb8)
            .map_err(|cause| Error::Unsuitable(format!("no JPEG of {size}: {cause}")))?;
        Ok(bytes)
    }
}

/// What a file says before its pixels.
struct Header {
    stored: Size,
    orientation: Orientation,
}

impl Header {
    /// Labels whose size fits the stored pixels, and not the turned ones, were drawn without EXIF.
    fn new(stored: Size, orientation: Orientation, labelled: Option<Size>) -> Self {
        let header = Self { stored, orientation };
        if labelled == Some(stored) && header.upright() != stored {
            return Self { stored, orientation: Orientation::NoTransforms };
        }
        header
    }

    fn upright(&self) -> Size {
        // EXIF orientations 5 to 8 swap the axes.
        match self.orientation.to_exif() {
            5.. => Size::new(self.stored.height, self.stored.width),
            _ => self.stored,
        }
    }

    fn within(self, max_pixels: usize) -> Result<Self, Cause> {
        if self.stored.area() > max_pixels {
            return Err(format!("{} is over the limit of {max_pixels} pixels", self.stored).into());
        }
        Ok(self)
    }
}

/// The size that [`decode`] would give, from the file's header alone.
pub(crate) fn measure(path: &Path, labelled: Option<Size>, max_pixels: usize) -> Result<Size> {
    let read = || -> Result<Size, Cause> {
        let mut file = BufReader::new(File::open(path)?);
        let header = match format_of(file.fill_buf()?)? {
            ImageFormat::Jpeg => start_jpeg(file, labelled)?.1,
            format => start_other(file, format, labelled)?.1,
        };
        Ok(header.within(max_pixels)?.upright())
    };
    read().map_err(|cause| Error::file(path, cause))
}

/// Reads an image whose labels, if any, were drawn on a picture of the `labelled` size.
pub(crate) fn decode(path: &Path, labelled: Option<Size>, max_pixels: usize) -> Result<Image> {
    let read = || -> Result<Image, Cause> {
        let bytes = std::fs::read(path)?;
        let (mut image, header) = match format_of(&bytes)? {
            ImageFormat::Jpeg => {
                let (mut decoder, header) = start_jpeg(ZCursor::new(&bytes), labelled)?;
                let header = header.within(max_pixels)?;
                let pixels = decoder.decode().map_err(jpeg_fault)?;
                let image = RgbImage::from_raw(header.stored.width, header.stored.height, pixels);
                (image.ok_or("the JPEG's colours cannot be turned into RGB")?.into(), header)
            }
            format => {
                let (decoder, header) = start_other(Cursor::new(&bytes), format, labelled)?;
                let header = header.within(max_pixels)?;
                let damaged = |cause| format!("the image is truncated or damaged ({cause})");
                (DynamicImage::from_decoder(decoder).map_err(damaged)?, header)
            }
        };
        image.apply_orientation(header.orientation);
        Ok(Image::from_rgb(header.upright(), image.into_rgb8().into_raw())
            .ok_or("the image has no pixels")?)
    };
    read().map_err(|cause| Error::file(path, cause))
}

fn format_of(start: &[u8]) -> Result<ImageFormat, Cause> {
    match image::guess_format(start) {
        Ok(format) if format.reading_enabled() => Ok(format),
        _ if start.is_empty() => Err("the file is empty".into()),
        _ if start.starts_with(b"version https://git-lfs") => {
            Err("this is a Git LFS pointer; `git lfs pull` fetches the image".into())
        }
        _ => Err("this is no JPEG, PNG, WebP, TIFF or BMP image".into()),
    }
}

fn start_jpeg<R: ZByteReaderTrait>(
    reader: R,
    labelled: Option<Size>,
) -> Result<(JpegDecoder<R>, Header), Cause> {
    let options = DecoderOptions::default().set_strict_mode(false);
    let options = options.set_max_width(usize::MAX).set_max_height(usize::MAX);
    let mut decoder = JpegDecoder::new_with_options(reader, options);
    // This makes an early end an error, without strict mode's refusal of harmless stray bytes.
    decoder.set_incremental_mode(true);
    decoder.decode_headers().map_err(jpeg_fault)?;
    let (width, height) = decoder.dimensions().ok_or("the JPEG has no frame")?;
    let orientation = decoder.exif().and_then(|exif| Orientation::from_exif_chunk(exif));
    let stored = Size::new(width.try_into()?, height.try_into()?);
    Ok((decoder, Header::new(stored, orientation.unwrap_or(Orientation::NoTransforms), labelled)))
}

fn jpeg_fault(error: zune_jpeg::errors::DecodeErrors) -> String {
    if error.is_recoverable_eof() {
        return "the JPEG is truncated".to_owned();
    }
    format!("the JPEG is damaged ({})", error.to_string().trim())
}

fn start_other<'a>(
    reader: impl BufRead + Seek + 'a,
    format: ImageFormat,
    labelled: Option<Size>,
) -> Result<(impl ImageDecoder + 'a, Header), Cause> {
    let mut decoder = ImageReader::with_format(reader, format)
        .into_decoder()
        .map_err(|cause| format!("the image is truncated, damaged or too large ({cause})"))?;
    let (width, height) = decoder.dimensions();
    let header = Header::new(Size::new(width, height), decoder.orientation()?, labelled);
    Ok((decoder, header))
}
