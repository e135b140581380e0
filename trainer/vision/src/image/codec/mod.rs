//! Image files. The format is taken from the content, never from the name.

mod contrast;
mod format;
mod jpeg;
mod raster;
mod tiff;
mod write;

use std::fs::File;
use std::io::{BufRead, BufReader, Cursor, Read, Seek};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, Limits, RgbImage};

use self::format::{Fault, format_of};
use self::raster::{Alpha, Channels, Raster};
use crate::{Error, Image, Result, Size};

/// The most pixels that an image file may have, unless a loader is told otherwise.
pub const MAX_PIXELS: usize = 200_000_000;

impl Image {
    /// Reads an image file as it looks: upright by its EXIF orientation, and with alpha blended.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        decode(path.as_ref(), MAX_PIXELS, |_| true)
    }

    /// As [`Self::open`], for a file's content, such as an upload.
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let job = |file: &mut _, format| to_image(read_pixels(file, format, MAX_PIXELS)?, |_| true);
        with_format(Cursor::new(bytes), job).map_err(Error::Undecodable)
    }
}

/// What a file says before its pixels.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Header {
    pub(crate) stored: Size,
    pub(crate) orientation: Orientation,
}

impl Header {
    pub(crate) fn new(stored: Size, orientation: Option<Orientation>) -> Self {
        Self { stored, orientation: orientation.unwrap_or(Orientation::NoTransforms) }
    }

    /// Whether EXIF turns or mirrors the image.
    pub(crate) fn is_oriented(self) -> bool {
        self.orientation != Orientation::NoTransforms
    }

    pub(crate) fn upright(self) -> Size {
        // EXIF orientations 5 to 8 swap the axes.
        match self.orientation.to_exif() {
            5.. => self.stored.transposed(),
            _ => self.stored,
        }
    }

    fn within(self, max_pixels: usize) -> Result<Self, Fault> {
        if self.stored.area() > max_pixels {
            return Err(Fault::TooLarge { size: self.stored, max_pixels });
        }
        Ok(self)
    }

    /// Labels whose size fits the stored pixels, and not the turned ones, were drawn without EXIF.
    pub(crate) fn is_labelled_upright(self, labelled: Option<Size>) -> bool {
        labelled != Some(self.stored) || self.upright() == self.stored
    }
}

/// The size of an image whose labels, if any, give the `labelled` size, from its header alone.
pub(crate) fn measure(path: &Path, labelled: Option<Size>, max_pixels: usize) -> Result<Size> {
    let header = read(path, |file, format| read_header(file, format)?.within(max_pixels))?;
    Ok(if header.is_labelled_upright(labelled) { header.upright() } else { header.stored })
}

/// The header of a file that is not cut off. Only a file with an unusual end is decoded for that.
pub(crate) fn inspect(path: &Path, max_pixels: usize) -> Result<Header> {
    read(path, |file, format| {
        let header = read_header(file, format)?.within(max_pixels)?;
        let is_whole = match format {
            ImageFormat::Jpeg => jpeg::has_end_marker(file)?,
            ImageFormat::Tiff => tiff::holds_all_chunks(&mut *file)?,
            _ => format::ends_as_declared(file, format)?,
        };
        if !is_whole {
            read_pixels(file, format, max_pixels)?;
        }
        Ok(header)
    })
}

/// The header of a file whose every pixel can be decoded.
pub(crate) fn verify(path: &Path, max_pixels: usize) -> Result<Header> {
    read(path, |file, format| Ok(read_pixels(file, format, max_pixels)?.1))
}

/// Reads an image, and turns it by its EXIF orientation if `upright` says so.
pub(crate) fn decode(
    path: &Path,
    max_pixels: usize,
    upright: impl FnOnce(Header) -> bool,
) -> Result<Image> {
    read(path, |file, format| to_image(read_pixels(file, format, max_pixels)?, upright))
}

fn to_image(
    (pixels, header): (Vec<u8>, Header),
    upright: impl FnOnce(Header) -> bool,
) -> Result<Image, Fault> {
    let Size { width, height } = header.stored;
    let pixels = RgbImage::from_raw(width, height, pixels).ok_or(Fault::Truncated)?;
    let mut image = DynamicImage::from(pixels);
    if upright(header) {
        image.apply_orientation(header.orientation);
    }
    Image::from_rgb(Size::new(image.width(), image.height()), image.into_bytes())
        .ok_or_else(|| Fault::Damaged("it has no pixels".into()))
}

/// Opens a file for `job`, and names the file and its format in any error.
fn read<T>(
    path: &Path,
    job: impl FnOnce(&mut BufReader<File>, ImageFormat) -> Result<T, Fault>,
) -> Result<T> {
    let unreadable = |cause| Error::file(path, cause);
    // Opening a named pipe would wait for its writer.
    if !path.metadata().map_err(unreadable)?.is_file() {
        return Err(Error::file(path, "this is no regular file, but a pipe, device or folder"));
    }
    let file = BufReader::new(File::open(path).map_err(unreadable)?);
    with_format(file, job).map_err(|cause| Error::file(path, cause))
}

/// Tells the format of `file` for `job`, and puts any fault into words.
fn with_format<F: BufRead + Seek, T>(
    mut file: F,
    job: impl FnOnce(&mut F, ImageFormat) -> Result<T, Fault>,
) -> Result<T, String> {
    let format = format_of(file.fill_buf().map_err(|cause| cause.to_string())?)?;
    // One file that makes another crate's decoder panic must not end a run. The decoder is not used again.
    let outcome = catch_unwind(AssertUnwindSafe(|| job(&mut file, format)));
    let outcome = outcome.unwrap_or_else(|_| Err(Fault::Damaged("its decoder fails on it".into())));
    outcome.map_err(|mut fault| {
        // These formats' decoders do not tell an early end from other damage.
        if matches!((&fault, format), (Fault::Damaged(_), ImageFormat::WebP | ImageFormat::Gif))
            && format::ends_as_declared(&mut file, format).is_ok_and(|whole| !whole)
        {
            fault = Fault::Truncated;
        }
        fault.explain(format)
    })
}

fn read_header(file: &mut BufReader<File>, format: ImageFormat) -> Result<Header, Fault> {
    match format {
        ImageFormat::Jpeg => jpeg::header(file),
        ImageFormat::Tiff => tiff::header(file),
        _ => Ok(start(file, format)?.1),
    }
}

/// The RGB bytes, in the stored orientation.
fn read_pixels(
    file: &mut (impl Read + Seek),
    format: ImageFormat,
    max_pixels: usize,
) -> Result<(Vec<u8>, Header), Fault> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    match format {
        ImageFormat::Jpeg => jpeg::decode(&bytes, max_pixels),
        ImageFormat::Tiff => tiff::decode(bytes, max_pixels),
        _ => {
            let (mut decoder, header) = start(Cursor::new(&bytes), format)?;
            let header = header.within(max_pixels)?;
            // Our limit of pixels replaces the crate's budget of bytes, which is lower.
            decoder.set_limits(Limits::no_limits())?;
            Ok((to_rgb(DynamicImage::from_decoder(decoder)?), header))
        }
    }
}

/// A decoder for the formats that the `image` crate reads in all their forms.
fn start<'a>(
    mut reader: impl BufRead + Seek + 'a,
    format: ImageFormat,
) -> Result<(impl ImageDecoder + 'a, Header), Fault> {
    if format == ImageFormat::Png {
        format::check_png_palette(&mut reader)?;
    }
    let mut decoder = ImageReader::with_format(reader, format).into_decoder()?;
    let (width, height) = decoder.dimensions();
    // Broken EXIF leaves the pixels usable. Some writers keep the prefix that JPEG gives it.
    let exif = decoder.exif_metadata().ok().flatten().unwrap_or_default();
    let orientation = Orientation::from_exif_chunk(exif.strip_prefix(b"Exif\0\0").unwrap_or(&exif));
    Ok((decoder, Header::new(Size::new(width, height), orientation)))
}

/// The RGB bytes of what the `image` crate has decoded.
fn to_rgb(image: DynamicImage) -> Vec<u8> {
    let colour = image.color();
    let channels = Channels {
        count: colour.channel_count().into(),
        colours: if colour.has_color() { 3 } else { 1 },
        alpha: if colour.has_alpha() { Alpha::Straight } else { Alpha::None },
    };
    let samples = match image {
        DynamicImage::ImageLuma16(image) => image.into_raw(),
        DynamicImage::ImageLumaA16(image) => image.into_raw(),
        DynamicImage::ImageRgb16(image) => image.into_raw(),
        DynamicImage::ImageRgba16(image) => image.into_raw(),
        // Only TIFF has floats, and it comes another way.
        bytes => return Raster { samples: bytes.into_bytes(), channels }.blended(),
    };
    contrast::to_bytes(&Raster { samples, channels }).blended()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_decoder_that_panics_is_an_error() {
        let outcome = with_format::<_, ()>(Cursor::new(b"BM"), |_, _| panic!("in a decoder"));
        assert_eq!(outcome.unwrap_err(), "the BMP is damaged (its decoder fails on it)");
    }
}
