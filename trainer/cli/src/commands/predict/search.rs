//! From what a user names, be it a file, a folder, a glob or a list, to images and videos.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use railkit_vision::dataset::{image_files, is_image, listed_paths};

use super::output::Ledger;
use super::video::is_video;
use crate::commands::signature::Signature;
use crate::console::{counted, shown};

const GLOB_CHARACTERS: [char; 3] = ['*', '?', '['];

/// A file, and the folder within which it is named in the results.
pub(super) struct Found {
    pub path: PathBuf,
    pub root: PathBuf,
}

/// Every file that `sources` stand for, without what earlier calls wrote.
pub(super) fn search(sources: &[PathBuf]) -> Result<Vec<Found>> {
    let mut all = Vec::new();
    for source in sources {
        all.extend(files_of(source)?);
    }
    let (count, mut ledgers) = (all.len(), HashMap::new());
    all.retain(|found| !is_earlier_output(found, &mut ledgers));
    ensure!(!all.is_empty(), "the input holds only pictures that `railkit predict` drew");
    if all.len() < count {
        let files = counted(count - all.len(), "file");
        tracing::info!("passing over {files} that `railkit predict` wrote");
    }
    Ok(all)
}

fn files_of(source: &Path) -> Result<Vec<Found>> {
    let pattern = source.to_str().filter(|text| text.contains(GLOB_CHARACTERS));
    let is_list = source.extension().is_some_and(|it| it.eq_ignore_ascii_case("txt"));
    match (source.metadata(), pattern) {
        (Err(_), Some(pattern)) => matching(pattern),
        (Err(cause), None) => Err(cause).with_context(|| format!("cannot open {}", shown(source))),
        (Ok(entry), _) if entry.is_dir() => {
            let images = images_in(source)?;
            ensure!(
                !images.is_empty(),
                "{} holds no JPEG, PNG, WebP, TIFF or BMP image; a video must be named itself",
                shown(source)
            );
            Ok(images)
        }
        (Ok(entry), _) if entry.is_file() && is_list => listed(source),
        (Ok(_), _) => Ok(vec![named(source.to_owned())]),
    }
}

fn named(path: PathBuf) -> Found {
    Found { root: path.parent().unwrap_or(&path).to_owned(), path }
}

fn images_in(folder: &Path) -> Result<Vec<Found>> {
    let found = |path| Found { path, root: folder.to_owned() };
    Ok(image_files(folder)?.into_iter().map(found).collect())
}

/// As a shell would expand it, but `**` always crosses folders, and other kinds of file are passed over.
fn matching(pattern: &str) -> Result<Vec<Found>> {
    let options =
        glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
    let is_plain = |part: &&std::ffi::OsStr| !part.to_string_lossy().contains(GLOB_CHARACTERS);
    let root: PathBuf = Path::new(pattern).iter().take_while(is_plain).collect();
    let matches = glob::glob_with(pattern, options)
        .with_context(|| format!("{} is neither a file nor a valid glob", shown(pattern)))?;
    let mut files = Vec::new();
    for path in matches {
        match path? {
            folder if folder.is_dir() => files.extend(image_files(&folder)?),
            file => files.extend(Some(file).filter(|file| is_image(file) || is_video(file))),
        }
    }
    ensure!(!files.is_empty(), "no image or video matches {}", shown(pattern));
    // The matches of `./*.jpg` come without the dot.
    let root = root.strip_prefix(".").unwrap_or(&root);
    Ok(files.into_iter().map(|path| Found { path, root: root.to_owned() }).collect())
}

/// One path a line, from the list's own folder, or else from the working directory. A path that
/// leads nowhere fails in its turn, and costs no other.
fn listed(list: &Path) -> Result<Vec<Found>> {
    let (folder, mut all) = (list.parent().unwrap_or(list), Vec::new());
    for written in listed_paths(list)? {
        let beside = folder.join(&written);
        let is_elsewhere = || beside.canonicalize().ok() != written.canonicalize().ok();
        let path = match (beside.exists(), written.exists()) {
            (true, true) if is_elsewhere() => bail!(
                "{} names {}, which exists both beside it and in the working directory; run from its folder",
                shown(list),
                shown(&written)
            ),
            (false, true) => written,
            (false, false) if written.to_string_lossy().starts_with('#') => continue,
            _ => beside,
        };
        match path.is_dir() {
            true => all.extend(images_in(&path)?),
            false => all.push(named(path)),
        }
    }
    ensure!(all.iter().any(|it| it.path.exists()), "{} names no file that exists", shown(list));
    Ok(all)
}

/// Crops and a data set's images have nothing drawn on them, so they count only where a search
/// passes through their output folder, and not where they are asked for.
fn is_earlier_output(Found { path, root }: &Found, ledgers: &mut HashMap<PathBuf, Ledger>) -> bool {
    let mut folders = path.ancestors().skip(1).filter(|it| is_video(path) || it.starts_with(root));
    Signature::PREDICT.is_on(path)
        || folders.any(|folder| {
            ledgers.entry(folder.to_owned()).or_insert_with(|| Ledger::of(folder)).lists(path)
        })
}
