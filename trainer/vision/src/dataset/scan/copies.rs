//! Files and folders that are copies of others.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use crate::dataset::files::{self, name_key, parent_of};

/// The folder that `file` was copied from, if that holds `place`, which the file names. Exporters
/// write absolute paths, so the files in a copy of a data set still name the original.
pub fn original_folder(file: &Path, place: &Path) -> Option<PathBuf> {
    let name = file.file_name().filter(|_| place.is_absolute())?;
    place.ancestors().find(|dir| is_copy(&dir.join(name), file)).map(Path::to_owned)
}

/// What lies beside `file` as `place` does in the `original` folder; or else `place` itself.
pub fn in_copy(file: &Path, original: Option<&Path>, place: PathBuf) -> PathBuf {
    let below = original.and_then(|original| place.strip_prefix(original).ok());
    let own = below.map(|below| parent_of(file).join(below));
    own.filter(|own| own.exists()).unwrap_or(place)
}

/// Tells whether a file is a copy of one of some images, by its name, length and start.
pub struct CopyFinder<'a>(HashMap<Vec<u8>, Vec<&'a PathBuf>>);

impl<'a> CopyFinder<'a> {
    pub fn new(images: impl IntoIterator<Item = &'a PathBuf>) -> Self {
        let mut by_name = HashMap::<_, Vec<_>>::new();
        for image in images {
            by_name.entry(name_key(image.file_name().unwrap_or_default())).or_default().push(image);
        }
        Self(by_name)
    }

    pub fn has_original_of(&self, file: &Path) -> bool {
        // Frames of many videos share their names; comparing all would take quadratic time.
        const COMPARED: usize = 8;
        let same_named = self.0.get(&name_key(file.file_name().unwrap_or_default()));
        same_named.into_iter().flatten().take(COMPARED).any(|original| is_copy(original, file))
    }
}

pub fn is_copy(one: &Path, other: &Path) -> bool {
    let length = |file: &Path| file.metadata().ok().map(|file| file.len());
    let start = |file| files::start_of(file, 64 << 10);
    length(one).is_some() && length(one) == length(other) && start(one) == start(other)
}
