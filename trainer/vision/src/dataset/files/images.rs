//! Which files are images, by their names.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::names::has_extension;
use super::text::start_of;
use super::walk::files_below;
use crate::Result;
use crate::error::{Problem, ProblemKind};

pub const IMAGE_EXTENSIONS: &[&str] =
    &["jpg", "jpeg", "png", "webp", "bmp", "tif", "tiff", "jfif", "jpe", "mpo"];

/// Pictures that are read only if no converted copy lies beside them.
const RARE_EXTENSIONS: &[&str] = &["gif", "ppm", "pgm", "pbm", "pnm"];

/// Pictures that cannot be decoded. They are listed all the same, so that they are named.
const UNDECODED_EXTENSIONS: &[&str] = &[
    "heic", "heif", "hif", "avif", "jxl", "jp2", "tga", "exr", "dcm", "dng", "cr2", "cr3", "nef",
    "arw", "orf", "raf", "rw2", "pef", "srw",
];

/// The image files in and below `dir`, sorted, without hidden ones such as `._*`.
///
/// Photos that cannot be decoded, such as HEIC, are among them, unless a converted copy lies beside.
pub fn image_files(dir: &Path) -> Result<Vec<PathBuf>> {
    Ok(images_among(files_below(dir, |_| true)?))
}

pub fn images_among(mut files: Vec<PathBuf>) -> Vec<PathBuf> {
    files.retain(|file| is_image(file));
    let is_usual = |file: &Path| has_extension(file, IMAGE_EXTENSIONS);
    if !files.iter().all(|file| is_usual(file)) {
        let usual: HashSet<_> =
            files.iter().filter(|f| is_usual(f)).map(|file| file.with_extension("")).collect();
        files.retain(|file| is_usual(file) || !usual.contains(&file.with_extension("")));
    }
    files
}

/// Whether the name is that of an image, be its format one that can be decoded or not.
pub fn is_image(path: &Path) -> bool {
    [IMAGE_EXTENSIONS, RARE_EXTENSIONS, UNDECODED_EXTENSIONS]
        .iter()
        .any(|kind| has_extension(path, kind))
}

/// The problem with a photo whose format cannot be decoded.
pub fn undecodable(image: &Path) -> Option<Problem> {
    // Browsers save JPEG files under such names.
    let is_misnamed = || {
        let start = start_of(image, 8);
        start.starts_with(b"\xff\xd8\xff") || start.starts_with(b"\x89PNG")
    };
    (has_extension(image, UNDECODED_EXTENSIONS) && !is_misnamed()).then(|| {
        let format = image.extension().unwrap_or_default().to_ascii_uppercase();
        let detail =
            format!("{} images cannot be read; convert it to JPEG or PNG", format.display());
        Problem::new(image, ProblemKind::BadImage, detail)
    })
}
