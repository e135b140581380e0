//! What a report is made from, and the page that holds its sections.

use askama::Template;
use railkit_vision::Dataset;
use railkit_vision::eval::{BoxErrors, BoxScores};

use crate::boxes::BoxSection;
use crate::browser::Browser;
use crate::chart::Chart;
use crate::classes::ClassSection;
use crate::score::Score;
use crate::{Error, Row, curves};

const SCRIPT: &str = concat!(
    include_str!("../scripts/captions.js"),
    include_str!("../scripts/figures.js"),
    include_str!("../scripts/browser.js"),
    include_str!("../scripts/curves.js"),
);

/// What the page shows. A part that is left empty is left out. All text is plain text.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Report<'a> {
    /// The run's name.
    pub title: String,
    /// The program that writes the page, for [`generator_of`](crate::generator_of).
    pub generator: String,
    /// A few sentences on how it went.
    pub summary: String,
    /// The final figures of each split.
    pub evaluations: Vec<Row>,
    /// Whether those are of the best weights among several.
    pub of_best_weights: bool,
    /// Every row that was logged, for the curves.
    pub log: Vec<Row>,
    /// One split, and what the model said of it.
    pub predictions: Option<(&'a Dataset, Predictions<'a>)>,
    /// The name of that split.
    pub predicted_split: String,
    /// The run's config, without anything that must not be passed on.
    pub config: String,
}

/// What a model said of each image of a data set.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Predictions<'a> {
    /// A detector's boxes, as they were matched and scored.
    Boxes(&'a BoxScores),
    /// For each record, the index of a classifier's most likely class, and that class's score.
    Classes(&'a [Option<(usize, f32)>]),
}

#[derive(Template)]
#[template(path = "page.html")]
struct Page<'a> {
    report: &'a Report<'a>,
    charts: Vec<Chart<'a>>,
    boxes: Option<BoxSection<'a>>,
    classes: Option<ClassSection<'a>>,
    browser: Option<Browser<'a>>,
    script: &'static str,
}

impl Report<'_> {
    /// A page with nothing but its title.
    pub fn new(title: impl Into<String>) -> Self {
        Self { title: title.into(), ..Self::default() }
    }

    /// The whole page. Pictures that cannot be read are left out, with a warning.
    pub fn to_html(&self) -> Result<String, Error> {
        let (charts, boxes, classes, browser) = (curves::charts(&self.log), None, None, None);
        let mut page = Page { report: self, charts, boxes, classes, browser, script: SCRIPT };
        match self.predictions {
            Some((dataset, Predictions::Boxes(scores))) => {
                check_images(dataset, scores.images.len())?;
                let errors = BoxErrors::new(dataset, scores)
                    .ok_or_else(|| Error::OtherLabels(dataset.source().into()))?;
                let section = BoxSection::new(dataset, scores, &errors);
                page.browser =
                    Some(Browser::of_boxes(dataset, scores, &errors, section.thresholds));
                page.boxes = Some(section);
            }
            Some((dataset, Predictions::Classes(answers))) => {
                check_images(dataset, answers.len())?;
                page.classes = Some(ClassSection::new(dataset, answers));
                page.browser = Some(Browser::of_classes(dataset, answers));
            }
            None => {}
        }
        Ok(page.render().map_err(std::fmt::Error::from)?)
    }
}

impl Page<'_> {
    fn figures(row: &Row) -> impl Iterator<Item = (&str, Score)> {
        row.values.iter().map(|(name, value)| (name.as_str(), Score(*value)))
    }
}

fn check_images(dataset: &Dataset, predicted: usize) -> Result<(), Error> {
    if dataset.len() == predicted {
        return Ok(());
    }
    Err(Error::OtherImages { dataset: dataset.source().into(), images: dataset.len(), predicted })
}
