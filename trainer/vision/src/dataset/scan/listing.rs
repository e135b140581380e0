//! Every image and label file of a data folder, listed once.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::outputs::is_output;
use super::{FileKind, Index};
use crate::dataset::files::{self, parent_of, stem_of};
use crate::dataset::split::words;
use crate::dataset::{Problem, ProblemKind, Split};
use crate::{Error, Result};

/// So many pictures at the top of a data folder may illustrate its README.
pub const MAX_README_IMAGES: usize = 3;

/// Words in the names of folders whose pictures nobody expects to have labels.
const WITHOUT_LABELS: [&str; 21] = [
    "unlabeled",
    "unlabelled",
    "unannotated",
    "pred",
    "predict",
    "predictions",
    "inference",
    "demo",
    "examples",
    "samples",
    "doc",
    "docs",
    "assets",
    "figures",
    "plots",
    "preview",
    "output",
    "outputs",
    "results",
    "runs",
    "cache",
];

/// The files of a data folder that matter.
pub struct Listing {
    /// The folder. Names of splits count only below it.
    pub root: PathBuf,
    /// The folder that the user named, which is `root` or wraps it; `None` for a lone label file.
    pub named_folder: Option<PathBuf>,
    pub images: Index,
    /// The other files, sorted.
    pub labels: Vec<(PathBuf, FileKind)>,
    /// Folders that could not be listed.
    pub unlisted: Vec<Problem>,
    real_folders: RefCell<HashMap<PathBuf, PathBuf>>,
}

impl Listing {
    /// Lists `dir` down to `depth`.
    pub fn of(dir: &Path, depth: usize) -> Result<Self> {
        let (mut found, mut unlisted) = (Vec::new(), Vec::new());
        for entry in files::walk(dir, depth, |folder| !is_output(folder)) {
            match files::file_of(entry) {
                Ok(file) => found.extend(file),
                Err(error @ Error::File { .. }) if dir.read_dir().is_ok() => {
                    unlisted.push(Problem::from_error(dir, ProblemKind::Unexplained, error))
                }
                Err(error) => return Err(error),
            }
        }
        let with_kind = |file: &PathBuf| FileKind::of(file).map(|kind| (file.clone(), kind));
        let labels: Vec<_> = found.par_iter().filter_map(with_kind).collect();
        let images = files::images_among(found);
        let root = unwrapped(dir, &images, &labels);
        Ok(Self { named_folder: Some(dir.to_owned()), unlisted, ..Self::new(root, images, labels) })
    }

    pub fn new(root: PathBuf, images: Vec<PathBuf>, labels: Vec<(PathBuf, FileKind)>) -> Self {
        let images = Index::new(&root, images);
        Self {
            root,
            named_folder: None,
            images,
            labels,
            unlisted: Vec::new(),
            real_folders: RefCell::default(),
        }
    }

    pub fn of_kind(&self, kind: FileKind) -> impl Iterator<Item = &PathBuf> {
        self.labels.iter().filter(move |(_, own)| *own == kind).map(|(file, _)| file)
    }

    pub fn relative<'a>(&self, path: &'a Path) -> &'a Path {
        path.strip_prefix(&self.root).unwrap_or(path)
    }

    /// The path as a message quotes it.
    pub fn quoted(&self, path: &Path) -> String {
        let relative = self.relative(path);
        format!("{:?}", if relative.as_os_str().is_empty() { path } else { relative })
    }

    /// Some of `files`, for a message.
    pub fn examples(&self, files: &[&PathBuf]) -> String {
        const SHOWN: usize = 3;
        let shown: Vec<_> = files.iter().take(SHOWN).map(|file| self.quoted(file)).collect();
        match files.len().saturating_sub(SHOWN) {
            0 => shown.join(", "),
            more => format!("{} and {more} more", shown.join(", ")),
        }
    }

    /// The split that a label file's own name gives, or else that of a folder above it. A name that
    /// the folders of several splits all use says nothing.
    pub fn split_of(&self, file: &Path) -> Option<Split> {
        let by_folder = |file: &Path| {
            let mut folders = self.relative(parent_of(file)).iter().rev();
            folders.find_map(|folder| Split::named_in(&folder.to_string_lossy()))
        };
        let (Some(named), Some(own)) = (Split::named_in(&stem_of(file)), by_folder(file)) else {
            return Split::named_in(&stem_of(file)).or_else(|| by_folder(file));
        };
        let is_namesake = |other: &PathBuf| {
            other.file_name() == file.file_name() && by_folder(other).is_some_and(|s| s != own)
        };
        let recurs = named != own && self.labels.iter().any(|(other, _)| is_namesake(other));
        Some(if recurs { own } else { named })
    }

    /// One path for a file, through whichever links and `..` its folder is reached.
    pub fn identity(&self, file: &Path) -> PathBuf {
        let (dir, name) = (parent_of(file), file.file_name().unwrap_or_default());
        let mut real_folders = self.real_folders.borrow_mut();
        if let Some(real) = real_folders.get(dir) {
            return real.join(name);
        }
        let real = Path::new(".").join(dir).canonicalize().unwrap_or_else(|_| dir.to_owned());
        real_folders.entry(dir.to_owned()).or_insert(real).join(name)
    }
}

/// Archives unpack into a folder of their own, as in `VOCdevkit/VOC2012`.
fn unwrapped(dir: &Path, images: &[PathBuf], labels: &[(PathBuf, FileKind)]) -> PathBuf {
    let (loose, mut inner): (Vec<_>, Vec<_>) = images.iter().partition(|i| parent_of(i) == dir);
    if loose.len() > MAX_README_IMAGES || inner.is_empty() {
        inner.extend(loose);
    }
    inner.extend(labels.iter().filter(|(_, kind)| kind.is_informative()).map(|(file, _)| file));
    let common = files::common_folder(inner);
    let wrappers = common.strip_prefix(dir).into_iter().flatten();
    let wrappers = wrappers.take_while(|name| Split::named_by(&name.to_string_lossy()).is_none());
    wrappers.fold(dir.to_owned(), |root, name| root.join(name))
}

/// Whether the folder's name says that it holds test images, results or illustrations.
pub fn expects_no_labels(listing: &Listing, folder: &Path) -> bool {
    let name = listing.relative(folder).to_string_lossy();
    Split::named_in(&name) == Some(Split::Test)
        || words(&name).iter().any(|word| WITHOUT_LABELS.contains(&word.as_str()))
}
