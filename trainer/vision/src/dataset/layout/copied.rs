//! Exporters write absolute paths, so the files in a copy of a data set still name the original.

use std::path::{Path, PathBuf};

use super::is_copy;
use crate::dataset::files::parent_of;

/// The folder that `file` was copied from, if that holds `place`, which the file names.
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
