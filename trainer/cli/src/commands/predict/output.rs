//! The output folder, in which `predict` replaces only what it wrote.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use railkit_vision::{Category, Image};
use rayon::prelude::*;

use super::answer::Answer;
use super::input::Input;
use super::{rows, signature};
use crate::console::{counted, shown};

const REMEDY: &str = "choose another --output-dir, or give --force";

pub(super) struct Output<'a> {
    pub folder: &'a Path,
    pub pictures: bool,
    pub force: bool,
}

impl Output<'_> {
    pub fn results_file(&self) -> PathBuf {
        self.folder.join(rows::FILE_NAME)
    }

    /// Makes the folder, once it is clear that nobody's file is in the way.
    pub fn prepare(&self, inputs: &[Input], categories: &[Category]) -> Result<()> {
        if !self.force {
            self.check_results_file()?;
            self.check_pictures(if self.pictures { inputs } else { &[] }, categories)?;
        }
        (fs::create_dir_all(self.folder).and_then(|()| tempfile::tempfile_in(self.folder)))
            .with_context(|| format!("cannot write to {}", shown(self.folder)))?;
        Ok(())
    }

    fn check_results_file(&self) -> Result<()> {
        ensure!(
            !self.folder.join("metrics.jsonl").exists(),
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

    fn check_pictures(&self, inputs: &[Input], categories: &[Category]) -> Result<()> {
        // A folder in a picture's place is never replaced, and costs that picture only.
        let is_in_the_way = |input: &&Input| match input.picture.symlink_metadata() {
            Ok(entry) if entry.is_file() => !signature::is_intact(&input.picture),
            entry => entry.is_ok_and(|entry| !entry.is_dir()),
        };
        let mut foreign: Vec<&Input> = inputs.par_iter().filter(is_in_the_way).collect();
        // Version 0.1 signed no pictures. One is its own if the earlier results draw it again, to the byte.
        if !foreign.is_empty()
            && let Some(earlier) = rows::read_answers(&self.results_file(), categories)
        {
            let is_redrawn = |input: &Input| {
                let answer = earlier.get(&input.name).unwrap_or(&Answer::Class(None));
                let drawn =
                    answer.draw(input.image().ok()?, categories).encode(&input.picture).ok()?;
                let is_file = input.picture.is_file() && !input.picture.is_symlink();
                Some(is_file && fs::read(&input.picture).ok()? == drawn)
            };
            foreign =
                foreign.into_par_iter().filter(|input| is_redrawn(input) != Some(true)).collect();
        }
        let Some((first, others)) = foreign.split_first() else { return Ok(()) };
        let more =
            (!others.is_empty()).then(|| format!(" (and {})", counted(others.len(), "other file")));
        bail!(
            "{}{} would be replaced, and is not as `railkit predict` wrote it; {REMEDY}",
            shown(&first.picture),
            more.unwrap_or_default()
        )
    }

    /// Writes the picture whole or not at all.
    pub fn save_picture(&self, image: &Image, path: &Path) -> Result<()> {
        let bytes = signature::signed(image.encode(path)?);
        let write = || {
            let folder = path.parent().unwrap_or(self.folder);
            fs::create_dir_all(folder)?;
            // Created by hand to get the usual permissions: temporary files are private to their owner.
            let mut partial = (tempfile::Builder::new().suffix(".partial"))
                .make_in(folder, |path| File::create_new(path))?;
            partial.as_file_mut().write_all(&bytes)?;
            // A network file system reports a full disk only now.
            partial.as_file().sync_data()?;
            partial.persist(path).map_err(|failure| failure.error)
        };
        write().with_context(|| format!("cannot write {}", shown(path)))?;
        Ok(())
    }
}
