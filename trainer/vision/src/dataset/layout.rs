//! Recognising the usual ways in which a data folder is laid out.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::files::{
    self, Finder, IMAGE_EXTENSIONS, folded, has_extension, name_of, parent_of, subfolders,
};
use super::{ClassFolders, Coco, Dataset, LabelFormat, Split, Voc, Yolo};
use crate::{Error, Result};

/// COCO's download has these beside the boxes, in the same outer shape.
const OTHER_COCO_TASKS: [&str; 5] =
    ["captions", "person_keypoints", "image_info", "stuff", "panoptic"];

#[derive(Clone, Debug)]
enum Labels {
    Coco(Coco),
    Yolo(Yolo),
    Voc(Voc),
    ClassFolders(ClassFolders),
}

type Splits = BTreeMap<Split, Labels>;

/// The format of a data folder, and where each of its splits lies. It prints as a sentence for users.
#[derive(Clone, Debug)]
pub struct Layout {
    dir: PathBuf,
    splits: Splits,
}

impl Layout {
    /// Looks at a folder, a COCO file or a `data.yaml`. COCO goes before YOLO, VOC and class folders.
    pub fn detect(path: &Path) -> Result<Self> {
        Self::detect_as(path, None)
    }

    /// Like [`Layout::detect`], but looks only for labels in `format`, if one is given.
    pub fn detect_as(path: &Path, format: Option<LabelFormat>) -> Result<Self> {
        let is_dir = path.metadata().map_err(|cause| Error::file(path, cause))?.is_dir();
        let mut dir = path.to_owned();
        let splits = if is_dir {
            // Archives unpack into a folder of their own, as in `VOCdevkit/VOC2012`.
            loop {
                let splits = recognise(&dir, format)?;
                match subfolders(&dir).as_slice() {
                    [only] if splits.is_empty() && !only.is_symlink() => dir.clone_from(only),
                    _ => break splits,
                }
            }
        } else if has_extension(path, &["yaml", "yml"]) {
            from_data_yaml(path)?
        } else {
            [(Split::Train, Labels::Coco(Coco::new(path)))].into()
        };
        if splits.is_empty() {
            let mut cause = "no labels found: expected COCO JSON files, a YOLO data.yaml, \
                Pascal VOC XML files, or two or more class folders with images"
                .to_owned();
            let mut entries = files::walk(path, 3).flatten();
            if let Some(near) = entries.find(|e| has_extension(e.path(), &["json", "xml", "yaml"]))
            {
                cause += &format!("; {} is empty or none of these", near.path().display());
            }
            return Err(Error::file(path, cause));
        }
        Ok(Self { dir, splits })
    }

    /// Whether the folder itself has this split.
    pub fn has(&self, split: Split) -> bool {
        self.splits.contains_key(&split)
    }

    /// Whether whole images have classes, rather than boxes.
    pub fn is_classification(&self) -> bool {
        self.splits.values().any(|labels| matches!(labels, Labels::ClassFolders(_)))
    }

    /// Reads the labels of one of the folder's own splits.
    pub fn open(&self, split: Split) -> Result<Dataset> {
        match self.splits.get(&split) {
            Some(Labels::Coco(labels)) => labels.open(),
            Some(Labels::Yolo(labels)) => labels.open(),
            Some(Labels::Voc(labels)) => labels.open(),
            Some(Labels::ClassFolders(labels)) => labels.open(),
            None => Err(Error::file(&self.dir, format!("has no {split} split; it is {self}"))),
        }
    }
}

impl std::fmt::Display for Layout {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        for (number, (split, labels)) in self.splits.iter().enumerate() {
            let (format, place) = match labels {
                Labels::Coco(coco) => ("COCO JSON", &coco.ann_file),
                Labels::Yolo(yolo) => ("YOLO text", yolo.images.first().unwrap_or(&self.dir)),
                Labels::Voc(voc) => ("Pascal VOC", voc.list.as_ref().unwrap_or(&voc.root)),
                Labels::ClassFolders(folders) => ("class folders", &folders.root),
            };
            let short = place.strip_prefix(&self.dir).ok().filter(|p| !p.as_os_str().is_empty());
            let lead = if number == 0 { format!("{format} with") } else { ",".to_owned() };
            write!(f, "{lead} {split} in {}", short.unwrap_or(place).display())?;
        }
        Ok(())
    }
}

fn recognise(dir: &Path, wanted: Option<LabelFormat>) -> Result<Splits> {
    let entries = files::walk(dir, 3).flatten().filter(|entry| entry.file_type().is_file());
    let files: Vec<PathBuf> = entries.map(walkdir::DirEntry::into_path).collect();
    for format in LabelFormat::ALL.into_iter().filter(|&f| wanted.is_none_or(|wanted| wanted == f))
    {
        let splits = match format {
            LabelFormat::Coco => coco(dir, &files)?,
            LabelFormat::Yolo => yolo(dir, &files)?,
            LabelFormat::Voc => voc(dir, &files)?,
            LabelFormat::Classes => class_folders(dir, &files)?,
            _ => continue,
        };
        if !splits.is_empty() {
            return Ok(splits);
        }
    }
    Ok(Splits::new())
}

/// Sorts places into splits by their names. One that names none trains, if no other does.
fn by_name(dir: &Path, places: Vec<PathBuf>, labels: impl Fn(PathBuf) -> Labels) -> Splits {
    let mut named = BTreeMap::<Option<Split>, Vec<PathBuf>>::new();
    for place in places {
        let name = place.strip_prefix(dir).unwrap_or(&place).to_string_lossy();
        named.entry(Split::named_in(&name)).or_default().push(place);
    }
    if let Some(unnamed) = named.remove(&None) {
        // `trainval` holds the validation images, so they must be held out anew.
        if !named.contains_key(&Some(Split::Train))
            && unnamed.iter().any(|p| name_of(p).contains("trainval"))
        {
            named.remove(&Some(Split::Val));
        }
        named.entry(Some(Split::Train)).or_insert(unnamed);
    }
    let mut splits = Splits::new();
    for (split, mut places) in named {
        // The plainest name wins, and of `train2014` and `train2017` the later.
        places.sort_by_key(|place| std::cmp::Reverse(place.as_os_str().len()));
        let (Some(split), Some(place)) = (split, places.pop()) else { continue };
        for other in places {
            tracing::warn!("{split}: using {}, not {}", place.display(), other.display());
        }
        splits.insert(split, labels(place));
    }
    splits
}

/// Enough of a file's text to tell its kind; nothing if it cannot be read.
fn start_of(file: &Path) -> String {
    let mut start = Vec::new();
    let read =
        std::fs::File::open(file).and_then(|file| file.take(1 << 20).read_to_end(&mut start));
    read.map(|_| String::from_utf8_lossy(&start).into_owned()).unwrap_or_default()
}

fn mentions(text: &str, marks: &[&str]) -> bool {
    marks.iter().any(|mark| text.contains(mark))
}

fn coco(dir: &Path, files: &[PathBuf]) -> Result<Splits> {
    // Results have some of the same keys, but are a list.
    let has_coco_shape = |start: String| {
        start.trim_start_matches('\u{feff}').trim_start().starts_with('{')
            && mentions(&start, &["\"images\"", "\"image_id\""])
            && mentions(&start, &["\"file_name\"", "\"annotations\"", "\"categories\""])
    };
    let may_be_coco = |file: &&PathBuf| {
        has_extension(file, &["json"])
            && !OTHER_COCO_TASKS.iter().any(|task| name_of(file).starts_with(task))
    };
    let (found, others): (Vec<_>, Vec<_>) =
        files.iter().filter(may_be_coco).cloned().partition(|file| has_coco_shape(start_of(file)));
    // A failed export of one split must not pass as a folder without that split.
    let is_split = |file: &&PathBuf| Split::named_in(&name_of(file)).is_some();
    if let Some(other) = others.iter().find(is_split) {
        tracing::warn!("{} is empty or no COCO file, and is passed over", other.display());
    }
    Ok(by_name(dir, found, |file| Labels::Coco(Coco::new(file))))
}

fn from_data_yaml(file: &Path) -> Result<Splits> {
    Ok(Yolo::from_data_yaml(file)?.into_iter().map(|(s, yolo)| (s, Labels::Yolo(yolo))).collect())
}

fn yolo(dir: &Path, files: &[PathBuf]) -> Result<Splits> {
    let is_usual = |file: &Path| name_of(file).eq_ignore_ascii_case("data.yaml");
    let is_data_yaml = |file: &&PathBuf| {
        has_extension(file, &["yaml", "yml"])
            && parent_of(file) == dir
            && (is_usual(file) || mentions(&start_of(file), &["names", "nc:"]))
    };
    if let Some(file) = files.iter().filter(is_data_yaml).min_by_key(|file| !is_usual(file)) {
        return from_data_yaml(file);
    }
    // Labelling tools write the class names into a text file instead.
    let is_names =
        |file: &&PathBuf| name_of(file) == "classes.txt" || has_extension(file, &["names"]);
    let is_labels =
        |file: &PathBuf| has_extension(file, &["txt"]) && start_of(file).contains(" 0.");
    let Some(names) = files.iter().find(is_names).filter(|_| files.iter().any(is_labels)) else {
        return Ok(Splits::new());
    };
    let names = files::read_lines(names)?;
    let images = Finder::default().find(dir, "images").unwrap_or_else(|| dir.to_owned());
    let labels = |place| Labels::Yolo(Yolo::new(vec![place], names.clone()));
    Ok(by_name(&images, split_folders(&images), labels))
}

fn voc(dir: &Path, files: &[PathBuf]) -> Result<Splits> {
    let mut finder = Finder::default();
    let is_voc = |file: &&PathBuf| {
        has_extension(file, &["xml"]) && folded(&start_of(file)).contains("<annotation")
    };
    let Some(first) = files.iter().find(is_voc) else { return Ok(Splits::new()) };
    if let Some(lists) = finder.find(dir, "ImageSets/Main") {
        // The other lists there are for single classes, as in `cat_train.txt`.
        let names = ["train", "val", "valid", "test", "trainval"];
        let lists = names.iter().filter_map(|name| finder.find_stem(&lists, name, &["txt"]));
        let labels = |list| Labels::Voc(Voc { list: Some(list), ..Voc::new(dir) });
        let splits = by_name(dir, lists.collect(), labels);
        if !splits.is_empty() {
            return Ok(splits);
        }
    }
    if matches!(subfolders(dir).as_slice(), [only] if first.starts_with(only) && !has_images(dir, 1))
    {
        return Ok(Splits::new());
    }
    Ok(by_name(dir, split_folders(dir), |root| Labels::Voc(Voc::new(root))))
}

fn class_folders(dir: &Path, _: &[PathBuf]) -> Result<Splits> {
    let roots = split_folders(dir);
    let classes = |root: &PathBuf| subfolders(root).iter().filter(|d| has_images(d, 3)).count();
    if roots.iter().all(|root| classes(root) < 2) {
        return Ok(Splits::new());
    }
    let labelled = roots.into_iter().filter(|root| classes(root) > 0).collect();
    Ok(by_name(dir, labelled, |root| Labels::ClassFolders(ClassFolders::new(root))))
}

/// The folders in `dir` that are named after splits, if one is for training; otherwise `dir` itself.
fn split_folders(dir: &Path) -> Vec<PathBuf> {
    let split = |folder: &PathBuf| Split::named_in(&name_of(folder));
    let all = subfolders(dir);
    let named: Vec<PathBuf> =
        all.iter().filter(|folder| split(folder).is_some()).cloned().collect();
    // A lone `train` among other folders is the vehicle.
    let trains = named.iter().any(|folder| split(folder) == Some(Split::Train));
    if trains && (named.len() > 1 || all.len() == 1) { named } else { vec![dir.to_owned()] }
}

fn has_images(dir: &Path, depth: usize) -> bool {
    files::walk(dir, depth).flatten().any(|entry| has_extension(entry.path(), IMAGE_EXTENSIONS))
}
