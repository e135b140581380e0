//! Opening every image of a data set before it is used.

mod exif;
mod frame;

use std::collections::HashSet;

use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Dataset, Exif, Problem, ProblemKind, Record};
use crate::Result;
use crate::error::require;
use crate::image::codec;

/// How much of each image file is read to check it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Depth {
    /// The header and the end, which show all but damage amid the pixels.
    #[default]
    Headers,
    /// Every pixel.
    Pixels,
}

/// Opens every image of the splits of one data set, and decides once for all of them what becomes
/// of EXIF. Images that are unusable, or whose boxes cannot be placed, move to the problems.
pub fn inspect_together(
    datasets: &mut [Dataset],
    depth: Depth,
    max_pixels: usize,
    exif: Exif,
) -> Result<()> {
    require(max_pixels > 0, "max_pixels", "above 0", max_pixels)?;
    inspect(datasets, depth, max_pixels, exif);
    Ok(())
}

fn inspect(datasets: &mut [Dataset], depth: Depth, max_pixels: usize, exif: Exif) {
    datasets.iter_mut().for_each(|dataset| dataset.read_headers(depth, max_pixels));
    // What an earlier inspection has decided stays.
    let problems = exif::decide(&mut records(datasets, |r| r.exif == Exif::Auto), exif);
    note(datasets, problems);
    let problems = frame::correct_sizes(&mut records(datasets, |_| true), exif);
    note(datasets, problems);
}

/// The `chosen` records of all splits, each with its place.
fn records(
    datasets: &mut [Dataset],
    chosen: impl Fn(&Record) -> bool,
) -> Vec<(RecordIndex, &mut Record)> {
    let mut records = Vec::new();
    for (split, dataset) in datasets.iter_mut().enumerate() {
        let all = dataset.records.iter_mut().enumerate().filter(|(_, record)| chosen(record));
        records.extend(all.map(|(index, record)| (RecordIndex { split, index }, record)));
    }
    records
}

/// Where a record lies among the splits.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct RecordIndex {
    split: usize,
    index: usize,
}

/// Gives each problem to its split, and takes out the records that have a fatal one.
fn note(datasets: &mut [Dataset], problems: Vec<(RecordIndex, Problem)>) {
    let mut unusable = HashSet::new();
    for (place, problem) in problems {
        unusable.extend(problem.kind.is_fatal().then_some(place));
        datasets[place.split].problems.push(problem);
    }
    for (split, dataset) in datasets.iter_mut().enumerate() {
        let mut places = (0..).map(|index| RecordIndex { split, index });
        dataset.records.retain(|_| places.next().is_some_and(|place| !unusable.contains(&place)));
    }
}

impl Dataset {
    /// [`inspect_together`] for a data set on its own, whose labels decide what becomes of EXIF.
    pub fn inspect_images(&mut self, depth: Depth, max_pixels: usize) {
        inspect(std::slice::from_mut(self), depth, max_pixels, Exif::Auto);
    }

    /// The number of inspected images that an EXIF orientation turns or mirrors.
    pub fn oriented_images(&self) -> usize {
        self.records.iter().filter_map(Record::exif).count()
    }

    fn read_headers(&mut self, depth: Depth, max_pixels: usize) {
        let read = |record: &Record| match depth {
            _ if record.painted_from.is_some() => Ok(None),
            Depth::Headers => codec::inspect(&record.path, max_pixels).map(Some),
            Depth::Pixels => codec::verify(&record.path, max_pixels).map(Some),
        };
        let headers: Vec<_> = self.records.par_iter().map(read).collect();
        for (record, header) in std::mem::take(&mut self.records).into_iter().zip(headers) {
            match header {
                Ok(header) => self.records.push(Record { header, ..record }),
                Err(error) => {
                    let problem = Problem::from_error(&record.path, ProblemKind::BadImage, error);
                    self.problems.push(problem);
                }
            }
        }
    }
}
