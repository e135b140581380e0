//! The browser of the worst images, and the list of possible labelling mistakes.
//!
//! The page's script only filters and draws. What each detection counts as is decided here.

mod boxes;
mod classes;
mod picture;
mod worst;

use railkit_vision::dataset::path_as_text;
use railkit_vision::{Category, Dataset};
use serde::Serialize;

pub(crate) use self::boxes::describe;
use self::picture::Entry;

const LISTED_SUSPECTS: usize = 30;

pub(crate) struct Browser<'a> {
    pub has_boxes: bool,
    /// The script's data, as JSON in which nothing can end its element.
    pub json: String,
    pub embedded: usize,
    pub images: usize,
    pub thresholds: Thresholds,
    pub classes: Vec<(usize, &'a str)>,
    /// The word and the title of each kind of error.
    pub kinds: Vec<(&'static str, &'static str)>,
    pub suspects: Suspects<'a>,
}

/// The scores that a reader can choose between.
#[derive(Clone, Copy)]
pub(crate) struct Thresholds {
    /// 0 and 1, unless another tool's scores lie outside them.
    pub low: f64,
    pub high: f64,
    /// The page leaves out the detections below this, which are most of them.
    pub least: f64,
    /// The one that the page opens with, and that its tables are for.
    pub first: f64,
}

/// Predictions that contradict the labels, and are as confident as most of the right ones.
pub(crate) struct Suspects<'a> {
    pub count: usize,
    /// The most confident ones.
    pub listed: Vec<Suspect<'a>>,
}

pub(crate) struct Suspect<'a> {
    pub image: usize,
    pub file_name: String,
    pub is_embedded: bool,
    /// `None` where there is no label.
    pub label: Option<&'a str>,
    pub predicted: &'a str,
    pub score: f64,
    /// Left, top, width and height, in whole pixels.
    pub bbox: Option<[i64; 4]>,
}

impl<'a> Suspects<'a> {
    fn new(mut all: Vec<Suspect<'a>>) -> Self {
        let count = all.len();
        all.sort_by(|a, b| b.score.total_cmp(&a.score));
        all.truncate(LISTED_SUSPECTS);
        Self { count, listed: all }
    }

    fn images(&self) -> impl Iterator<Item = usize> {
        self.listed.iter().map(|suspect| suspect.image)
    }
}

impl<'a> Browser<'a> {
    fn new<T: Serialize>(
        dataset: &'a Dataset,
        entries: &[Entry<T>],
        thresholds: Thresholds,
        mut suspects: Suspects<'a>,
    ) -> Self {
        #[derive(Serialize)]
        struct Data<'a, T> {
            classes: Vec<&'a str>,
            threshold: f32,
            images: &'a [T],
        }
        let name = |class: &'a Category| class.name.as_str();
        let data = Data {
            classes: dataset.categories().iter().map(name).collect(),
            threshold: thresholds.first as f32,
            images: entries,
        };
        let json = serde_json::to_string(&data).expect("the data has only text keys");
        for suspect in &mut suspects.listed {
            suspect.is_embedded = entries.iter().any(|entry| entry.index == suspect.image);
        }
        let real = dataset.categories().iter().enumerate().filter(|(_, c)| !c.is_placeholder());
        Self {
            has_boxes: false,
            // In JSON a `<` can only be part of a string, where the escape means the same.
            json: json.replace('<', "\\u003c"),
            embedded: entries.len(),
            images: dataset.len(),
            thresholds,
            classes: real.map(|(index, class)| (index, name(class))).collect(),
            kinds: Vec::new(),
            suspects,
        }
    }
}

impl Thresholds {
    /// A range that holds 0, 1 and all `scores`.
    fn around(scores: impl Iterator<Item = f64>, first: f64) -> Self {
        let widen = |(low, high): (f64, f64), score: f64| (low.min(score), high.max(score));
        let (low, high) = scores.fold((0.0, 1.0), widen);
        Self { low: low.floor(), high: high.ceil(), least: low.floor(), first }
    }

    pub fn step(&self) -> f64 {
        (self.high - self.low) / 100.0
    }
}

/// The names that the images have in results, which are never absolute.
fn file_names(dataset: &Dataset) -> Vec<String> {
    dataset.file_names().iter().map(|name| path_as_text(name)).collect()
}

/// The score from which a wrong prediction is suspect: the median of the right ones.
fn confident_from(mut right: Vec<f64>) -> f64 {
    right.sort_by(f64::total_cmp);
    right.get(right.len() / 2).copied().unwrap_or(f64::INFINITY)
}
