//! Telling from a file's name and start what kind of labels it holds.

use std::path::Path;

use serde::de::IgnoredAny;

use super::table_dialect::{self, TableContents};
use crate::dataset::Split;
use crate::dataset::files::{folded, has_extension, name_of, start_of, stem_of};
use crate::dataset::split::{is_trainval, words};

/// Enough of a text or XML file to tell its kind.
const START: u64 = 16 << 10;

/// COCO's download has these beside the boxes, in the same outer shape.
const OTHER_COCO_TASKS: [&str; 4] = ["captions", "image_info", "stuff", "panoptic"];

const RESULTS: [&str; 6] = ["result", "results", "pred", "preds", "predictions", "detections"];

const CLASS_LISTS: [&str; 8] = [
    "classes.txt",
    "_classes.txt",
    "class_names.txt",
    "classnames.txt",
    "predefined_classes.txt",
    "labels.txt",
    "label_list.txt",
    "names.txt",
];

/// JSON formats that are not read, each with the keys that give it away.
const UNREAD_JSON: [(&str, &[&str]); 10] = [
    ("Label Studio JSON", &["from_name", "to_name"]),
    ("Label Studio JSON", &["rectanglelabels"]),
    ("Create ML JSON", &["annotations", "coordinates"]),
    ("VIA JSON", &["shape_attributes"]),
    ("Datumaro JSON", &["items", "label_id"]),
    ("FiftyOne JSON", &["bounding_box", "label"]),
    ("Supervisely JSON", &["classTitle", "points"]),
    ("VoTT JSON", &["boundingBox", "tags"]),
    ("BDD100K JSON", &["box2d"]),
    ("JSON of an unknown shape", &["bbox"]),
];

/// What a file is to a reader of labels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    Coco,
    Voc,
    LabelMe,
    Cvat,
    Table,
    YoloLabels,
    /// Ultralytics' `data.yaml` or Darknet's `obj.data`.
    YoloSettings,
    /// Class names, one a line.
    ClassList,
    /// The images of one split, one a line.
    SplitList,
    /// Labels in the named format, which is not read.
    Unread(&'static str),
    /// A text file with nothing in it.
    Blank,
    /// A file with the extension of labels, but of no known kind.
    Unknown,
}

impl FileKind {
    /// `None` for a file whose extension no labels have.
    pub fn of(file: &Path) -> Option<Self> {
        let start = || text_of(file, START);
        Some(match file.extension()?.to_str()?.to_ascii_lowercase().as_str() {
            "json" | "jsonl" => of_json(file),
            "xml" => of_xml(file),
            "txt" => of_text(file, &start()),
            "csv" | "tsv" if name_of(file) == "_classes.csv" => Self::Unread("a table of tags"),
            "csv" | "tsv" => match table_dialect::contents(&start()) {
                TableContents::Boxes => Self::Table,
                TableContents::Unread(format) => Self::Unread(format),
                TableContents::Unknown => Self::Unknown,
            },
            "yaml" | "yml" => of_yaml(file),
            "data" if start().contains("names") && start().contains('=') => Self::YoloSettings,
            "list" if Split::named_by(&stem_of(file)).is_some() => Self::SplitList,
            "list" => Self::Unknown,
            "names" | "labels" => Self::ClassList,
            "tfrecord" | "record" => Self::Unread("TFRecord"),
            _ => return None,
        })
    }

    /// Whether the file says anything about a data set.
    pub fn is_informative(self) -> bool {
        !matches!(self, Self::Blank | Self::Unknown)
    }
}

fn text_of(file: &Path, bytes: u64) -> String {
    String::from_utf8(start_of(file, bytes))
        .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned())
}

fn of_json(file: &Path) -> FileKind {
    if OTHER_COCO_TASKS.iter().any(|task| name_of(file).starts_with(task)) {
        return FileKind::Unknown;
    }
    let is_json = has_extension(file, &["json"]);
    let mut text = text_of(file, START);
    let is_object = is_json && text.trim_start().starts_with('{');
    // Any amount of categories or embedded pixels may come before the telling keys.
    if is_object && of_json_object(&text).is_none() && text.len() >= START as usize {
        text = text_of(file, u64::MAX);
    }
    if let Some(kind) = of_json_object(&text).filter(|_| is_object) {
        // Some tools write their detections as a whole COCO file.
        let is_named_so = words(&stem_of(file)).iter().any(|word| RESULTS.contains(&word.as_str()));
        let is_results = is_named_so && text_of(file, u64::MAX).contains("\"score\"");
        return if kind == FileKind::Coco && is_results { FileKind::Unknown } else { kind };
    }
    let has = |key: &&str| text.contains(&format!("\"{key}\""));
    let is_results = ["score", "scores", "confidence", "AP", "mAP"].iter().any(has);
    let unread = UNREAD_JSON.iter().find(|(_, keys)| keys.iter().all(has));
    if let Some((format, _)) = unread.filter(|(_, keys)| !(is_results && keys.len() == 1)) {
        return FileKind::Unread(format);
    }
    // A failed export of one split must not pass as a folder without that split.
    let is_expected = Split::named_by(&stem_of(file)).is_some() || name_of(file).contains(".coco.");
    let has_failed = || {
        matches!(text.trim(), "" | "{}")
            || (is_object && serde_json::from_str::<IgnoredAny>(&text).is_err())
    };
    if is_json && is_expected && has_failed() { FileKind::Coco } else { FileKind::Unknown }
}

/// The kind of a JSON object, if it is one that is read.
fn of_json_object(text: &str) -> Option<FileKind> {
    let has = |key: &str| text.contains(&format!("\"{key}\""));
    let has_list = |key: &str| {
        let key = format!("\"{key}\"");
        let mut values = text.split(&key).skip(1).filter_map(|v| v.trim_start().strip_prefix(':'));
        values.any(|value| value.trim_start().starts_with('['))
    };
    if has_list("shapes") && (has("imagePath") || has("points")) {
        return Some(FileKind::LabelMe);
    }
    let is_coco = (has("images") && has("file_name"))
        || (has_list("images") && (has_list("annotations") || has_list("categories")))
        || (has_list("annotations") && has("image_id") && !has("caption"));
    is_coco.then_some(FileKind::Coco)
}

fn of_xml(file: &Path) -> FileKind {
    let has_tag = |text: &str, tag: &str| {
        text.match_indices(tag).any(|(at, _)| {
            text[at + tag.len()..].starts_with(|next: char| next == '>' || next.is_whitespace())
        })
    };
    let start = folded(&text_of(file, START));
    if has_tag(&start, "<annotations") {
        let whole = text_of(file, u64::MAX);
        if has_tag(&whole, "<track") {
            return FileKind::Unread("CVAT's XML for video");
        } else if has_tag(&whole, "<image") || has_tag(&whole, "<meta") {
            return FileKind::Cvat;
        }
    }
    if has_tag(&start, "<annotation") {
        FileKind::Voc
    } else if has_tag(&start, "<box") {
        FileKind::Unread("XML of an unknown shape")
    } else {
        FileKind::Unknown
    }
}

fn of_text(file: &Path, start: &str) -> FileKind {
    let is_number = |word: &&str| word.replace(',', ".").parse::<f64>().is_ok();
    let is_box = |word: &&str| word.split(',').filter(is_number).count() == 5;
    let mut lines = start.split(['\n', '\r']).map(str::trim);
    // DOTA's files open with `imagesource:` and `gsd:`.
    let is_remark = |line: &str| ["#", "imagesource:", "gsd:"].iter().any(|s| line.starts_with(s));
    let line = lines.find(|line| !line.is_empty() && !is_remark(line)).unwrap_or_default();
    let words: Vec<&str> = line.split_whitespace().collect();
    let numbers = words.iter().copied().filter(is_number).count();
    let stem = stem_of(file);
    match words.as_slice() {
        [_, _, _, _, _, ..] if numbers == words.len() => FileKind::YoloLabels,
        [_, boxes @ ..] if boxes.last().is_some_and(is_box) => FileKind::Unread("Keras YOLO text"),
        _ if CLASS_LISTS.contains(&folded(&name_of(file)).as_str()) => FileKind::ClassList,
        _ if Split::named_by(&stem).is_some() || is_trainval(&stem) => FileKind::SplitList,
        [] => FileKind::Blank,
        _ if words.len() >= 15 && numbers + 1 == words.len() => FileKind::Unread("KITTI text"),
        _ if words.len() >= 9 && words[..8].iter().all(is_number) => FileKind::Unread("DOTA text"),
        [_, .., a, b, c, d] if [a, b, c, d].into_iter().all(is_number) => {
            FileKind::Unread("text with named boxes")
        }
        [row] if row.split(',').filter(is_number).count() >= 5 => {
            FileKind::Unread("text with commas between its numbers")
        }
        _ => FileKind::Unknown,
    }
}

fn of_yaml(file: &Path) -> FileKind {
    let text = text_of(file, 1 << 20);
    let has = |key: &str| {
        let keys = text.split(['\n', '\r', '{', ',']).filter_map(|line| line.split_once(':'));
        keys.map(|(own, _)| own.trim().trim_matches(['"', '\''])).any(|own| own == key)
    };
    // A network's description has `nc` too.
    let lists_classes = (has("names") || has("nc")) && !has("backbone");
    if lists_classes || name_of(file).eq_ignore_ascii_case("data.yaml") {
        FileKind::YoloSettings
    } else {
        FileKind::Unknown
    }
}
