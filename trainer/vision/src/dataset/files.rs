//! Finding and reading the files that labels speak of, on whatever system they were written.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::path::{Component, Path, PathBuf};

use encoding_rs_io::DecodeReaderBytesBuilder;
use unicode_normalization::UnicodeNormalization;
use walkdir::{DirEntry, WalkDir};

use super::{Problem, ProblemKind};
use crate::{Error, Result};

pub(super) const IMAGE_EXTENSIONS: &[&str] =
    &["jpg", "jpeg", "png", "webp", "bmp", "tif", "tiff", "jfif", "jpe", "mpo"];

/// Pictures that cannot be decoded. They are listed all the same, so that they are named.
const UNDECODED_EXTENSIONS: &[&str] = &[
    "heic", "heif", "hif", "avif", "jxl", "jp2", "gif", "ppm", "pgm", "pbm", "pnm", "tga", "exr",
    "dcm", "dng", "cr2", "cr3", "nef", "arw", "orf", "raf", "rw2", "pef", "srw",
];

/// No system opens a longer path.
pub(super) const MAX_PATH_BYTES: usize = 4096;

/// The image files in and below `dir`, sorted, without hidden ones such as `._*`.
///
/// Photos that cannot be decoded, such as HEIC, are among them, unless a converted copy lies beside.
pub fn image_files(dir: &Path) -> Result<Vec<PathBuf>> {
    Ok(images_among(files_below(dir, |_| true)?))
}

pub(super) fn images_among(mut files: Vec<PathBuf>) -> Vec<PathBuf> {
    files.retain(|file| is_image(file));
    if files.iter().any(|file| has_extension(file, UNDECODED_EXTENSIONS)) {
        let is_decoded = |file: &Path| has_extension(file, IMAGE_EXTENSIONS);
        let decoded: HashSet<_> =
            files.iter().filter(|f| is_decoded(f)).map(|file| file.with_extension("")).collect();
        files.retain(|file| is_decoded(file) || !decoded.contains(&file.with_extension("")));
    }
    files
}

/// Whether the name is that of an image, be its format one that can be decoded or not.
pub fn is_image(path: &Path) -> bool {
    has_extension(path, IMAGE_EXTENSIONS) || has_extension(path, UNDECODED_EXTENSIONS)
}

/// The problem with a photo whose format cannot be decoded.
pub(super) fn undecodable(image: &Path) -> Option<Problem> {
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

/// The visible files in `dir` and in the folders to `enter` below it, sorted.
pub(super) fn files_below(dir: &Path, enter: fn(&Path) -> bool) -> Result<Vec<PathBuf>> {
    walk(dir, usize::MAX, enter).filter_map(|entry| file_of(entry).transpose()).collect()
}

/// The path of a file or a dangling link, which stands for a missing file. Pipes would block.
pub(super) fn file_of(entry: walkdir::Result<DirEntry>) -> Result<Option<PathBuf>> {
    match entry {
        Ok(entry) => Ok(entry.file_type().is_file().then(|| entry.into_path())),
        Err(error) => match (error.path(), error.io_error()) {
            (Some(path), Some(_)) if error.depth() > 0 && !path.is_dir() => Ok(Some(path.into())),
            (path, Some(cause)) => Err(Error::file(path.unwrap_or(Path::new("")), cause)),
            // A link to a folder above, whose files are listed anyway.
            (_, None) => Ok(None),
        },
    }
}

/// The visible files and folders down to `depth` below `dir`, sorted, in the folders to `enter`.
pub(super) fn walk(
    dir: &Path,
    depth: usize,
    enter: fn(&Path) -> bool,
) -> impl Iterator<Item = walkdir::Result<DirEntry>> {
    const SYSTEM_FOLDERS: [&str; 4] = ["__MACOSX", "@eaDir", "$RECYCLE.BIN", "lost+found"];
    let visible = move |entry: &DirEntry| {
        let name = entry.file_name();
        let hidden =
            name.as_encoded_bytes().starts_with(b".") || SYSTEM_FOLDERS.iter().any(|n| name == *n);
        entry.depth() == 0 || (!hidden && (!entry.file_type().is_dir() || enter(entry.path())))
    };
    let walk = WalkDir::new(dir).follow_links(true).max_depth(depth).sort_by_file_name();
    walk.into_iter().filter_entry(visible)
}

pub(super) fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|own| extensions.iter().any(|one| own.eq_ignore_ascii_case(one)))
}

/// The last part of `path` as text. A byte that is not UTF-8 becomes `\xe4`, so names stay apart.
pub(super) fn name_of(path: &Path) -> String {
    let chunks = path.file_name().unwrap_or_default().as_encoded_bytes().utf8_chunks();
    let text = |chunk: std::str::Utf8Chunk| {
        chunk
            .valid()
            .nfc()
            .chain(chunk.invalid().escape_ascii().map(char::from))
            .collect::<String>()
    };
    chunks.map(text).collect()
}

pub(super) fn stem_of(path: &Path) -> String {
    name_of(Path::new(path.file_stem().unwrap_or_default()))
}

pub(super) fn parent_of(path: &Path) -> &Path {
    path.parent().unwrap_or(Path::new(""))
}

/// The deepest folder that holds all of `files`.
pub(super) fn common_folder<'a>(files: impl IntoIterator<Item = &'a PathBuf>) -> PathBuf {
    let both = |common: &'a Path, dir: &'a Path| {
        common.ancestors().find(|above| dir.starts_with(above)).unwrap_or(Path::new(""))
    };
    files.into_iter().map(|file| parent_of(file)).reduce(both).unwrap_or(Path::new("")).to_owned()
}

/// The file's bytes without a byte order mark, and as UTF-8 if that mark says UTF-16.
fn open_text(path: &Path) -> std::io::Result<impl Read> {
    Ok(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(File::open(path)?))
}

/// Up to `bytes` of a file's start; nothing if it cannot be read.
pub(super) fn start_of(file: &Path, bytes: u64) -> Vec<u8> {
    let mut start = Vec::with_capacity(bytes.min(4096) as usize);
    if file.is_file() {
        // Whoever needs the file reads it again, and reports the error.
        let _ = open_text(file).and_then(|text| text.take(bytes).read_to_end(&mut start));
    }
    start
}

fn read_bytes(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(path.metadata().map_or(0, |file| file.len() as usize));
    let read = open_text(path).and_then(|mut text| text.read_to_end(&mut bytes));
    read.map_err(|cause| Error::file(path, cause))?;
    Ok(bytes)
}

/// The text of a UTF-8 file, or of a UTF-16 file with a byte order mark.
pub(crate) fn read_text(path: &Path) -> Result<String> {
    String::from_utf8(read_bytes(path)?).map_err(|error| {
        let before = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        let line = before.split(|&byte| byte == b'\n').count();
        Error::file(path, format!("line {line} is not UTF-8; save the file in that encoding"))
    })
}

/// A file's trimmed lines, without the blank ones.
pub(super) fn read_lines(path: &Path) -> Result<Vec<String>> {
    let text = read_text(path)?;
    let lines = text.split(['\n', '\r']).map(str::trim).filter(|line| !line.is_empty());
    Ok(lines.map(str::to_owned).collect())
}

/// Like [`read_lines`], for a list of file names, which need not be UTF-8.
pub(super) fn read_names(list: &Path) -> Result<Vec<Vec<u8>>> {
    let bytes = read_bytes(list)?;
    let lines = bytes.split(|byte| b"\r\n".contains(byte)).map(<[u8]>::trim_ascii);
    let name = |line: &[u8]| {
        if line.len() > MAX_PATH_BYTES {
            let start = quoted(&String::from_utf8_lossy(line));
            return Err(Error::file(list, format!("{start} is too long for a file's name")));
        }
        Ok(line.to_vec())
    };
    lines.filter(|line| !line.is_empty()).map(name).collect()
}

/// The paths in a text file with one a line, as they are written. Quotes around one are dropped.
pub fn listed_paths(list: &Path) -> Result<Vec<PathBuf>> {
    // Windows' "Copy as path" adds them.
    let unquoted = |name: &[u8]| match name {
        [b'"', inner @ .., b'"'] => written_path(inner),
        _ => written_path(name),
    };
    Ok(read_names(list)?.iter().map(|name| unquoted(name)).collect())
}

/// The path that a label file means by `name`, whichever slash it uses.
pub(super) fn written_path(name: &[u8]) -> PathBuf {
    let name: Vec<u8> = name.iter().map(|&byte| if byte == b'\\' { b'/' } else { byte }).collect();
    #[cfg(unix)]
    return <std::ffi::OsString as std::os::unix::ffi::OsStringExt>::from_vec(name).into();
    #[cfg(not(unix))]
    return String::from_utf8_lossy(&name).into_owned().into();
}

/// The start of a user's text, in quotes and escaped.
pub(super) fn quoted(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}

/// A number in a label file.
pub(super) fn parse_number(word: &str) -> Result<f64, String> {
    match word.parse::<f64>() {
        Ok(number) if number.is_finite() => Ok(number),
        _ if word.contains(',') => Err(format!(
            "{} has a comma; write decimals with a point, and no separators",
            quoted(word)
        )),
        _ => Err(format!("{} is not a number", quoted(word))),
    }
}

/// A class name as it is compared: trimmed, and with one encoding of accents.
pub(super) fn class_name(name: &str) -> String {
    name.trim().nfc().collect()
}

/// What remains of a name once letter case and the encoding of accents are set aside.
pub(super) fn folded(name: &str) -> String {
    if name.is_ascii() { name.to_ascii_lowercase() } else { name.to_lowercase().nfc().collect() }
}

/// [`folded`] for a file's name, whose bytes that are not UTF-8 stay as they are.
pub(super) fn name_key(name: &OsStr) -> Vec<u8> {
    let mut key = Vec::with_capacity(name.len());
    for chunk in name.as_encoded_bytes().utf8_chunks() {
        key.extend(folded(chunk.valid()).bytes().chain(chunk.invalid().iter().copied()));
    }
    key
}

/// Looks names up as Windows and macOS would. Each folder is listed at most once.
#[derive(Default)]
pub(super) struct Finder {
    listings: HashMap<PathBuf, HashMap<Vec<u8>, PathBuf>>,
}

impl Finder {
    /// The existing file or folder that `name` means, seen from `dir`.
    pub(super) fn find(&mut self, dir: &Path, name: &str) -> Option<PathBuf> {
        self.find_path(dir, &written_path(name.as_bytes()))
    }

    pub(super) fn find_path(&mut self, dir: &Path, name: &Path) -> Option<PathBuf> {
        let mut plain = dir.to_owned();
        plain.extend(name.components().filter(|part| *part != Component::CurDir));
        if plain.metadata().is_ok_and(|found| found.is_file() || found.is_dir()) {
            return Some(plain);
        }
        let mut parts = name.iter().filter(|&part| part != "/" && part != ".");
        parts.try_fold(dir.to_owned(), |dir, part| self.listing(&dir).get(&name_key(part)).cloned())
    }

    /// Like `find`, but also drops leading folders of `name`: they may be another machine's.
    pub(super) fn find_moved(&mut self, dir: &Path, name: &str) -> Option<PathBuf> {
        self.find_moved_path(dir, &written_path(name.as_bytes()))
    }

    pub(super) fn find_moved_path(&mut self, dir: &Path, name: &Path) -> Option<PathBuf> {
        let mut tail = name.components();
        while (1..=MAX_PATH_BYTES).contains(&tail.as_path().as_os_str().len()) {
            if let Some(found) = self.find_path(dir, tail.as_path()) {
                return Some(found);
            }
            tail.next();
        }
        None
    }

    fn listing(&mut self, dir: &Path) -> &HashMap<Vec<u8>, PathBuf> {
        self.listings.entry(dir.to_owned()).or_insert_with(|| {
            let from_here = Path::new(".").join(dir);
            let usable = |e: &DirEntry| {
                e.depth() == 1 && (e.file_type().is_file() || e.file_type().is_dir())
            };
            let entries = walk(&from_here, 1, |_| true).flatten().filter(usable);
            entries.map(|e| (name_key(e.file_name()), dir.join(e.file_name()))).collect()
        })
    }
}
