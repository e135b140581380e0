//! Lists and tables that give whole images a class. Class folders must not contradict them.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;

use super::ParsedFolder;
use crate::dataset::files::{self, has_extension, name_of, parent_of, written_path};
use crate::dataset::scan::table_dialect;
use crate::dataset::scan::{FileKind, FileQuery, Listing, Location, NamedBy, split_lists};
use crate::{Error, Result};

/// FiftyOne's `labels.json` for classification.
#[derive(Deserialize)]
struct FiftyOne {
    labels: BTreeMap<String, Value>,
}

/// Refuses if a file puts one folder into several classes, or several folders into one.
pub fn refuse_other_classes(listing: &Listing, reading: &ParsedFolder) -> Result<()> {
    let tables = listing.labels.iter().filter_map(|(file, kind)| Some((file, rows(file, *kind)?)));
    let mut folder_of = HashMap::new();
    for (file, rows) in tables.filter(|(_, rows)| !rows.is_empty()) {
        if folder_of.is_empty() {
            folder_of.extend(reading.records().filter_map(|(_, dataset, record)| {
                Some((&record.path, &dataset.categories()[record.class?].name))
            }));
        }
        let wanted = |(name, _): &(PathBuf, _)| FileQuery {
            base: parent_of(file).to_owned(),
            hint: file.with_extension(""),
            name: name.clone(),
        };
        let wanted: Vec<_> = rows.iter().map(wanted).collect();
        let (mut classes, mut folders) = (HashMap::new(), HashMap::new());
        for (found, (_, class)) in
            listing.images.find_all(&wanted, NamedBy::Table).iter().zip(&rows)
        {
            let Location::At(image) = found else { continue };
            let Some(&folder) = folder_of.get(image) else { continue };
            if *classes.entry(folder).or_insert(class) != class
                || *folders.entry(class).or_insert(folder) != folder
            {
                let cause = format!(
                    "groups the images of {folder:?} otherwise than the folders do, and classes are \
                    read only from folders; sort the images by class, or take the folders as they \
                    are with --label-format classes"
                );
                return Err(Error::file(file, cause));
            }
        }
    }
    Ok(())
}

/// Each image's name and class, if the file is such a list or table.
fn rows(file: &Path, kind: FileKind) -> Option<Vec<(PathBuf, String)>> {
    let named = |(image, class): (String, String)| (written_path(image.as_bytes()), class);
    match kind {
        FileKind::SplitList => {
            let lines = split_lists::lines(file).ok()?.into_iter();
            Some(lines.filter_map(|line| Some((line.image, line.class?))).collect())
        }
        FileKind::Unknown if has_extension(file, &["csv", "tsv"]) => Some(
            table_dialect::classes(&files::read_text(file).ok()?)?.into_iter().map(named).collect(),
        ),
        FileKind::Unknown if name_of(file) == "labels.json" => {
            let FiftyOne { labels } = serde_json::from_str(&files::read_text(file).ok()?).ok()?;
            let class = |value: Value| value.get("label").unwrap_or(&value).to_string();
            Some(labels.into_iter().map(|(image, value)| named((image, class(value)))).collect())
        }
        _ => None,
    }
}
