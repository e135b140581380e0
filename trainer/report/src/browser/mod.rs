//! The browser of the worst images, and the list of possible labelling mistakes.
//!
//! The page's script only filters and draws. What each detection counts as is decided here.

mod boxes;
mod classes;
mod picture;
mod suspects;
mod worst;

use railkit_vision::dataset::path_as_text;
use railkit_vision::{Category, Dataset};
use serde::Serialize;

pub(crate) use self::boxes::describe;
use self::picture::Entry;
use self::suspects::Suspects;
use crate::thresholds::Thresholds;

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

/// The names that the images have in results, which are never absolute.
fn file_names(dataset: &Dataset) -> Vec<String> {
    dataset.file_names().iter().map(|name| path_as_text(name)).collect()
}
