//! Classification: one folder of images for each class.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::dataset::files::{self, name_of, parent_of};
use crate::dataset::scan::data_images;
use crate::dataset::{Dataset, Problem, ProblemKind, Record};

/// A folder whose subfolders are named after the class of the images in them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ClassFolders {
    /// The folder that holds the class folders.
    pub root: PathBuf,
}

impl ClassFolders {
    /// The settings for the class folders in `root`.
    pub fn new(root: impl Into<PathBuf>) -> Self {
        Self { root: root.into() }
    }

    /// Lists the images. Classes are sorted by name and numbered from 0, images from 1.
    pub fn open(&self) -> Result<Dataset> {
        let (loose, images): (Vec<_>, Vec<_>) =
            data_images(&self.root)?.into_iter().partition(|image| parent_of(image) == self.root);
        let mut dataset = classified(&self.root, &self.root, &images)?;
        let detail = "lies in no class folder, so it is left out";
        let left_out = |image: &PathBuf| Problem::new(image, ProblemKind::Unlabelled, detail);
        dataset.problems.extend(loose.iter().map(left_out));
        Ok(dataset)
    }
}

/// Gives each image the class of its folder in `root`.
pub(super) fn classified(source: &Path, root: &Path, images: &[PathBuf]) -> Result<Dataset> {
    let (mut by_class, mut problems) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
    for image in images {
        match (files::undecodable(image), subfolder_of(root, image)) {
            (Some(problem), _) => problems.push(problem),
            (None, Some(folder)) => {
                by_class.entry(name_of(folder)).or_default().push(image.clone())
            }
            (None, None) => {
                problems.push(Problem::new(image, ProblemKind::BadImage, "is in no class folder"))
            }
        }
    }
    let names: Vec<String> = by_class.keys().cloned().collect();
    let images = (by_class.into_values().enumerate())
        .flat_map(|(class, images)| images.into_iter().map(move |image| (class, image)));
    let record = |((class, image), id)| Record { class: Some(class), ..Record::new(id, image) };
    Dataset::from_names(source, names, 0, images.zip(1..).map(record).collect(), problems)
}

pub(super) fn subfolder_of<'a>(root: &Path, image: &'a Path) -> Option<&'a Path> {
    image.ancestors().skip(1).find(|dir| dir.parent() == Some(root))
}
