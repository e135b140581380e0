//! The YOLO labels of a folder, with or without a file of settings.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::Yolo;
use super::sidecars::{self, image_query};
use super::yolo::{Pair, orphan, with_usual_labels};
use super::yolo_settings::{self, Settings, class_names, numbered};
use super::{ParsedFolder, Part};
use crate::dataset::files::{self, has_extension, name_of, parent_of};
use crate::dataset::scan::split_lists::{self, SplitList};
use crate::dataset::scan::{FileKind, Listing, Location, NamedBy, is_copy};
use crate::dataset::split::words;
use crate::dataset::{LabelFormat, Problem, ProblemKind, Split};
use crate::{Error, Result};

/// Words in the names of folders whose images have no objects, and so need no label file.
const BACKGROUNDS: [&str; 6] =
    ["background", "backgrounds", "bg", "negative", "negatives", "empty"];

/// Without names, every number up to the largest is a class. One above this is taken for a slip.
const MAX_UNNAMED_CLASSES: usize = 10_000;

/// Gathers the parts of a folder, and remembers which files they use.
struct Reader<'a> {
    listing: &'a Listing,
    /// The label file that is nearest to each image, by the image's identity.
    nearest: HashMap<PathBuf, PathBuf>,
    /// The class names and keypoints that hold in and below each folder.
    classes: BTreeMap<PathBuf, Yolo>,
    /// The identity of each used image, with its label file.
    used: HashMap<PathBuf, Option<PathBuf>>,
    parts: Vec<Part>,
    findings: Vec<Problem>,
}

pub fn read(listing: &Listing) -> Result<ParsedFolder> {
    let label_files = sidecars::label_files_of(listing, FileKind::YoloLabels, "txt");
    let wanted: Vec<_> = label_files.iter().map(|file| image_query(file, None)).collect();
    let found = listing.images.find_all(&wanted, NamedBy::Sidecars);
    let mut reader = Reader {
        listing,
        nearest: HashMap::new(),
        classes: BTreeMap::new(),
        used: HashMap::new(),
        parts: Vec::new(),
        findings: Vec::new(),
    };
    for (file, found) in label_files.iter().zip(&found) {
        if let Location::At(image) = found {
            reader.nearest.entry(listing.identity(image)).or_insert_with(|| file.clone());
        }
    }
    match reader.read_all() {
        Ok(()) => reader.report_unused(label_files.iter().zip(found)),
        Err(error) => {
            reader.parts.clear();
            reader.findings =
                vec![Problem::from_error(&listing.root, ProblemKind::BadLabels, error)];
        }
    }
    ParsedFolder::gather(listing, LabelFormat::Yolo, reader.parts, reader.findings)
}

impl Reader<'_> {
    /// Settings go first. Lists and then the names of folders give the splits that they leave open.
    fn read_all(&mut self) -> Result<()> {
        let mut absences = Vec::new();
        for (file, settings) in yolo_settings::find(self.listing)? {
            absences.extend(settings.missing_val_problem(file));
            let Settings { names, kpt_shape, splits, .. } = settings;
            let classes = Yolo { images: Vec::new(), names, kpt_shape };
            for (split, images) in splits {
                self.add_places(
                    split,
                    Yolo { images, ..classes.clone() },
                    has_extension(file, &["data"]),
                )?;
            }
            self.classes.insert(parent_of(file).to_owned(), classes);
        }
        if !self.nearest.is_empty() {
            if self.classes.is_empty() {
                self.read_class_lists()?;
            }
            self.add_lists()?;
            self.add_folders()?;
        }
        if !self.has(Split::Val) {
            self.findings.append(&mut absences);
        }
        Ok(())
    }

    fn has(&self, split: Split) -> bool {
        self.parts.iter().any(|part| part.split == Some(split) && !part.dataset.is_empty())
    }

    fn add_places(&mut self, split: Split, yolo: Yolo, is_darknet: bool) -> Result<()> {
        let mut images = yolo.list_images(&self.listing.images)?;
        // Darknet draws from its lists at random, so their order means nothing.
        if is_darknet {
            images.sort();
        }
        let pairs = self.paired(images);
        let used = pairs.iter().filter_map(|(_, labels)| labels.as_ref()).collect();
        self.findings.extend(yolo.orphans(&used)?);
        let place = match yolo.images.as_slice() {
            [first, ..] if !files::is_image(first) => first.clone(),
            images => files::common_folder(images),
        };
        self.parts.push(Part { split: Some(split), dataset: yolo.read(&place, pairs)?, place });
        Ok(())
    }

    fn add_lists(&mut self) -> Result<()> {
        let mut lists = SplitList::find(self.listing, &self.listing.images);
        lists.retain(|list| !self.has(list.split));
        let is_set = !self.parts.is_empty();
        for list in lists {
            let mut images = split_lists::images(&list.path, &list.base, &self.listing.images)?;
            // The settings may use `test.txt` for validation.
            images
                .retain(|image| !is_set || !self.used.contains_key(&self.listing.identity(image)));
            images.sort();
            let pairs = self.paired(images);
            self.add_pairs(Some(list.split), &list.path, pairs)?;
        }
        Ok(())
    }

    /// Adds the other images in folders that have labels.
    fn add_folders(&mut self) -> Result<()> {
        let listing = self.listing;
        let folder_of = |image: &Path| parent_of(&listing.identity(image)).to_owned();
        let labelled: HashSet<&Path> = self.nearest.keys().map(|image| parent_of(image)).collect();
        let is_background = |image: &Path| {
            let words = words(&listing.relative(parent_of(image)).to_string_lossy());
            words.iter().any(|word| BACKGROUNDS.contains(&word.as_str()))
        };
        let mut seen = HashSet::new();
        let mut images = listing.images.files().to_vec();
        images.retain(|image| {
            let identity = listing.identity(image);
            !self.used.contains_key(&identity)
                && (labelled.contains(folder_of(image).as_path()) || is_background(image))
                && seen.insert(identity)
        });
        let pairs = self.paired(images);
        let folders = |(image, labels): &Pair| {
            [labels.as_ref().unwrap_or(image), image].map(|file| parent_of(file).to_owned())
        };
        let folders: Vec<_> = pairs.iter().map(folders).collect();
        let mut by_split = BTreeMap::<_, Vec<_>>::new();
        for (split, pair) in
            sidecars::splits_of(listing, &folders, &self.parts).into_iter().zip(pairs)
        {
            by_split.entry(split).or_default().push(pair);
        }
        for (split, pairs) in by_split {
            let place = files::common_folder(pairs.iter().map(|(image, _)| image));
            self.add_pairs(split, &place, pairs)?;
        }
        Ok(())
    }

    fn paired(&mut self, images: Vec<PathBuf>) -> Vec<Pair> {
        let mut pairs = with_usual_labels(images);
        for (image, labels) in &mut pairs {
            let identity = self.listing.identity(image);
            *labels = labels.take().or_else(|| self.nearest.get(&identity).cloned());
            self.used.insert(identity, labels.clone());
        }
        pairs
    }

    /// Reads each label file with the nearest class names: labelImg writes them for each folder.
    fn add_pairs(&mut self, split: Option<Split>, place: &Path, pairs: Vec<Pair>) -> Result<()> {
        let mut all = self.classes.values();
        let first = all.next();
        let shared = first.filter(|&first| all.all(|other| other == first));
        let mut groups = BTreeMap::<Option<&Path>, Vec<Pair>>::new();
        for pair in pairs {
            let mut above = pair.1.as_ref().unwrap_or(&pair.0).ancestors();
            let own =
                above.find_map(|dir| self.classes.get_key_value(dir)).map(|(dir, _)| dir.as_path());
            if let (None, None, Some(file)) = (shared, own, &pair.1) {
                let cause =
                    "has several lists of class names to choose from; put the right one beside it";
                return Err(Error::file(file, cause));
            }
            groups.entry(own.filter(|_| shared.is_none())).or_default().push(pair);
        }
        for (dir, pairs) in groups {
            let Some(classes) = dir.map(|dir| &self.classes[dir]).or(first) else { continue };
            self.parts.push(Part {
                split,
                place: place.to_owned(),
                dataset: classes.read(place, pairs)?,
            });
        }
        Ok(())
    }

    fn read_class_lists(&mut self) -> Result<()> {
        // `labels.txt` and its like also hold other things, so they count only as a last resort.
        let is_sure = |file: &&PathBuf| {
            name_of(file).eq_ignore_ascii_case("classes.txt") || !has_extension(file, &["txt"])
        };
        let mut lists: Vec<_> = self.listing.of_kind(FileKind::ClassList).collect();
        if lists.iter().any(is_sure) {
            lists.retain(is_sure);
        }
        let mut read_from = HashMap::new();
        for file in lists {
            let classes = Yolo::new(Vec::new(), class_names(file)?);
            let earlier = self.classes.insert(parent_of(file).to_owned(), classes.clone());
            if let Some(other) = read_from.insert(parent_of(file), file)
                && earlier != Some(classes)
            {
                let cause = format!(
                    "names other classes than {:?}; move the wrong file away",
                    name_of(other)
                );
                return Err(Error::file(file, cause));
            }
        }
        if self.classes.is_empty() {
            let lines =
                self.nearest.values().flat_map(|file| files::read_lines(file).unwrap_or_default());
            let classes =
                lines.filter_map(|line| line.split_whitespace().next()?.parse::<f64>().ok());
            let last = classes
                .map(|class| class as usize)
                .filter(|&class| class < MAX_UNNAMED_CLASSES)
                .max();
            let names = numbered(last.map_or(0, |last| last + 1));
            self.classes.insert(self.listing.root.clone(), Yolo::new(Vec::new(), names));
        }
        Ok(())
    }

    /// Names the label files without an image, and those whose image has other labels.
    fn report_unused<'f>(&mut self, label_files: impl Iterator<Item = (&'f PathBuf, Location)>) {
        let listing = self.listing;
        let used =
            self.used.values().flatten().chain(self.findings.iter().map(|problem| &problem.path));
        let used: HashSet<_> = used.map(|file| listing.identity(file)).collect();
        let used_folders: HashSet<_> = used.iter().map(|file| parent_of(file)).collect();
        let has_classes = [FileKind::YoloSettings, FileKind::ClassList]
            .into_iter()
            .any(|kind| listing.of_kind(kind).next().is_some());
        for (file, found) in label_files {
            let identity = listing.identity(file);
            if used.contains(&identity) {
                continue;
            }
            let problem = |detail| Some(Problem::new(file, ProblemKind::Unexplained, detail));
            self.findings.extend(match found {
                Location::At(image) => match self.used.get(&listing.identity(&image)) {
                    Some(Some(other)) if !is_copy(file, other) => problem(format!(
                        "labels {} otherwise than {}, which is used; move the wrong file away",
                        listing.quoted(&image),
                        listing.quoted(other)
                    )),
                    _ => None,
                },
                // Rows of numbers far from any label file are some other table.
                Location::Missing(_) => {
                    let is_among_labels = used_folders.contains(parent_of(&identity))
                        || (has_classes && parent_of(file) != listing.root)
                        || words(&listing.relative(parent_of(file)).to_string_lossy())
                            .contains(&"labels".into());
                    FileKind::of(file)
                        .and_then(|kind| orphan(file, kind))
                        .filter(|_| is_among_labels)
                }
                ambiguous => (ambiguous.path(file).err())
                    .map(|error| Problem::from_error(file, ProblemKind::Unexplained, error)),
            });
        }
    }
}
