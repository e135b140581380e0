//! Finding files by name in folders of any name: a label file's image is the nearest of its name.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::path::{Component, Path, PathBuf};

use percent_encoding::percent_decode_str;

use super::copies::is_copy;
use crate::dataset::Split;
use crate::dataset::files::{self, IMAGE_EXTENSIONS, folded, name_key, name_of, parent_of};
use crate::dataset::split::words;
use crate::{Error, Result};

/// Words in the names of folders whose pictures are made from the photos, and named like them.
const DERIVED: [&str; 16] = [
    "mask",
    "masks",
    "segmentation",
    "segmentations",
    "panoptic",
    "pixelmaps",
    "trimaps",
    "depth",
    "vis",
    "viz",
    "visualization",
    "visualizations",
    "visualisation",
    "thumbs",
    "thumbnails",
    "overlays",
];

/// Among more files of one name than this, only those in folders of a like name are ranked.
const MAX_RANKED_FILES: usize = 32;

/// Whether `name` is one of the usual names for the folder of all images.
pub fn is_image_folder(name: &OsStr) -> bool {
    ["images", "jpegimages", "imgs", "img"].iter().any(|usual| name.eq_ignore_ascii_case(usual))
}

/// Whether the folder's relative path says that it holds masks or drawings of the photos.
pub fn is_derived(folder: &Path) -> bool {
    let is_marked = words(&folder.to_string_lossy()).iter().any(|w| DERIVED.contains(&w.as_str()));
    is_marked && !folder.iter().any(is_image_folder)
}

/// A file that labels speak of.
pub struct FileQuery {
    /// The folder from which `name` starts, if nothing was moved.
    pub base: PathBuf,
    /// A path whose words may recur in that of the file's folder: `labels/val` for `images/val`.
    pub hint: PathBuf,
    /// The name as it is written, with or without folders and extension.
    pub name: PathBuf,
}

/// Where a wanted file is.
pub enum Location {
    At(PathBuf),
    /// Nowhere; this is where it would be.
    Missing(PathBuf),
    /// In two places that are equally near.
    Ambiguous(PathBuf, PathBuf),
}

impl Location {
    /// Where the file is or would be. `named_by` is the file that names it.
    pub fn path(self, named_by: &Path) -> Result<PathBuf> {
        match self {
            Self::At(path) | Self::Missing(path) => Ok(path),
            Self::Ambiguous(one, other) => {
                let cause = format!(
                    "may mean {one:?} or {other:?}; move one away, or put the labels beside their images"
                );
                Err(Error::file(named_by, cause))
            }
        }
    }
}

/// What names the files that are looked for.
#[derive(Clone, Copy, PartialEq)]
pub enum NamedBy {
    /// A folder of label files, each named like its image.
    Sidecars,
    /// A table or list, which may name images anywhere.
    Table,
}

/// Files by their names without extension.
pub struct Index {
    root: PathBuf,
    files: Vec<PathBuf>,
    folders: Vec<Folder>,
    /// The numbers of each file's folder and of the file, sorted.
    by_stem: HashMap<Vec<u8>, Vec<(usize, usize)>>,
    folders_by_word: HashMap<String, Vec<usize>>,
}

struct Folder {
    path: PathBuf,
    words: Vec<String>,
    split: Option<Split>,
    is_derived: bool,
}

/// How well a folder fits a wanted file. Earlier fields weigh more.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct FolderRank {
    is_as_written: bool,
    written_folders_matched: usize,
    holds_photos: bool,
    shared_words: usize,
}

struct Match {
    folder_rank: FolderRank,
    folder: usize,
    file: usize,
    rival: Option<usize>,
}

impl Folder {
    fn new(root: &Path, path: &Path) -> Self {
        let relative = path.strip_prefix(root).unwrap_or(path);
        let text = folded(&relative.to_string_lossy());
        let mut words: Vec<_> =
            text.split(|c: char| !c.is_alphanumeric()).map(String::from).collect();
        let mut parts = relative.iter().rev();
        let split = parts.find_map(|part| Split::named_in(&part.to_string_lossy()));
        words.extend(split.map(|split| split.to_string()));
        words.retain(|word| !word.is_empty());
        words.sort_unstable();
        words.dedup();
        Self { path: path.to_owned(), words, split, is_derived: is_derived(relative) }
    }
}

impl Index {
    pub fn new(root: &Path, files: Vec<PathBuf>) -> Self {
        let (mut folders, mut numbers) = (Vec::new(), HashMap::new());
        let mut by_stem = HashMap::<_, Vec<_>>::new();
        for (number, file) in files.iter().enumerate() {
            let folder = *numbers.entry(parent_of(file)).or_insert_with(|| {
                folders.push(Folder::new(root, parent_of(file)));
                folders.len() - 1
            });
            let stem = name_key(file.file_stem().unwrap_or_default());
            by_stem.entry(stem).or_default().push((folder, number));
        }
        by_stem.values_mut().for_each(|same_named| same_named.sort_unstable());
        let mut folders_by_word = HashMap::<_, Vec<_>>::new();
        for (number, folder) in folders.iter().enumerate() {
            for word in &folder.words {
                folders_by_word.entry(word.clone()).or_default().push(number);
            }
        }
        Self { root: root.to_owned(), files, folders, by_stem, folders_by_word }
    }

    /// All files, sorted.
    pub fn files(&self) -> &[PathBuf] {
        &self.files
    }

    /// Whether any file has the name of `file`, but for the extension.
    pub fn has_same_stem(&self, file: &Path) -> bool {
        !self.same_named(Path::new(file.file_stem().unwrap_or_default())).is_empty()
    }

    /// Finds each file. A missing one is not replaced by a same-named one of other labels.
    pub fn find_all(&self, wanted: &[FileQuery], named_by: NamedBy) -> Vec<Location> {
        let group = |wanted: &FileQuery| (wanted.hint.clone(), parent_of(&wanted.name).to_owned());
        let mut hints = HashMap::new();
        let mut nearest_of_group = HashMap::<_, (FolderRank, usize)>::new();
        let mut nearest_to_file = HashMap::<usize, (bool, usize)>::new();
        let as_written =
            |m: &Match| (m.folder_rank.is_as_written, m.folder_rank.written_folders_matched);
        let mut matches = Vec::new();
        for one in wanted {
            let hint = hints.entry(group(one)).or_insert_with(|| {
                let written =
                    parent_of(&one.name).components().filter(|&part| part != Component::RootDir);
                Folder::new(&self.root, &written.fold(one.hint.clone(), |hint, p| hint.join(p)))
            });
            let found = self.nearest(one, hint, named_by);
            if let Some(found) = &found {
                let own = (found.folder_rank, found.folder);
                let best = nearest_of_group.entry(group(one)).or_insert(own);
                *best = own.max(*best);
                let best = nearest_to_file.entry(found.file).or_default();
                *best = as_written(found).max(*best);
            }
            matches.push(found);
        }
        let conclude = |(one, found): (&FileQuery, Option<Match>)| {
            let (group, path) = (group(one), |file: usize| self.files[file].clone());
            let best = nearest_of_group.get(&group);
            let belongs = |found: &Match| {
                let (nearest, _) = best.copied().unwrap_or_default();
                let is_other_split = differ(hints[&group].split, self.folders[found.folder].split);
                if named_by == NamedBy::Sidecars || is_other_split {
                    return found.folder_rank == nearest;
                }
                found.folder_rank.holds_photos >= nearest.holds_photos
                    && as_written(found) == nearest_to_file[&found.file]
            };
            match (found.filter(belongs), best, one.name.file_name()) {
                (Some(Match { file, rival: None, .. }), ..) => Location::At(path(file)),
                (Some(Match { file, rival: Some(rival), .. }), ..) => {
                    Location::Ambiguous(path(file), path(rival))
                }
                (None, Some(&(_, folder)), Some(name))
                    if !self.folders[folder].path.join(name).exists() =>
                {
                    Location::Missing(self.folders[folder].path.join(name))
                }
                _ => Location::Missing(one.base.join(&one.name)),
            }
        };
        wanted.iter().zip(matches).map(conclude).collect()
    }

    fn same_named(&self, name: &Path) -> &[(usize, usize)] {
        let is_whole = files::is_image(name) || files::has_extension(name, &["xml", "json"]);
        let stems = [name.file_stem().filter(|_| is_whole), name.file_name()];
        let found = stems.into_iter().flatten().find_map(|stem| self.by_stem.get(&name_key(stem)));
        let uploaded = || {
            let stem = stems.into_iter().flatten().next()?.to_str()?;
            self.by_stem.get(&name_key(name_before_upload(stem)?.as_ref()))
        };
        found.or_else(uploaded).map_or(&[], Vec::as_slice)
    }

    /// The files of that name to rank. Frames of many videos share names, and time must stay linear.
    fn candidates(&self, name: &Path, hint: &Folder) -> Vec<(usize, usize)> {
        let same_named = self.same_named(name);
        if same_named.len() <= MAX_RANKED_FILES {
            return same_named.to_vec();
        }
        let alike = || hint.words.iter().filter_map(|word| self.folders_by_word.get(word));
        let Some(fewest) = alike().map(Vec::len).min() else {
            return same_named[..MAX_RANKED_FILES].to_vec();
        };
        let telling = alike().filter(|folders| folders.len() <= fewest.max(MAX_RANKED_FILES));
        let within = |&folder: &usize| {
            let first = same_named.partition_point(|&(own, _)| own < folder);
            same_named[first..].iter().copied().take_while(move |&(own, _)| own == folder)
        };
        telling.flatten().flat_map(within).collect()
    }

    fn nearest(&self, wanted: &FileQuery, hint: &Folder, named_by: NamedBy) -> Option<Match> {
        let written = parent_of(&wanted.name);
        let as_written = wanted.base.join(written);
        let rank = |(number, file): (usize, usize)| {
            let (folder, path) = (&self.folders[number], &self.files[file]);
            let folder_rank = FolderRank {
                is_as_written: folder.path == as_written,
                written_folders_matched: shared_ending(written, &folder.path),
                holds_photos: !folder.is_derived,
                shared_words: hint.words.iter().filter(|word| folder.words.contains(word)).count(),
            };
            let extension = |one: &&str| files::has_extension(path, &[one]);
            let among_equals = (
                shared_ending(&wanted.hint, &folder.path),
                folder.path.file_name().is_some_and(is_image_folder),
                path.file_name() == wanted.name.file_name(),
                folded(&name_of(path)) == folded(&name_of(&wanted.name)),
                [wanted.name.file_stem(), wanted.name.file_name()].contains(&path.file_stem()),
            );
            let order = IMAGE_EXTENSIONS.iter().position(extension);
            (
                (folder_rank, among_equals),
                std::cmp::Reverse(order.unwrap_or(usize::MAX)),
                number,
                file,
            )
        };
        let mut candidates = self.candidates(&wanted.name, hint);
        if named_by == NamedBy::Sidecars {
            candidates.retain(|&(folder, _)| !differ(hint.split, self.folders[folder].split));
        }
        let ranked: Vec<_> = candidates.into_iter().map(rank).collect();
        let &(best, _, folder, file) = ranked.iter().rev().max_by_key(|r| (r.0, r.1))?;
        let rival = ranked.iter().find(|&&(rank, _, other_folder, other)| {
            rank == best
                && other_folder != folder
                && !is_copy(&self.files[file], &self.files[other])
        });
        Some(Match { folder_rank: best.0, folder, file, rival: rival.map(|rival| rival.3) })
    }
}

/// The name that a file had before Label Studio made `0a1b2c3d-my%20cat` or `0a1b2c3d__my%20cat` of it.
fn name_before_upload(name: &str) -> Option<String> {
    let own = name.split_at_checked(8).and_then(|(hash, rest)| {
        let is_hash = hash.bytes().all(|byte| byte.is_ascii_hexdigit());
        rest.strip_prefix("__").or(rest.strip_prefix('-')).filter(|_| is_hash)
    });
    Some(percent_decode_str(own.unwrap_or(name)).decode_utf8().ok()?.into_owned())
}

fn differ(one: Option<Split>, other: Option<Split>) -> bool {
    one.zip(other).is_some_and(|(one, other)| one != other)
}

/// The number of last parts that two paths share.
fn shared_ending(one: &Path, other: &Path) -> usize {
    one.iter().rev().zip(other.iter().rev()).take_while(|(a, b)| name_key(a) == name_key(b)).count()
}
