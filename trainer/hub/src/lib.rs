#![doc = include_str!("../README.md")]
#![cfg_attr(docsrs, feature(doc_cfg))]

mod credentials;
mod error;
mod names;
#[cfg(feature = "download")]
mod remote;
pub mod text;

use std::path::{Path, PathBuf};

pub use self::error::{DownloadError, Error};
pub use self::names::is_remote;
use self::names::{WEIGHT_FILES, is_file_name, is_repository, is_url};

/// The local file for `weights`, which is a path, a URL, or a hub repository such as `timm/resnet18.a1_in1k`.
///
/// A repository, or a folder that is a clone of one, stands for its `model.safetensors` or else its
/// `pytorch_model.bin`. Any other path that exists comes back as it is.
pub fn fetch(weights: impl AsRef<Path>) -> Result<PathBuf, Error> {
    let path = weights.as_ref();
    if path.exists() {
        let inside = WEIGHT_FILES.iter().map(|file| path.join(file)).find(|file| file.is_file());
        return Ok(inside.unwrap_or_else(|| path.to_owned()));
    }
    match path.to_string_lossy() {
        name if is_url(&name) => remote::weights_at(&name),
        name if is_repository(&name) => remote::weights_of(&name),
        name => Err(Error::NotFound { name: text::printable(&name) }),
    }
}

/// The local path of `file`, such as `config.json`, of a hub repository or of a folder that is a clone of one.
///
/// It is `None` if there is no such file, and also if `repository` is a single file or a URL. Call
/// [`fetch`] first: the file is then of the same commit as the weights.
pub fn fetch_file(repository: impl AsRef<Path>, file: &str) -> Result<Option<PathBuf>, Error> {
    if !is_file_name(file) {
        return Err(Error::FileName { file: text::printable(file) });
    }
    let path = repository.as_ref();
    match path.to_string_lossy() {
        _ if path.exists() => Ok(Some(path.join(file)).filter(|file| file.is_file())),
        name if is_url(&name) => Ok(None),
        name if is_repository(&name) => remote::file_of(&name, file),
        name => Err(Error::NotFound { name: text::printable(&name) }),
    }
}

#[cfg(not(feature = "download"))]
mod remote {
    use std::path::PathBuf;

    use crate::error::Error;

    pub fn weights_at(url: &str) -> Result<PathBuf, Error> {
        Err(Error::DownloadsDisabled { name: crate::text::printable(url) })
    }

    pub fn weights_of(repository: &str) -> Result<PathBuf, Error> {
        weights_at(repository)
    }

    pub fn file_of(repository: &str, _file: &str) -> Result<Option<PathBuf>, Error> {
        weights_at(repository).map(Some)
    }
}
