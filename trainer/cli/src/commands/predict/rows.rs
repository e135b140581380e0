//! `detections.json`: COCO results with the names of the file and the class in each row.

use std::path::Path;

use anyhow::{Context, Result};
use railkit_vision::Category;
use serde::Serialize;

use super::Answer;
use super::inputs::Input;

pub(super) struct Rows<'a> {
    /// Each class's id in the results, and its name.
    classes: Vec<(i64, &'a str)>,
    rows: Vec<Row<'a>>,
}

#[derive(Serialize)]
struct Row<'a> {
    image_id: i64,
    file_name: &'a str,
    category_id: i64,
    category_name: &'a str,
    /// Left, top, width and height; a classifier has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    bbox: Option<[f64; 4]>,
    score: f64,
}

impl<'a> Rows<'a> {
    /// With `truth`, the classes get the ids that their names have there.
    pub fn new(model: &'a [Category], truth: Option<&[Category]>) -> Result<Self> {
        let class = |own: &'a Category| {
            let namesake =
                truth.map_or(Some(own), |truth| truth.iter().find(|other| other.name == own.name));
            let namesake = namesake
                .with_context(|| format!("the --gt file lacks the model's class `{}`", own.name))?;
            Ok((namesake.id, own.name.as_str()))
        };
        Ok(Self { classes: model.iter().map(class).collect::<Result<_>>()?, rows: Vec::new() })
    }

    pub fn add(&mut self, input: &'a Input, answer: &Answer) {
        let row = |class: usize, score: f32, bbox| {
            let (category_id, category_name) = self.classes[class];
            Row {
                image_id: input.id,
                file_name: &input.name,
                category_id,
                category_name,
                bbox,
                score: score.into(),
            }
        };
        match answer {
            Answer::Objects(found) => self.rows.extend(
                found.iter().map(|one| row(one.class, one.score, Some(one.bbox.to_xywh()))),
            ),
            Answer::Class(best) => {
                self.rows.extend(best.map(|(class, score)| row(class, score, None)))
            }
        }
    }

    pub fn count(&self) -> usize {
        self.rows.len()
    }

    /// One row a line, so that `grep` finds an image's results.
    pub fn save(&self, file: &Path) -> Result<()> {
        let lines = self.rows.iter().map(serde_json::to_string).collect::<Result<Vec<_>, _>>()?;
        Ok(railkit_checkpoint::write_atomically(
            file,
            format!("[\n{}\n]\n", lines.join(",\n")).as_bytes(),
        )?)
    }
}
