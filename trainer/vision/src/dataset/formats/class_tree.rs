//! Telling which folders of a data folder are classes, which are splits, and which are neither.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::class_folders::{classified, subfolder_of};
use super::class_tables;
use super::{ParsedFolder, Part};
use crate::dataset::files::{folded, name_of, parent_of};
use crate::dataset::scan::split_lists::{self, SplitList};
use crate::dataset::scan::{Listing, MAX_README_IMAGES, expects_no_labels, is_image_folder};
use crate::dataset::{LabelFormat, Problem, ProblemKind, Split};
use crate::{Error, Result};

/// Where FiftyOne, CVAT and people put the images that have no class.
const UNLABELLED: [&str; 4] = ["_unlabeled", "no_label", "unlabeled", "unlabelled"];

/// Names that a class may have, but more often a folder of results.
const RESULTS: [&str; 6] = ["runs", "pred", "predict", "predictions", "inference", "outputs"];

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

    fn subfolder_names(self) -> Vec<&'a Path> {
        self.subfolders().into_iter().map(Self::name).collect()
    }

    fn split(self) -> Option<Split> {
        Split::named_by(&name_of(self.path))
    }

    /// Whether it holds two or more folders of images, and little else.
    fn is_nested(self) -> bool {
        self.subfolders().len() > 1 && self.loose_images() <= MAX_README_IMAGES
    }
}

/// `is_forced` says that the user named the format, which makes a class of every folder in doubt.
pub fn read(listing: &Listing, is_forced: bool) -> Result<ParsedFolder> {
    let set_aside = if is_forced { HashSet::new() } else { unlabelled_folders(listing) };
    let (unlabelled, images): (Vec<_>, Vec<_>) = (listing.images.files().iter().cloned())
        .partition(|image| set_aside.contains(parent_of(image)));
    let top = top_of(listing, &images, is_forced);
    let (mut doubtful, mut classes) = (Vec::new(), top.subfolders());
    let parts = match split_parts(listing, &classes)? {
        Some(parts) => parts,
        None if is_forced => class_parts(listing, top, &classes)?,
        None if are_no_classes(&classes) => Vec::new(),
        None => {
            // Beside just one other folder, `test` is a class, as against `control`.
            if classes.len() > 2 {
                doubtful.extend(classes.extract_if(.., |folder| is_doubtful(*folder)));
            }
            refuse_two_levels(listing, top, &classes)?;
            class_parts(listing, top, &classes)?
        }
    };
    let left_out = |image: &PathBuf| {
        Problem::new(image, ProblemKind::Unlabelled, "has no class, so it is left out")
    };
    let in_doubt = |folder: &Tree| {
        let detail = "may be a class or hold unlabelled images; take it as a class with \
            --label-format classes, or leave it out with --on-bad-file skip";
        Problem::new(folder.path, ProblemKind::Unexplained, detail)
    };
    let findings = unlabelled.iter().map(left_out).chain(doubtful.iter().map(in_doubt)).collect();
    let mut reading = ParsedFolder::gather(listing, LabelFormat::Classes, parts, findings)?;
    reading.strays.extend(doubtful.iter().flat_map(|folder| folder.images).cloned());
    if !is_forced {
        class_tables::refuse_other_classes(listing, &reading)?;
    }
    Ok(reading)
}

fn unlabelled_folders(listing: &Listing) -> HashSet<&Path> {
    let folders: HashSet<_> = listing.images.files().iter().map(|image| parent_of(image)).collect();
    let name = |folder: &Path| folded(&name_of(folder));
    let (mut marked, others): (HashSet<_>, HashSet<_>) =
        folders.into_iter().partition(|folder| UNLABELLED.contains(&name(folder).as_str()));
    // Beside `torn_label`, `no_label` is a kind of bottle.
    if others.iter().any(|folder| name(folder).contains("label")) {
        marked.retain(|folder| name(folder) == "_unlabeled");
    }
    marked
}

/// The folder that holds the classes or the splits, as `data` does beside `docs`.
fn top_of<'a>(listing: &'a Listing, images: &'a [PathBuf], is_forced: bool) -> Tree<'a> {
    let is_split = |folder: Tree| folder.split().is_some();
    let top = Tree { path: &listing.root, images }.unwrapped(&is_split);
    let mut folders = top.subfolders();
    folders.retain(|folder| folder.is_nested() || !expects_no_labels(listing, folder.path));
    match folders[..] {
        [only]
            if !is_forced && only.is_nested() && Split::named_in(&name_of(only.path)).is_none() =>
        {
            only.unwrapped(&is_split)
        }
        _ => top,
    }
}

fn named_splits<'a>(folders: &[Tree<'a>]) -> Vec<(Option<Split>, Tree<'a>)> {
    let names: Vec<_> = folders.iter().map(|folder| folder.name()).collect();
    Split::of_folders(&names).into_iter().zip(folders.iter().copied()).collect()
}

/// The parts, if `folders` are splits that hold the classes.
fn split_parts(listing: &Listing, folders: &[Tree]) -> Result<Option<Vec<Part>>> {
    let (named, unnamed): (Vec<_>, Vec<_>) =
        named_splits(folders).into_iter().partition(|(split, _)| split.is_some());
    // A lone `train` among other folders is the vehicle, unless it holds nothing but classes.
    let holds_classes =
        |folder: &Tree| folder.is_nested() || (named.len() > 1 && folder.subfolders().len() > 1);
    let roots = named.iter().map(|&(split, folder)| (split, folder.unwrapped(&|_| false)));
    let Some((split, first)) = roots.filter(|(_, root)| holds_classes(root)).min_by_key(|n| n.0)
    else {
        return Ok(None);
    };
    let classes: HashSet<_> = first.subfolder_names().into_iter().collect();
    let is_class = |folder: Tree| classes.contains(folder.name());
    // So too where `bus` and `car` beside it are divided into kinds of their own.
    let has_own_kinds = |&(_, folder): &(_, Tree)| {
        folder.is_nested()
            && !folder.subfolders().into_iter().any(is_class)
            && !expects_no_labels(listing, folder.path)
    };
    let is_lone_train = named.len() == 1 && split == Some(Split::Train);
    if is_lone_train && unnamed.len() > 1 && unnamed.iter().all(has_own_kinds) {
        return Ok(None);
    }
    let mut parts = Vec::new();
    for &(split, folder) in named.iter().chain(&unnamed) {
        let root = folder.unwrapped(&is_class);
        let subfolders = root.subfolders();
        let has_class = subfolders.iter().any(|&folder| is_class(folder));
        let is_part = match split {
            // Unlabelled images are often put into one folder, such as `test/unknown`.
            Some(_) => has_class || subfolders.len() > 1,
            None => has_class && !expects_no_labels(listing, folder.path),
        };
        if is_part {
            parts.push(part(split, root.path, &subfolders)?);
        }
    }
    Ok(Some(parts))
}

/// Whether the folders are splits without classes, or images beside masks and the like.
fn are_no_classes(folders: &[Tree]) -> bool {
    let has = |split| folders.iter().any(|folder| folder.split() == Some(split));
    named_splits(folders).iter().all(|(split, _)| split.is_some())
        || (has(Split::Train) && has(Split::Val))
        || folders.iter().any(|folder| is_image_folder(folder.name().as_os_str()))
}

fn is_doubtful(folder: Tree) -> bool {
    matches!(folder.split(), Some(Split::Val | Split::Test))
        || RESULTS.contains(&folded(&name_of(folder.path)).as_str())
}

/// In `day/cat`, `day/dog`, `night/cat` and `night/dog`, either level may be the classes.
fn refuse_two_levels(listing: &Listing, top: Tree, folders: &[Tree]) -> Result<()> {
    let widest = folders.iter().rev().max_by_key(|folder| folder.subfolders().len());
    let Some(first) = widest.filter(|widest| folders.len() > 1 && widest.is_nested()) else {
        return Ok(());
    };
    let inner = first.subfolders();
    let names: HashSet<_> = first.subfolder_names().into_iter().collect();
    // `batch1` and `2024` are no classes, but `0` may be one.
    let is_no_class = |folder: &Tree| {
        let name = name_of(folder.path);
        folder.split().is_some() || (name.len() > 3 && name.contains(|c: char| c.is_ascii_digit()))
    };
    let is_alike = |folder: &Tree| {
        folder.loose_images() == 0
            && folder.subfolder_names().iter().all(|name| names.contains(name))
    };
    if inner.iter().all(is_no_class) || !folders.iter().all(is_alike) {
        return Ok(());
    }
    let [outer, inner] = [first.path, inner[0].path].map(|path| listing.quoted(path));
    let cause = format!(
        "the classes may be folders such as {outer} or such as {inner}; take the outer ones with \
        --label-format classes, or name one of those with --data"
    );
    Err(Error::file(top.path, cause))
}

/// The parts of class folders that lie side by side.
fn class_parts(listing: &Listing, top: Tree, classes: &[Tree]) -> Result<Vec<Part>> {
    if classes.len() < 2 {
        return Ok(Vec::new());
    }
    // Each class may hold the splits, as in `cat/train` and `cat/val`.
    let mut by_split = BTreeMap::<_, Vec<_>>::new();
    for folder in classes.iter().flat_map(|class| class.subfolders()) {
        by_split.entry(folder.split()).or_default().push(folder);
    }
    if by_split.len() > 1 && by_split.get(&Some(Split::Train)).map(Vec::len) >= Some(classes.len())
    {
        let part = |(split, folders): (_, Vec<_>)| part(split, top.path, &folders);
        return by_split.into_iter().map(part).collect();
    }
    listed_parts(listing, top.path, classes)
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
