//! The images to predict on, their names in the results, and where their pictures go.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use railkit_vision::dataset::{image_files, path_as_text};

use super::input::Input;
use super::{rows, signature};
use crate::console::{counted, shown};

/// Lists each image once. No picture takes the place of an input or of another picture.
pub(super) fn list(sources: &[PathBuf], output: &Path, pictures: bool) -> Result<Vec<Input>> {
    let mut real_paths = HashSet::new();
    let mut images = Vec::new();
    for source in sources {
        source.metadata().with_context(|| format!("cannot open {}", shown(source)))?;
        let (root, files) = match source.is_dir() {
            true => (source.as_path(), search(source, output)?),
            false => (source.parent().unwrap_or(source), vec![source.clone()]),
        };
        for file in files
            .into_iter()
            .filter(|file| real_paths.insert(file.canonicalize().unwrap_or_else(|_| file.clone())))
        {
            images.push((file.strip_prefix(root).unwrap_or(&file).to_owned(), file));
        }
    }

    let mut namesakes = HashMap::<_, usize>::new();
    images.iter().for_each(|(name, _)| *namesakes.entry(name.clone()).or_default() += 1);
    let (mut taken, mut names) = (HashSet::new(), HashSet::new());
    let mut inputs = Vec::new();
    for ((name, path), id) in images.into_iter().zip(1..) {
        let picture = output.join(picture_name(&name, &mut taken));
        if pictures && picture.canonicalize().is_ok_and(|picture| real_paths.contains(&picture)) {
            bail!(
                "the picture with the results would replace the image {}; choose another --output-dir",
                shown(&picture)
            );
        }
        let mut name = path_as_text(if namesakes[&name] > 1 { &path } else { &name });
        // A whole path may be another image's name, and `%E4` the spelling of a byte or itself.
        while !names.insert(name.clone()) {
            name.insert_str(0, "./");
        }
        inputs.push(Input { path, name, picture, id, record: None });
    }
    Ok(inputs)
}

/// The images in and below `folder`, without the pictures of earlier calls.
fn search(folder: &Path, output: &Path) -> Result<Vec<PathBuf>> {
    let mut files = image_files(folder)?;
    let found = files.len();
    files.retain(|file| !signature::is_on(file));
    // Version 0.1 signed no pictures. In the output folder they are known by their names.
    if let Some(earlier) = inner_output(folder, output) {
        let (mut taken, outside) =
            (HashSet::new(), files.iter().filter(|f| !f.starts_with(&earlier)));
        let pictures: HashSet<PathBuf> = (outside
            .filter_map(|file| file.strip_prefix(folder).ok()))
        .map(|name| earlier.join(picture_name(name, &mut taken)))
        .collect();
        files.retain(|file| !pictures.contains(file));
    }
    ensure!(found > 0, "{} holds no JPEG, PNG, WebP, TIFF or BMP image", shown(folder));
    ensure!(!files.is_empty(), "{} holds only pictures that `railkit predict` drew", shown(folder));
    if files.len() < found {
        let pictures = counted(found - files.len(), "picture");
        tracing::info!("passing over {pictures} that `railkit predict` drew in {}", shown(folder));
    }
    Ok(files)
}

/// `output` as a path through `folder`, if it lies below it and holds earlier results.
fn inner_output(folder: &Path, output: &Path) -> Option<PathBuf> {
    let (real_folder, real_output) = (folder.canonicalize().ok()?, output.canonicalize().ok()?);
    let inside = real_output.strip_prefix(real_folder).ok()?;
    let holds_results = rows::is_written_by_predict(&output.join(rows::FILE_NAME));
    (holds_results && inside.file_name().is_some()).then(|| folder.join(inside))
}

/// The image's own name if it is free and of a format that every viewer shows.
fn picture_name(image: &Path, taken: &mut HashSet<String>) -> PathBuf {
    let extension = image.extension().unwrap_or_default().to_string_lossy().into_owned();
    let is_common = ["jpg", "jpeg", "png"].contains(&&*extension.to_lowercase());
    let plain = if is_common { image.to_owned() } else { image.with_added_extension("jpg") };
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
