//! Classification: one folder of images for each class.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::files::{image_files, name_of};
use super::{Dataset, Problem, ProblemKind, Record};
use crate::Result;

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
        let (mut by_class, mut problems) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
        for image in image_files(&self.root)? {
            match image.ancestors().skip(1).find(|dir| dir.parent() == Some(&self.root)) {
                Some(folder) => by_class.entry(name_of(folder)).or_default().push(image),
                None => {
                    let detail = "lies in no class folder, so it is left out";
                    problems.push(Problem::new(&image, ProblemKind::Unlabelled, detail));
                }
            }
        }
        let names: Vec<String> = by_class.keys().cloned().collect();
        let images = (by_class.into_values().enumerate())
            .flat_map(|(class, images)| images.into_iter().map(move |image| (class, image)));
        let record = |((class, image), id)| Record { class: Some(class), ..Record::new(id, image) };
        Dataset::from_names(&self.root, names, 0, images.zip(1..).map(record).collect(), problems)
    }
}
