//! The files that give a YOLO data set its splits and classes: `data.yaml` and Darknet's `obj.data`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::data_yaml::{self, RawSettings};
use crate::dataset::files::{
    self, Finder, folder_above, has_extension, name_of, parent_of, quoted,
};
use crate::dataset::scan::{FileKind, Listing, in_copy, original_folder};
use crate::dataset::{Problem, ProblemKind, Split};
use crate::{Error, Result};

const MAX_CLASSES: usize = 100_000;

/// What a settings file says, with its paths found.
#[derive(PartialEq)]
pub struct Settings {
    pub names: Vec<String>,
    pub kpt_shape: Option<[usize; 2]>,
    /// Folders, lists or images.
    pub splits: Vec<(Split, Vec<PathBuf>)>,
    /// What is said of a validation split that is not on the disk.
    pub absent: Option<String>,
}

impl Settings {
    pub fn read(file: &Path) -> Result<Self> {
        let fault = |cause: String| Error::file(file, cause);
        let (here, mut finder) = (parent_of(file), Finder::default());
        let written =
            if has_extension(file, &["data"]) { darknet(file)? } else { data_yaml::read(file)? };
        let names = match (written.names, written.nc) {
            (Some(names), Some(nc)) if nc != names.len() => {
                return Err(fault(format!("`nc` is {nc}, but there are {} `names`", names.len())));
            }
            (Some(names), _) => names,
            (None, Some(nc @ ..=MAX_CLASSES)) => numbered(nc),
            _ => return Err(fault(format!("needs `names`, or an `nc` of at most {MAX_CLASSES}"))),
        };
        let root = written.path.as_ref().and_then(|path| finder.find(here, path));
        // Ultralytics starts `path` from its `datasets` folder, and notebooks write their own disk's.
        let moved_root = written.path.as_ref().and_then(|path| {
            finder.find(&here.join("datasets"), path).or_else(|| finder.find_moved(here, path))
        });
        let mut locate = |name: &String| {
            // Roboflow writes `../train/images` for `train/images`, so the near reading goes first.
            let near = name.trim_start_matches("../");
            let is_image = files::is_image(name.as_ref()) && name.len() <= files::MAX_PATH_BYTES;
            (root.as_ref().and_then(|root| finder.find(root, name)))
                .or_else(|| finder.find(here, near))
                .or_else(|| finder.find(moved_root.as_ref()?, name))
                .or_else(|| find_written(&mut finder, file, name))
                .map(|found| in_copy(file, original_folder(file, &found).as_deref(), found))
                .or_else(|| is_image.then(|| here.join(near)))
                .ok_or_else(|| format!("names {}, which does not exist", quoted(name)))
        };
        // Roboflow puts a data set without splits there, and names `train` all the same.
        let is_unsplit = here.join("export/images").is_dir();
        let (mut splits, mut absent) = (Vec::new(), None);
        for split in Split::ALL {
            // Ultralytics reads `val` and passes over `minival` beside it.
            let given = || written.places.iter().filter(|(_, places)| !places.is_empty());
            let is_usual = |key: &String| *key == split.to_string();
            let has_usual = given().any(|(key, _)| is_usual(key));
            let own = given().filter(|(key, _)| match has_usual {
                true => is_usual(key),
                false => Split::named_by(key) == Some(split),
            });
            let found: Vec<_> = own.flat_map(|(_, places)| places).map(&mut locate).collect();
            let may_be_absent =
                (split != Split::Train || is_unsplit) && found.iter().all(Result::is_err);
            match found.into_iter().collect::<Result<Vec<_>, _>>() {
                Ok(places) if places.is_empty() => {}
                Ok(places) => splits.push((split, places)),
                // Roboflow names all three splits, whichever it exports.
                Err(cause) if may_be_absent => {
                    absent = absent.or((split == Split::Val).then_some(cause))
                }
                Err(cause) => return Err(fault(cause)),
            }
        }
        Ok(Self { names, kpt_shape: written.kpt_shape, splits, absent })
    }

    /// The remark that the validation split of `file` is not there.
    pub fn missing_val_problem(&self, file: &Path) -> Option<Problem> {
        self.absent.as_ref().map(|cause| Problem::new(file, ProblemKind::UnusedLabel, cause))
    }
}

/// One file of settings for each folder that has any. Those further down may be others' examples.
pub fn find(listing: &Listing) -> Result<Vec<(&PathBuf, Settings)>> {
    let rank = |file: &PathBuf| {
        let usual = ["data.yaml", "dataset.yaml"]
            .iter()
            .position(|n| name_of(file).eq_ignore_ascii_case(n));
        (file.components().count(), usual.unwrap_or(2), has_extension(file, &["data"]))
    };
    let mut files: Vec<_> = listing.of_kind(FileKind::YoloSettings).collect();
    files.sort_by_key(|file| rank(file));
    let (mut chosen, mut failure) = (Vec::<(&PathBuf, Settings)>::new(), None);
    for file in files {
        let above = chosen.iter().find(|(other, _)| file.starts_with(parent_of(other)));
        if above.is_some_and(|(other, _)| rank(other) != rank(file)) {
            continue;
        }
        match (Settings::read(file), above) {
            (Ok(own), Some((other, its))) if own != *its => {
                let cause =
                    format!("differs from {:?}; name the right one with --data", name_of(other));
                return Err(Error::file(file, cause));
            }
            (Ok(own), None) => chosen.push((file, own)),
            (Err(error), None) if rank(file).1 < 2 => return Err(error),
            (Err(error), _) => failure = failure.or(Some(error)),
            (Ok(_), Some(_)) => {}
        }
    }
    match failure {
        Some(error) if chosen.is_empty() => Err(error),
        _ => Ok(chosen),
    }
}

/// Finds what `settings` names, perhaps from the folder above: Darknet runs beside `cfg` and `data`.
fn find_written(finder: &mut Finder, settings: &Path, name: &str) -> Option<PathBuf> {
    let here = parent_of(settings);
    let above = folder_above(here);
    let is_darknet = has_extension(settings, &["data"]);
    finder.find_moved(here, name).or_else(|| finder.find(&above, name).filter(|_| is_darknet))
}

/// The names in a list of classes, whose lines may be numbered as in `0 cat` or `0: cat`.
pub fn class_names(file: &Path) -> Result<Vec<String>> {
    let lines = files::read_lines(file)?;
    let without_number = |(index, line): (usize, &String)| {
        let (number, name) = line.split_once([' ', '\t', ':'])?;
        (number.parse() == Ok(index) && !name.trim().is_empty()).then(|| name.trim().to_owned())
    };
    let names: Option<Vec<_>> = lines.iter().enumerate().map(without_number).collect();
    // In `0 stars` and `1 stars`, the number is part of the name.
    let are_distinct = |names: &Vec<_>| names.iter().collect::<BTreeSet<_>>().len() == names.len();
    Ok(names.filter(are_distinct).unwrap_or(lines))
}

/// Names for classes that have none.
pub fn numbered(classes: usize) -> Vec<String> {
    (0..classes).map(|class| class.to_string()).collect()
}

/// Lines of `key = value`.
fn darknet(file: &Path) -> Result<RawSettings> {
    let mut written = RawSettings::default();
    for line in files::read_lines(file)? {
        let setting = line.split(" #").next().and_then(|setting| setting.split_once('='));
        match setting.map(|(key, value)| (key.trim(), value.trim())) {
            Some(("names", name)) => {
                let missing =
                    || Error::file(file, format!("names {}, which does not exist", quoted(name)));
                let names = find_written(&mut Finder::default(), file, name).ok_or_else(missing)?;
                written.names = Some(class_names(&names)?);
            }
            Some((key @ ("train" | "valid" | "test"), list)) if !list.is_empty() => {
                written.places.retain(|(earlier, _)| earlier != key);
                written.places.push((key.to_owned(), vec![list.to_owned()]));
            }
            _ => {}
        }
    }
    Ok(written)
}
