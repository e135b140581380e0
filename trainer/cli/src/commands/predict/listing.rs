//! The inputs' names in the results, and those of the files that are written for them.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use railkit_vision::dataset::path_as_text;

use super::input::Input;
use super::output::{Output, portable_name};
use super::search::{Found, search};
use super::video::is_video;
use crate::console::shown;

/// Lists each file once. No drawn copy takes the place of an input or of another copy.
pub(super) fn list(sources: &[PathBuf], output: &Output) -> Result<Vec<Input>> {
    let (mut real_paths, mut files) = (HashSet::new(), Vec::new());
    for Found { path, root } in search(sources)? {
        if real_paths.insert(path.canonicalize().unwrap_or_else(|_| path.clone())) {
            let own_name = Path::new(path.file_name().unwrap_or_default());
            let within = path.strip_prefix(root).ok().filter(|it| it.iter().all(|it| it != ".."));
            files.push((within.unwrap_or(own_name).to_owned(), path));
        }
    }

    let mut namesakes = HashMap::<_, usize>::new();
    files.iter().for_each(|(name, _)| *namesakes.entry(name.clone()).or_default() += 1);
    let [mut drawn_names, mut stems, mut names] = std::array::from_fn(|_| HashSet::new());
    let mut inputs = Vec::new();
    for ((name, path), id) in files.into_iter().zip(1..) {
        let drawn = output.folder.join(drawn_name(&name, &mut drawn_names));
        if output.pictures && drawn.canonicalize().is_ok_and(|it| real_paths.contains(&it)) {
            bail!(
                "the picture with the results would replace the image {}; choose another --output-dir",
                shown(&drawn)
            );
        }
        if let Some(folder) = output.label_folder_with(&path) {
            bail!(
                "{} would be replaced, and holds the input; choose another --output-dir",
                shown(folder)
            );
        }
        let stem = portable_name(&path_as_text(&name.with_extension("")), &mut stems);
        let mut name = path_as_text(if namesakes[&name] > 1 { &path } else { &name });
        // A whole path may be another image's name, and `%E4` the spelling of a byte or itself.
        while !names.insert(name.clone()) {
            name.insert_str(0, "./");
        }
        inputs.push(Input { path, name, drawn, stem, id, record: None });
    }
    Ok(inputs)
}

/// The file's own name if it is free and of a format that every viewer shows.
fn drawn_name(file: &Path, taken: &mut HashSet<String>) -> PathBuf {
    let extension = file.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let plain = match &*extension {
        "jpg" | "jpeg" | "png" | "mp4" => file.to_owned(),
        _ => file.with_added_extension(if is_video(file) { "mp4" } else { "jpg" }),
    };
    let (mut name, mut number) = (plain.clone(), taken.len());
    // In lower case, for the file systems that take `a.JPG` for `a.jpg`.
    while !taken.insert(name.to_string_lossy().to_lowercase()) {
        number += 1;
        name = plain
            .with_extension(number.to_string())
            .with_added_extension(plain.extension().unwrap_or_default());
    }
    name
}
