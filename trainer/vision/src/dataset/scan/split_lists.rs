//! Text files that name the images of a split, one a line.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use super::{FileKind, FileQuery, Index, Listing, Location, NamedBy, in_copy, original_folder};
use crate::Result;
use crate::dataset::Split;
use crate::dataset::files::{
    self, Finder, folded, has_extension, name_of, parent_of, stem_of, written_path,
};
use crate::dataset::split::is_trainval;

/// A list of images, such as `ImageSets/Main/val.txt` or `train_list.txt`.
pub struct SplitList {
    pub path: PathBuf,
    pub split: Split,
    /// The folder from which its paths start.
    pub base: PathBuf,
}

/// One line of a list.
pub struct Line {
    pub image: PathBuf,
    /// PaddleDetection gives the label file after the image.
    pub labels: Option<PathBuf>,
    /// Lists for classification give the class's number there.
    pub class: Option<String>,
}

impl SplitList {
    /// The outermost lists that name any of the files in `index`, and the others beside them.
    pub fn find(listing: &Listing, index: &Index) -> Vec<Self> {
        let mut lists = Vec::new();
        for path in listing.of_kind(FileKind::SplitList) {
            let (stem, mut above) = (stem_of(path), path.ancestors().skip(1).take(2));
            let sets = above.find(|dir| folded(&name_of(dir)) == "imagesets");
            // Beside `Main` are the lists of other tasks, and in it those of single classes.
            let is_other_task = ["segmentation", "layout", "action"]
                .contains(&folded(&name_of(parent_of(path))).as_str());
            let is_of_a_class =
                sets.is_some() && Split::named_by(&stem).is_none() && stem.contains("_trainval");
            if !(is_of_a_class || (sets.is_some() && is_other_task)) {
                let base = parent_of(sets.unwrap_or(path)).to_owned();
                let split = Split::named_by(&stem).unwrap_or(Split::Train);
                lists.push(Self { path: path.clone(), split, base });
            }
        }
        let depth = |list: &Self| (list.base.components().count(), !list.is_in_image_sets());
        let Some(outermost) = lists.iter().filter(|list| list.names_any(index)).map(depth).min()
        else {
            return Self::with_longer_names(listing, index);
        };
        lists.retain(|list| depth(list) == outermost);

        // `trainval` holds the validation images. Without `train`, they must be held out anew.
        let is_joint = |list: &Self| is_trainval(&stem_of(&list.path));
        let folders = |joint: bool| -> HashSet<PathBuf> {
            let training = lists.iter().filter(|l| l.split == Split::Train && is_joint(l) == joint);
            training.map(|list| parent_of(&list.path).to_owned()).collect()
        };
        let (with_train, with_joint) = (folders(false), folders(true));
        lists.retain(|list| match with_train.contains(parent_of(&list.path)) {
            true => !is_joint(list),
            false => list.split != Split::Val || !with_joint.contains(parent_of(&list.path)),
        });
        lists
    }

    /// Lists such as `autosplit_train.txt`. They count only as a set, with one for each split.
    fn with_longer_names(listing: &Listing, index: &Index) -> Vec<Self> {
        let list = |path: &PathBuf| {
            let split = Split::named_in(&stem_of(path))?;
            let list = Self { path: path.clone(), split, base: parent_of(path).to_owned() };
            (has_extension(path, &["txt", "list"]) && list.names_any(index)).then_some(list)
        };
        let lists: Vec<_> = listing.of_kind(FileKind::Unknown).filter_map(list).collect();
        let splits: BTreeSet<_> = lists.iter().map(|list| list.split).collect();
        let is_set =
            splits.len() > 1 && splits.len() == lists.len() && splits.contains(&Split::Train);
        if is_set { lists } else { Vec::new() }
    }

    fn names_any(&self, index: &Index) -> bool {
        let lines = lines(&self.path).unwrap_or_default();
        lines.iter().any(|line| index.has_same_stem(&line.image.with_added_extension("_")))
    }

    /// Whether it lies in Pascal VOC's `ImageSets`.
    pub fn is_in_image_sets(&self) -> bool {
        parent_of(&self.path) != self.base
    }
}

/// Reads a list: on each line a name or a path, and perhaps a label file or a class number.
pub fn lines(list: &Path) -> Result<Vec<Line>> {
    let line = |text: &Vec<u8>| {
        let whole = written_path(text);
        let gaps = (0..text.len()).filter(|&at| b" \t".contains(&text[at]));
        let mut halves = gaps.map(|at| (written_path(&text[..at]), text[at..].trim_ascii()));
        match halves.find(|(image, _)| files::is_image(image)).filter(|_| !files::is_image(&whole))
        {
            Some((image, rest)) if rest.iter().all(u8::is_ascii_digit) => {
                Line { image, labels: None, class: Some(rest.escape_ascii().to_string()) }
            }
            Some((image, rest)) => Line { image, labels: Some(written_path(rest)), class: None },
            None => Line { image: whole, labels: None, class: None },
        }
    };
    Ok(files::read_names(list)?.iter().map(line).collect())
}

/// Finds the files that `list` names: from `base` as they are written, or else in `index`.
pub fn locate(list: &Path, base: &Path, names: Vec<PathBuf>, index: &Index) -> Vec<Location> {
    let mut finder = Finder::default();
    let mut as_written = |name: &PathBuf| {
        let found = (finder.find_path(base, name))
            // Lists are also kept in a folder of their own.
            .or_else(|| finder.find_path(parent_of(base), name).filter(|_| name.iter().count() > 1))
            .or_else(|| finder.find_moved_path(base, name));
        found.filter(|file| file.is_file())
    };
    let found: Vec<_> = names.iter().map(&mut as_written).collect();
    let original = found.iter().flatten().next().and_then(|first| original_folder(list, first));
    let own = |found: Option<PathBuf>| Some(in_copy(list, original.as_deref(), found?));
    let found: Vec<_> = found.into_iter().map(own).collect();
    let hint = base.join(list.file_stem().unwrap_or_default());
    let wanted = |name| FileQuery { base: base.to_owned(), hint: hint.clone(), name };
    let searched = match found.iter().all(Option::is_some) {
        true => return found.into_iter().flatten().map(Location::At).collect(),
        false => index.find_all(&names.into_iter().map(wanted).collect::<Vec<_>>(), NamedBy::Table),
    };
    found
        .into_iter()
        .zip(searched)
        .map(|(found, searched)| found.map_or(searched, Location::At))
        .collect()
}

/// The images that `list` names, where they are or would be.
pub fn images(list: &Path, base: &Path, index: &Index) -> Result<Vec<PathBuf>> {
    let names = lines(list)?.into_iter().map(|line| line.image).collect();
    locate(list, base, names, index).into_iter().map(|found| found.path(list)).collect()
}
