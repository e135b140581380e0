//! Telling which program has written a page.

use std::fs::File;
use std::io::Read;
use std::path::Path;

/// How `head.html` starts.
const OPENING: &str =
    "<!DOCTYPE html>\n<html lang=en>\n<meta charset=utf-8>\n<meta name=generator content=\"";

/// The `generator` of the [`Report`](crate::Report) or [`Comparison`](crate::Comparison) in `file`,
/// if it holds one. A program can so replace its own pages and no others.
pub fn generator_of(file: &Path) -> Option<String> {
    let mut start = Vec::new();
    // Opening a named pipe would wait for a writer.
    file.is_file().then(|| File::open(file))?.ok()?.take(512).read_to_end(&mut start).ok()?;
    // Git may have given the templates Windows's line ends.
    let start = String::from_utf8_lossy(&start).replace('\r', "");
    Some(start.strip_prefix(OPENING)?.split_once('"')?.0.to_owned())
}
