//! Writing image files.

use std::fs::File;
use std::io::{self, Cursor, Write};
use std::path::Path;

use image::codecs::jpeg::JpegEncoder;
use image::codecs::pnm::{PnmEncoder, PnmSubtype, SampleEncoding};
use image::{ExtendedColorType, ImageFormat, ImageResult};

use crate::{Error, Image, Result, Size};

const JPEG_QUALITY: u8 = 90;

impl Image {
    /// Writes the image in the format that the name's extension says, whole or not at all.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        let failed = |cause| Error::file(path, format!("cannot be written: {cause}"));
        replace(path, &self.encode(path)?).map_err(failed)
    }

    /// The bytes of a file in the format that the extension of `path` says. Nothing is written.
    pub fn encode(&self, path: impl AsRef<Path>) -> Result<Vec<u8>> {
        let path = path.as_ref();
        let bytes =
            ImageFormat::from_path(path).and_then(|format| self.encode_as(format, JPEG_QUALITY));
        bytes.map_err(|cause| Error::file(path, cause))
    }

    /// The bytes of a JPEG file of the image.
    pub fn to_jpeg(&self) -> Result<Vec<u8>> {
        self.to_jpeg_with_quality(JPEG_QUALITY)
    }

    /// As [`Self::to_jpeg`], with a quality from 1 to 100 in place of its 90.
    pub fn to_jpeg_with_quality(&self, quality: u8) -> Result<Vec<u8>> {
        let failed = |cause| Error::Unsuitable(format!("no JPEG of {}: {cause}", self.size()));
        self.encode_as(ImageFormat::Jpeg, quality).map_err(failed)
    }

    fn encode_as(&self, format: ImageFormat, quality: u8) -> ImageResult<Vec<u8>> {
        let (Size { width, height }, pixels) = (self.size(), self.pixels());
        let (mut file, rgb) = (Cursor::new(Vec::new()), ExtendedColorType::Rgb8);
        match format {
            ImageFormat::Jpeg => {
                JpegEncoder::new_with_quality(&mut file, quality).encode(pixels, width, height, rgb)
            }
            // The crate's own choice is PAM, which few programs read.
            ImageFormat::Pnm => PnmEncoder::new(&mut file)
                .with_subtype(PnmSubtype::Pixmap(SampleEncoding::Binary))
                .encode(pixels, width, height, rgb),
            _ => image::write_buffer_with_format(&mut file, pixels, width, height, rgb, format),
        }?;
        Ok(file.into_inner())
    }
}

fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let folder = path.parent().unwrap_or(".".as_ref());
    // Created by hand to get the usual permissions: temporary files are private to their owner.
    let mut partial = (tempfile::Builder::new().suffix(".partial"))
        .make_in(folder, |path| File::create_new(path))?;
    partial.as_file_mut().write_all(bytes)?;
    // A network file system reports a full disk only now.
    partial.as_file().sync_data()?;
    partial.persist(path)?;
    Ok(())
}
