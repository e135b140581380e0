//! The output folder, in which `predict` replaces only what it wrote.

mod coco;
mod data_sets;
mod ledger;
mod partial_file;
mod rows;
mod tally;
mod writer;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use railkit_vision::dataset::PREDICTIONS_COCO;
use rayon::prelude::*;

pub(super) use self::data_sets::portable_name;
pub(super) use self::ledger::Ledger;
pub(super) use self::tally::Tally;
pub(super) use self::writer::Writer;
use super::input::Input;
use crate::commands::signature::Signature;
use crate::console::{counted, shown};

const REMEDY: &str = "choose another --output-dir, or give --force";

/// What is written, and where.
pub(super) struct Output<'a> {
    pub folder: &'a Path,
    pub pictures: bool,
    pub coco: bool,
    pub yolo: bool,
    pub crops: bool,
    pub force: bool,
}

impl Output<'_> {
    pub fn results_file(&self) -> PathBuf {
        self.folder.join(rows::FILE_NAME)
    }

    pub fn coco_file(&self) -> Option<PathBuf> {
        self.coco.then(|| self.folder.join(PREDICTIONS_COCO))
    }

    pub fn yolo_folder(&self) -> Option<PathBuf> {
        self.yolo.then(|| self.folder.join("yolo"))
    }

    pub fn crops_folder(&self) -> Option<PathBuf> {
        self.crops.then(|| self.folder.join("crops"))
    }

    fn label_folders(&self) -> impl Iterator<Item = PathBuf> {
        self.yolo_folder().into_iter().chain(self.crops_folder())
    }

    /// The folder of labels that is written anew, if `file` lies in one.
    pub fn label_folder_with(&self, file: &Path) -> Option<PathBuf> {
        let holds = |folder: &Path| {
            Some(file.canonicalize().ok()?.starts_with(folder.canonicalize().ok()?))
        };
        self.label_folders().find(|folder| holds(folder) == Some(true))
    }

    /// The label files that are there now, and that this call's would be mixed with.
    fn earlier_labels(&self) -> Vec<PathBuf> {
        let entries = self.label_folders().flat_map(walkdir::WalkDir::new).flatten();
        let is_hidden =
            |entry: &walkdir::DirEntry| entry.file_name().as_encoded_bytes().starts_with(b".");
        let files = entries.filter(|entry| !entry.file_type().is_dir() && !is_hidden(entry));
        let coco = self.coco_file().filter(|file| file.symlink_metadata().is_ok());
        files.map(walkdir::DirEntry::into_path).chain(coco).collect()
    }

    /// Makes the folder, once it is clear that nobody's file is in the way.
    fn prepare(&self, inputs: &[Input], ledger: &Ledger) -> Result<()> {
        if !self.force {
            self.check_results_file()?;
            self.check_other_files(inputs, ledger)?;
        }
        (fs::create_dir_all(self.folder).and_then(|()| tempfile::tempfile_in(self.folder)))
            .with_context(|| format!("cannot write to {}", shown(self.folder)))?;
        Ok(())
    }

    fn check_results_file(&self) -> Result<()> {
        ensure!(
            !self.folder.join(crate::runs::METRICS).exists(),
            "{} is a run folder, whose own detections.json would be lost; {REMEDY}",
            shown(self.folder)
        );
        let file = self.results_file();
        ensure!(
            file.symlink_metadata().is_err()
                || (!file.is_symlink() && rows::is_written_by_predict(&file)),
            "{} exists, and `railkit predict` did not write it; {REMEDY}",
            shown(&file)
        );
        Ok(())
    }

    fn check_other_files(&self, inputs: &[Input], ledger: &Ledger) -> Result<()> {
        // A folder in a file's place is never replaced, and costs that file only.
        let is_in_the_way = |file: &PathBuf| match file.symlink_metadata() {
            Ok(entry) if entry.is_file() => {
                !Signature::PREDICT.is_intact(file) && !ledger.is_intact(file)
            }
            entry => entry.is_ok_and(|entry| !entry.is_dir()),
        };
        let drawn = inputs.iter().filter(|_| self.pictures).map(|input| input.drawn.clone());
        let files = Vec::from_iter(drawn.chain(self.earlier_labels()));
        let foreign: Vec<_> = files.into_par_iter().filter(is_in_the_way).collect();
        let Some((first, others)) = foreign.split_first() else { return Ok(()) };
        let more =
            (!others.is_empty()).then(|| format!(" (and {})", counted(others.len(), "other file")));
        bail!(
            "{}{} is in the way, and is not as `railkit predict` wrote it; {REMEDY}",
            shown(first),
            more.unwrap_or_default()
        )
    }
}
