//! `detections.json`: COCO results with the names of the file and the class in each row.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::Result;
use railkit_vision::dataset::Record;
use railkit_vision::{BBox, Category, Detection, Mapping, Size};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::answer::Answer;
use super::input::Input;

pub(super) const FILE_NAME: &str = "detections.json";
/// Between two saves the work runs this many times as long as the last save took.
const WORK_PER_SAVE: u32 = 20;
const OPENING: &str = "[\n";
const CLOSING: &str = "\n]\n";

pub(super) struct Rows {
    file: PathBuf,
    /// Each of the model's classes as the results call it.
    categories: Vec<Category>,
    /// The file so far, without its closing. One row a line, so that `grep` finds an image's results.
    text: String,
    count: usize,
    next_save: Instant,
}

#[derive(Serialize, Deserialize)]
struct Row {
    image_id: Value,
    file_name: String,
    category_id: i64,
    category_name: String,
    /// Left, top, width and height; a classifier has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    bbox: Option<[f64; 4]>,
    score: f64,
}

impl Rows {
    pub fn new(file: PathBuf, categories: Vec<Category>) -> Self {
        Self { file, categories, text: OPENING.to_owned(), count: 0, next_save: Instant::now() }
    }

    /// `size` is that of the image that `answer` is for.
    pub fn add(&mut self, input: &Input, size: Size, answer: &Answer) -> Result<()> {
        let to_labels = Mapping::stretching(size, input.labelled_size().unwrap_or(size));
        let found: Vec<_> = match answer {
            Answer::Objects(found) => (found.iter())
                .map(|one| (one.class, one.score, Some(to_labels.bbox(one.bbox).to_xywh())))
                .collect(),
            Answer::Class(best) => {
                best.iter().map(|&(class, score)| (class, score, None)).collect()
            }
        };
        for (class, score, bbox) in found {
            let row = Row {
                image_id: input.record.as_ref().map_or(input.id.into(), Record::written_id),
                file_name: input.name.clone(),
                category_id: self.categories[class].id,
                category_name: self.categories[class].name.clone(),
                bbox,
                score: score.into(),
            };
            self.text += if self.count > 0 { ",\n" } else { "" };
            self.text += &serde_json::to_string(&row)?;
            self.count += 1;
        }
        Ok(())
    }

    pub fn count(&self) -> usize {
        self.count
    }

    /// Saves as often as costs little, so that a killed process loses little.
    pub fn save_if_due(&mut self) -> Result<()> {
        if Instant::now() >= self.next_save { self.save() } else { Ok(()) }
    }

    pub fn save(&mut self) -> Result<()> {
        let started = Instant::now();
        self.text += CLOSING;
        let saved = railkit_checkpoint::write_atomically(&self.file, self.text.as_bytes());
        self.text.truncate(self.text.len() - CLOSING.len());
        self.next_save = Instant::now() + started.elapsed() * WORK_PER_SAVE;
        Ok(saved?)
    }
}

/// Whether the file starts exactly as [`Rows`] writes it. Other tools' results and a run's do not.
pub(super) fn is_written_by_predict(path: &Path) -> bool {
    const LONGEST_START: u64 = 1 << 16;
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

/// The answers in the file of an earlier call by image name, if they are all of these classes.
pub(super) fn read_answers(
    path: &Path,
    categories: &[Category],
) -> Option<HashMap<String, Answer>> {
    let text = is_written_by_predict(path).then(|| fs::read(path))?.ok()?;
    let class_of: HashMap<_, _> = categories.iter().map(|class| &class.name).zip(0..).collect();
    let mut answers = HashMap::new();
    for row in serde_json::from_slice::<Vec<Row>>(&text).ok()? {
        let (class, score) = (*class_of.get(&row.category_name)?, row.score as f32);
        match (answers.entry(row.file_name).or_insert(Answer::Objects(Vec::new())), row.bbox) {
            (Answer::Objects(found), Some(bbox)) => {
                found.push(Detection::new(BBox::from_xywh(bbox), class, score))
            }
            (answer, _) => *answer = Answer::Class(Some((class, score))),
        }
    }
    Some(answers)
}
