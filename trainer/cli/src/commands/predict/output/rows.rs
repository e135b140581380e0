//! `detections.json`: COCO results with the names of the file and the class in each row.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use railkit_vision::Category;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::super::answer::Answer;
use super::super::input::Picture;
use crate::console::shown;

pub(super) const FILE_NAME: &str = "detections.json";
const OPENING: &str = "[\n";
const CLOSING: &str = "\n]\n";

/// A file that is valid after every picture, since new rows take the place of its closing bracket.
/// It has one row a line, so that `grep` finds an image's results.
pub(super) struct Rows<'a> {
    path: PathBuf,
    categories: &'a [Category],
    /// From the first picture on.
    file: Option<File>,
    /// Where the closing starts.
    end: u64,
}

#[derive(Serialize, Deserialize)]
struct Row {
    image_id: Value,
    file_name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    frame: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    time: Option<f64>,
    category_id: i64,
    category_name: String,
    /// Left, top, width and height; a classifier has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    bbox: Option<[f64; 4]>,
    score: f64,
    /// A classifier's most likely classes, the row's own first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    top_k: Vec<RankedClass>,
}

#[derive(Serialize, Deserialize)]
struct RankedClass {
    category_id: i64,
    category_name: String,
    score: f64,
}

impl<'a> Rows<'a> {
    pub fn new(path: PathBuf, categories: &'a [Category]) -> Self {
        Self { path, categories, file: None, end: OPENING.len() as u64 }
    }

    /// Returns the number of rows.
    pub fn add(&mut self, picture: &Picture, answer: &Answer) -> Result<usize> {
        let ranked = |&(class, score): &(usize, f32)| RankedClass {
            category_id: self.categories[class].id,
            category_name: self.categories[class].name.clone(),
            score: score.into(),
        };
        let row = |best, bbox, top_k| {
            let RankedClass { category_id, category_name, score } = ranked(&best);
            serde_json::to_string(&Row {
                image_id: picture.input.written_id(),
                file_name: picture.input.name.clone(),
                frame: picture.frame.map(|frame| frame.number),
                time: picture.frame.map(|frame| (frame.time * 1e6).round() / 1e6),
                category_id,
                category_name,
                bbox,
                score,
                top_k,
            })
        };
        let rows: Vec<String> = match answer {
            Answer::Objects(found) => (found.iter())
                .map(|one| {
                    row((one.class, one.score), Some(picture.written_box(one.bbox)), Vec::new())
                })
                .collect::<Result<_, _>>()?,
            Answer::Classes(classes) => (classes.iter().take(1))
                .map(|&best| row(best, None, classes.iter().map(ranked).collect()))
                .collect::<Result<_, _>>()?,
        };
        let has_rows = self.end > OPENING.len() as u64;
        let separator = if has_rows && !rows.is_empty() { ",\n" } else { "" };
        self.append(&format!("{separator}{}", rows.join(",\n")), false)?;
        Ok(rows.len())
    }

    pub fn finish(&mut self) -> Result<()> {
        self.append("", true)
    }

    fn append(&mut self, text: &str, syncs: bool) -> Result<()> {
        let failure = || format!("cannot write {}", shown(&self.path));
        let file = match &mut self.file {
            Some(file) => file,
            unopened => {
                let empty = [OPENING, CLOSING].concat();
                railkit_checkpoint::write_atomically(&self.path, empty.as_bytes())?;
                unopened.insert(File::options().write(true).open(&self.path).with_context(failure)?)
            }
        };
        if let Err(cause) = write_at(file, self.end, &[text, CLOSING].concat()) {
            // On a full disk, the earlier rows still have their room.
            _ = write_at(file, self.end, CLOSING)
                .and(file.set_len(self.end + CLOSING.len() as u64));
            return Err(cause).with_context(failure);
        }
        self.end += text.len() as u64;
        if syncs { file.sync_data().with_context(failure) } else { Ok(()) }
    }
}

fn write_at(file: &mut File, place: u64, text: &str) -> io::Result<()> {
    file.seek(SeekFrom::Start(place)).and_then(|_| file.write_all(text.as_bytes()))
}

/// Whether the file starts exactly as [`Rows`] writes it. Other tools' results and a run's do not.
pub(super) fn is_written_by_predict(path: &Path) -> bool {
    const LONGEST_START: u64 = 1 << 24;
    let starts_so = || {
        let file = path.is_file().then(|| File::open(path))?.ok()?;
        let mut lines = BufReader::new(file.take(LONGEST_START)).split(b'\n').map_while(Result::ok);
        let (first, second) = (lines.next()?, lines.next()?);
        let row = second.strip_suffix(b",").unwrap_or(&second);
        let is_row =
            || Some(serde_json::to_vec(&serde_json::from_slice::<Row>(row).ok()?).ok()? == row);
        Some(first == b"[" && if second.is_empty() { lines.next()? == b"]" } else { is_row()? })
    };
    starts_so() == Some(true)
}
