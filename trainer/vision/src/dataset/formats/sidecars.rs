//! Formats with one label file for each image, named like it: Pascal VOC and LabelMe.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::labelled::{self, Labelled, Labels};
use super::{ParsedFolder, Part, disagreement};
use crate::dataset::files::{self, IMAGE_EXTENSIONS, folded, has_extension, name_of, parent_of};
use crate::dataset::scan::split_lists::{self, SplitList};
use crate::dataset::scan::{FileKind, FileQuery, Index, Listing, Location, NamedBy};
use crate::dataset::{LabelFormat, Problem, ProblemKind, Split};
use crate::{Error, Result};

pub struct SidecarFormat {
    pub format: LabelFormat,
    pub kind: FileKind,
    pub extension: &'static str,
    pub parse: fn(&str) -> Result<Labels, String>,
}

/// A label file, and its image if a list gives that too.
pub type Sidecar = (PathBuf, Option<PathBuf>);

pub fn read(listing: &Listing, format: &SidecarFormat) -> Result<ParsedFolder> {
    let index = Index::new(&listing.root, label_files_of(listing, format.kind, format.extension));
    let (mut parts, mut findings, mut listed) = (Vec::new(), Vec::new(), HashSet::new());
    let lists = SplitList::find(listing, &index);
    for list in &lists {
        let mut sidecars = format.listed(&list.path, &list.base, &index)?;
        if list.split == Split::Test && !sidecars.iter().any(|(file, _)| file.exists()) {
            continue;
        }
        if !list.is_in_image_sets() {
            sidecars.sort();
        }
        listed.extend(sidecars.iter().map(|(file, _)| listing.identity(file)));
        // Datumaro, on which CVAT builds, writes no file for a listed image without objects.
        let may_lack_file = list.is_in_image_sets() && is_datumaro(&list.base);
        let entries = format.open(sidecars, &listing.images, may_lack_file);
        let dataset = labelled::dataset(&list.path, entries, None)?;
        parts.push(Part { split: Some(list.split), place: list.path.clone(), dataset });
    }

    let mut rest = index.files().to_vec();
    rest.retain(|file| !listed.contains(&listing.identity(file)));
    // The devkit has more label files, for the images of its other tasks.
    let is_devkit = |dir: &Path| dir.join("ImageSets/Action").is_dir() && !is_datumaro(dir);
    let is_devkit =
        !lists.is_empty() && rest.iter().any(|file| is_devkit(parent_of(parent_of(file))));
    let unlisted = rest.iter().map(|file| (file.clone(), None)).collect();
    let entries = format.open(unlisted, &listing.images, false);
    if is_devkit {
        let unlisted = |entry: &Labelled| {
            Problem::new(&entry.image, ProblemKind::UnusedLabel, "is in no list of ImageSets/Main")
        };
        findings.extend(entries.iter().flatten().map(unlisted));
        return ParsedFolder::gather(listing, format.format, parts, findings);
    }
    let folders = |(file, entry): (&PathBuf, &Result<Labelled, Problem>)| {
        [file, entry.as_ref().map_or(file, |entry| &entry.image)].map(|f| parent_of(f).to_owned())
    };
    let folders: Vec<_> = rest.iter().zip(&entries).map(folders).collect();
    let splits = splits_of(listing, &folders, &parts);
    let mut by_split = BTreeMap::<_, (Vec<_>, Vec<_>)>::new();
    for ((split, entry), folders) in splits.into_iter().zip(entries).zip(folders) {
        let (entries, places) = by_split.entry(split).or_default();
        entries.push(entry);
        // Beside lists, it is the label files that are astray.
        let named = if lists.is_empty() { &folders[..] } else { &folders[..1] };
        places.extend(named.iter().map(|folder| folder.join("_")));
    }
    for (split, (entries, places)) in by_split {
        let place = files::common_folder(&places);
        let dataset = labelled::dataset(&place, without_copies(listing, entries)?, None)?;
        parts.push(Part { split, place, dataset });
    }
    ParsedFolder::gather(listing, format.format, parts, findings)
}

fn is_datumaro(dir: &Path) -> bool {
    dir.join("labelmap.txt").exists()
}

/// The files of `kind`, and the damaged ones among them, which show only by their image.
pub fn label_files_of(listing: &Listing, kind: FileKind, extension: &str) -> Vec<PathBuf> {
    let folders: HashSet<_> = listing.of_kind(kind).map(|file| parent_of(file)).collect();
    // YOLO's label files are all empty where a whole folder of images is background.
    let is_background = |file: &Path, own| {
        (kind, own) == (FileKind::YoloLabels, FileKind::Blank)
            && !folders.is_empty()
            && (listing.relative(file).iter().any(|part| part.eq_ignore_ascii_case("labels"))
                || IMAGE_EXTENSIONS.iter().any(|image| file.with_extension(image).exists()))
    };
    let is_own = |(file, own): &&(PathBuf, FileKind)| {
        *own == kind
            || (matches!(own, FileKind::Unknown | FileKind::Blank | FileKind::Unread(_))
                && has_extension(file, &[extension])
                && (folders.contains(parent_of(file)) || is_background(file, *own))
                && listing.images.has_same_stem(file))
    };
    listing.labels.iter().filter(is_own).map(|(file, _)| file.clone()).collect()
}

/// The split of each image, from the names of its label file's folder and its own.
///
/// A split that a list or a setting has `given` takes in no further images.
pub fn splits_of(
    listing: &Listing,
    folders: &[[PathBuf; 2]],
    given: &[Part],
) -> Vec<Option<Split>> {
    let distinct: HashSet<&Path> = folders.iter().flatten().map(|f| listing.relative(f)).collect();
    let distinct: Vec<&Path> = distinct.into_iter().collect();
    let named: HashMap<_, _> = distinct.iter().copied().zip(Split::of_folders(&distinct)).collect();
    // A lone `train` among other folders is the vehicle.
    let is_split = named.values().flatten().any(|&split| split != Split::Train);
    let given: BTreeSet<_> =
        given.iter().filter(|p| !p.dataset.is_empty()).map(|p| p.split).collect();
    let split = |folders: &[PathBuf; 2]| {
        let split = folders.iter().find_map(|folder| named[listing.relative(folder)]);
        split.filter(|_| is_split && !given.contains(&split))
    };
    folders.iter().map(split).collect()
}

/// Of several label files of one image, which must agree, keeps the first.
fn without_copies(
    listing: &Listing,
    mut entries: Vec<Result<Labelled, Problem>>,
) -> Result<Vec<Result<Labelled, Problem>>> {
    let (mut first, mut copies) = (HashMap::new(), HashSet::new());
    for entry in entries.iter().flatten() {
        match first.entry(listing.identity(&entry.image)) {
            Entry::Vacant(free) => _ = free.insert(entry),
            Entry::Occupied(taken) => {
                if !entry.labels.image_labels().agrees_with(&taken.get().labels.image_labels()) {
                    return Err(disagreement(
                        listing,
                        &taken.get().file,
                        &entry.file,
                        &entry.image,
                    ));
                }
                copies.insert(entry.file.clone());
            }
        }
    }
    entries.retain(|entry| !entry.as_ref().is_ok_and(|entry| copies.contains(&entry.file)));
    Ok(entries)
}

/// Asks for the image that is named like `file`, by preference with this `extension`.
pub fn image_query(file: &Path, extension: Option<&std::ffi::OsStr>) -> FileQuery {
    let (folder, stem) = (parent_of(file), Path::new(file.file_stem().unwrap_or_default()));
    let name = match files::is_image(stem) {
        true => stem.to_owned(),
        false => stem.with_added_extension(extension.unwrap_or("jpg".as_ref())),
    };
    FileQuery { base: folder.to_owned(), hint: folder.to_owned(), name }
}

impl SidecarFormat {
    /// The label files that `list` names. Those in `index` are found by their name alone.
    pub fn listed(&self, list: &Path, base: &Path, index: &Index) -> Result<Vec<Sidecar>> {
        let lines = split_lists::lines(list)?;
        let label_file = |line: &split_lists::Line| match &line.labels {
            Some(labels) => labels.clone(),
            None if files::is_image(&line.image)
                || has_extension(&line.image, &[self.extension]) =>
            {
                line.image.with_extension(self.extension)
            }
            None => line.image.with_added_extension(self.extension),
        };
        let found = split_lists::locate(list, base, lines.iter().map(label_file).collect(), index);
        let mut finder = files::Finder::default();
        let sidecar = |(found, line): (Location, split_lists::Line)| {
            let image = line.labels.and_then(|_| finder.find_moved_path(base, &line.image));
            Ok((found.path(list)?, image))
        };
        found.into_iter().zip(lines).map(sidecar).collect()
    }

    /// Reads label files and finds their images. With `may_lack_file`, a missing file means no objects.
    pub fn open(
        &self,
        sidecars: Vec<Sidecar>,
        images: &Index,
        may_lack_file: bool,
    ) -> Vec<Result<Labelled, Problem>> {
        let parse = |(file, _): &Sidecar| {
            if may_lack_file && file.symlink_metadata().is_err() {
                return Ok(Labels::default());
            }
            if file.exists() && !file.is_file() {
                return Err(Error::file(file, "is not a regular file"));
            }
            (self.parse)(&files::read_text(file)?).map_err(|cause| Error::file(file, cause))
        };
        let parsed: Vec<Result<Labels>> = sidecars.par_iter().map(parse).collect();
        let written = |at: usize| parsed[at].as_ref().map_or(Path::new(""), |labels| &labels.name);

        // Renaming files leaves the name within them behind, so their own name is trusted first.
        let own_name = |(at, (file, _)): (usize, &Sidecar)| {
            image_query(file, written(at).extension().filter(|_| files::is_image(written(at))))
        };
        let wanted: Vec<_> = sidecars.iter().enumerate().map(own_name).collect();
        let mut found = images.find_all(&wanted, NamedBy::Sidecars);
        let lost: Vec<_> =
            (0..found.len()).filter(|&at| !matches!(found[at], Location::At(_))).collect();
        let taken: HashSet<PathBuf> = (found.iter().filter(|_| !lost.is_empty()))
            .filter_map(
                |found| if let Location::At(image) = found { Some(image.clone()) } else { None },
            )
            .collect();
        let stated = |&at: &usize| FileQuery {
            name: written(at).into(),
            ..image_query(&sidecars[at].0, None)
        };
        let second =
            images.find_all(&lost.iter().map(stated).collect::<Vec<_>>(), NamedBy::Sidecars);
        for (at, second) in lost.into_iter().zip(second) {
            if matches!(&second, Location::At(image) if !taken.contains(image)) {
                found[at] = second;
            }
        }

        let entry = |(((file, listed), labels), found): ((Sidecar, Result<Labels>), Location)| {
            let problem = |kind, error| Problem::from_error(&file, kind, error);
            let mut labels = labels.map_err(|error| problem(ProblemKind::BadLabels, error))?;
            let image = listed.map_or_else(|| found.path(&file), Ok);
            let image = image.map_err(|error| problem(ProblemKind::Unexplained, error))?;
            let (named, used) = (name_of(&labels.name), name_of(&image));
            if !folded(&used).starts_with(&folded(&named)) {
                let detail = format!("names {}, but {used:?} is used", files::quoted(&named));
                labels.remarks.push((ProblemKind::WrongName, detail));
            }
            Ok(Labelled { file, image, labels })
        };
        sidecars.into_iter().zip(parsed).zip(found).map(entry).collect()
    }
}
