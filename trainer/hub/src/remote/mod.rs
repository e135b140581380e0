//! A URL's or a repository's files, from the cache or else from the server.

mod address;
mod cache;
mod client;
mod download;
mod environment;
mod proxy;

use std::fs::File;
use std::path::PathBuf;

use self::address::Address;
use self::cache::{Content, Entry};
use crate::error::{DownloadError, Error};
use crate::names::WEIGHT_FILES;

const BRANCH: &str = "main";

pub fn weights_at(url: &str) -> Result<PathBuf, Error> {
    let address = Address::parse(url).map_err(Error::MalformedUrl)?;
    let fetch = || {
        let entry = Entry::of_url(&environment::home()?, &address);
        weights(&entry, &["weights"], |_| Ok(address.clone()))
    };
    fetch().map_err(|source| Error::Url { url: address.to_string(), source })
}

pub fn weights_of(repository: &str) -> Result<PathBuf, Error> {
    let fetch = || {
        let entry = Entry::of_repository(&environment::cache()?, repository);
        weights(&entry, &WEIGHT_FILES, |file| address(repository, BRANCH, file))
    };
    fetch().map_err(|source| Error::Repository { repository: repository.to_owned(), source })
}

pub fn file_of(repository: &str, file: &str) -> Result<Option<PathBuf>, Error> {
    other_file(repository, file).map_err(|source| Error::File {
        repository: repository.to_owned(),
        file: file.to_owned(),
        source,
    })
}

/// The first of `files` that there is.
fn weights(
    entry: &Entry,
    files: &[&str],
    address: impl Fn(&str) -> Result<Address, DownloadError>,
) -> Result<PathBuf, DownloadError> {
    cached_or(
        entry,
        || files.iter().find_map(|file| entry.find(file)),
        || {
            for file in files {
                if let Some(path) = entry.download(file, address(file)?, Content::Checkpoint)? {
                    return Ok(path);
                }
            }
            Err(DownloadError::Missing { url: address(files[0])?.to_string() })
        },
    )
}

fn other_file(repository: &str, file: &str) -> Result<Option<PathBuf>, DownloadError> {
    let entry = Entry::of_repository(&environment::cache()?, repository);
    let cached = || entry.find(file).map(Some).or(entry.is_known_absent(file).then_some(None));
    cached_or(&entry, cached, || {
        // The cached commit comes first, so that a config belongs to its weights. A mirror may
        // know only the branch.
        for revision in entry.commit().as_deref().into_iter().chain([BRANCH]) {
            let address = address(repository, revision, file)?;
            let path = entry.download(file, address, Content::of(file))?;
            if path.is_some() || entry.is_known_absent(file) {
                return Ok(path);
            }
        }
        Ok(None)
    })
}

fn cached_or<T>(
    entry: &Entry,
    cached: impl Fn() -> Option<T>,
    download: impl FnOnce() -> Result<T, DownloadError>,
) -> Result<T, DownloadError> {
    if let Some(found) = cached() {
        return Ok(found);
    }
    if let Some(variable) = environment::offline() {
        return Err(DownloadError::Offline { folder: entry.folder().to_owned(), variable });
    }
    let _lock: File = entry.lock()?;
    // Another rank may have fetched it while this one waited.
    cached().map_or_else(download, Ok)
}

fn address(repository: &str, revision: &str, file: &str) -> Result<Address, DownloadError> {
    let url = format!("{}/{repository}/resolve/{revision}/{file}", environment::endpoint());
    let address = Address::parse(&url).map_err(|cause| DownloadError::Endpoint(cause.into()))?;
    Ok(address.with_token(environment::token()?.as_deref()))
}
