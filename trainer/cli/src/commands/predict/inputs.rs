//! The images to predict on, their names in the results, and where their pictures go.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use railkit_vision::Category;
use railkit_vision::dataset::{Coco, image_files};

pub(super) struct Input {
    pub path: PathBuf,
    pub id: i64,
    /// The path within the folder that was named, or the file's name; the whole path where that is not unique.
    pub name: String,
    pub picture: PathBuf,
}

/// Lists each image once. No picture takes the place of an input or of another picture.
pub(super) fn list(sources: &[PathBuf], output: &Path, pictures: bool) -> Result<Vec<Input>> {
    let real_output = output.canonicalize().ok();
    let mut real_paths = HashSet::new();
    let mut images = Vec::new();
    for source in sources {
        let real_source =
            source.canonicalize().with_context(|| format!("cannot open {}", source.display()))?;
        let (root, mut files) = match source.is_dir() {
            true => (source.as_path(), image_files(source)?),
            false => (source.parent().unwrap_or(source), vec![source.clone()]),
        };
        // An output folder inside the input folder holds the pictures of an earlier call.
        let earlier =
            real_output.as_ref().and_then(|output| output.strip_prefix(&real_source).ok());
        if let Some(earlier) = earlier.filter(|inside| !inside.as_os_str().is_empty()) {
            files.retain(|file| !file.starts_with(source.join(earlier)));
        }
        ensure!(
            !files.is_empty(),
            "{} holds no JPEG, PNG, WebP, TIFF or BMP image",
            source.display()
        );
        for file in files
            .into_iter()
            .filter(|file| real_paths.insert(file.canonicalize().unwrap_or_else(|_| file.clone())))
        {
            images.push((file.strip_prefix(root).unwrap_or(&file).to_owned(), file));
        }
    }

    let mut namesakes = HashMap::<_, usize>::new();
    images.iter().for_each(|(name, _)| *namesakes.entry(name.clone()).or_default() += 1);
    let mut taken = HashSet::new();
    let mut inputs = Vec::new();
    for ((name, path), id) in images.into_iter().zip(1..) {
        let picture = output.join(picture_name(&name, &mut taken));
        if pictures && picture.canonicalize().is_ok_and(|picture| real_paths.contains(&picture)) {
            bail!(
                "the picture with the results would replace the image {}; choose another --output-dir",
                picture.display()
            );
        }
        let name = if namesakes[&name] > 1 { &path } else { &name }.to_string_lossy().into_owned();
        inputs.push(Input { path, id, name, picture });
    }
    Ok(inputs)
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

/// Keeps the images that the COCO file `gt` lists, under its ids, and returns its classes.
pub(super) fn keep_labelled(inputs: &mut Vec<Input>, gt: &Path) -> Result<Vec<Category>> {
    let truth = Coco::new(gt).open()?;
    let mut ids = HashMap::new();
    for record in truth.records() {
        let name = record.path.file_name().unwrap_or_default();
        ensure!(
            ids.insert(name, record.id).is_none(),
            "{} has two images named {}",
            gt.display(),
            name.display()
        );
    }
    let (given, mut seen) = (inputs.len(), HashSet::new());
    inputs.retain_mut(|input| {
        ids.get(input.path.file_name().unwrap_or_default()).map(|&id| input.id = id).is_some()
    });
    if let Some(twin) = inputs.iter().find(|input| !seen.insert(input.id)) {
        bail!(
            "{} is one of two images of that name, so its id in {} is unclear",
            twin.path.display(),
            gt.display()
        );
    }
    ensure!(!inputs.is_empty(), "{} lists none of these images", gt.display());
    tracing::info!("{} of the {given} images are in {}", inputs.len(), gt.display());
    if inputs.len() < truth.len() {
        tracing::warn!(
            "{} images of {} were not given, and will count as missed",
            truth.len() - inputs.len(),
            gt.display()
        );
    }
    Ok(truth.categories().to_vec())
}
