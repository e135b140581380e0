//! Classification: one folder of images for each class.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::dataset::files::{self, name_of, parent_of};
use crate::dataset::layout::split_lists::{self, SplitList};
use crate::dataset::layout::{ILLUSTRATIONS, Listing, Part, Reading, data_images, is_image_folder};
use crate::dataset::{Dataset, LabelFormat, Problem, ProblemKind, Record, Split};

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
fn classified(source: &Path, root: &Path, images: &[PathBuf]) -> Result<Dataset> {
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

fn subfolder_of<'a>(root: &Path, image: &'a Path) -> Option<&'a Path> {
    image.ancestors().skip(1).find(|dir| dir.parent() == Some(root))
}

/// A folder, with the sorted images in and below it.
#[derive(Clone, Copy)]
struct Tree<'a> {
    path: &'a Path,
    images: &'a [PathBuf],
}

impl<'a> Tree<'a> {
    fn subfolders(self) -> Vec<Self> {
        let folder = |image: &'a PathBuf| subfolder_of(self.path, image);
        let runs =
            self.images.chunk_by(|a, b| subfolder_of(self.path, a) == subfolder_of(self.path, b));
        runs.filter_map(|images| Some(Self { path: folder(&images[0])?, images })).collect()
    }

    fn name(self) -> &'a Path {
        Path::new(self.path.file_name().unwrap_or_default())
    }

    /// Passes through folders that only wrap the classes, as in `train/train/cat` and `images/cat`.
    fn unwrapped(self, is_class: &dyn Fn(Self) -> bool) -> Self {
        let subfolders = self.subfolders();
        let mut wrappers = subfolders.iter().filter(|folder| {
            (subfolders.len() == 1 || is_image_folder(folder.name().as_os_str()))
                && !is_class(**folder)
                && !folder.subfolders().is_empty()
        });
        wrappers.next().map_or(self, |wrapper| wrapper.unwrapped(is_class))
    }

    fn loose_images(self) -> usize {
        self.images.iter().filter(|image| parent_of(image) == self.path).count()
    }
}

pub(super) fn read(listing: &Listing, is_forced: bool) -> Result<Reading> {
    let is_split = |folder: Tree| Split::named_by(&name_of(folder.path)).is_some();
    let top = Tree { path: &listing.root, images: listing.images.files() }.unwrapped(&is_split);
    let mut folders = top.subfolders();
    let splits = Split::of_folders(&folders.iter().map(|folder| folder.name()).collect::<Vec<_>>());
    let named: Vec<(Split, Tree)> = splits
        .into_iter()
        .zip(&folders)
        .filter_map(|(split, &folder)| Some((split?, folder)))
        .collect();

    // A lone `train` among other folders is the vehicle, unless it holds nothing but classes.
    let holds_classes = |&(_, folder): &(Split, Tree)| {
        let folder = folder.unwrapped(&|_| false);
        folder.subfolders().len() > 1 && (named.len() > 1 || folder.loose_images() <= ILLUSTRATIONS)
    };
    let parts =
        if let Some(&(_, first)) = named.iter().filter(|n| holds_classes(n)).min_by_key(|n| n.0) {
            let classes: HashSet<_> =
                first.unwrapped(&|_| false).subfolders().iter().map(|f| f.name()).collect();
            let is_class = |folder: Tree| classes.contains(folder.name());
            let mut parts = Vec::new();
            for (split, folder) in named {
                let root = folder.unwrapped(&is_class);
                let subfolders = root.subfolders();
                // Unlabelled images are often put into one folder, such as `test/unknown`.
                if subfolders.len() > 1 || subfolders.iter().any(|&folder| is_class(folder)) {
                    parts.push(part(Some(split), root.path, &subfolders)?);
                }
            }
            parts
        } else {
            let is_images = |folder: &Tree| is_image_folder(folder.name().as_os_str());
            let is_unlabelled =
                |folder: &Tree| Split::named_by(&name_of(folder.path)) == Some(Split::Test);
            let has = |split| named.iter().any(|&(own, folder)| own == split && is_split(folder));
            if !is_forced {
                let is_flat_splits =
                    named.len() == folders.len() || (has(Split::Train) && has(Split::Val));
                // Beside just one other folder, `test` is a class, as against `control`.
                if folders.len() > 2 {
                    folders.retain(|folder| !is_unlabelled(folder));
                }
                if is_flat_splits || folders.iter().any(is_images) {
                    folders.clear();
                }
            }
            if folders.len() < 2 { Vec::new() } else { listed_parts(listing, top.path, &folders)? }
        };
    Reading::gather(listing, LabelFormat::Classes, parts, Vec::new())
}

fn part(split: Option<Split>, root: &Path, classes: &[Tree]) -> Result<Part> {
    let images: Vec<_> = classes.iter().flat_map(|class| class.images).cloned().collect();
    Ok(Part { split, place: root.to_owned(), dataset: classified(root, root, &images)? })
}

/// One part for each split list, and one for the images that none names.
fn listed_parts(listing: &Listing, root: &Path, classes: &[Tree]) -> Result<Vec<Part>> {
    let mut rest = part(None, root, classes)?;
    let (mut parts, mut listed) = (Vec::new(), HashSet::new());
    let by_identity = |image: &PathBuf| (listing.identity(image), image.clone());
    let lists = SplitList::find(listing, &listing.images);
    let known: HashMap<_, _> =
        listing.images.files().iter().filter(|_| !lists.is_empty()).map(by_identity).collect();
    for SplitList { path, split, base } in lists {
        let as_listed =
            |image: PathBuf| known.get(&listing.identity(&image)).cloned().unwrap_or(image);
        let mut images: Vec<_> = split_lists::images(&path, &base, &listing.images)?
            .into_iter()
            .map(as_listed)
            .collect();
        images.sort();
        let dataset = classified(&path, root, &images)?;
        listed.extend(images);
        parts.push(Part { split: Some(split), place: path, dataset });
    }
    rest.dataset.retain(|record| !listed.contains(&record.path));
    rest.dataset.problems.retain(|problem| !listed.contains(&problem.path));
    parts.push(rest);
    Ok(parts)
}
