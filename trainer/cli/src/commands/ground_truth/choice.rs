//! The labelled images that are scored, and which of them a mentioned image is.

use std::collections::HashMap;

use anyhow::{Result, bail, ensure};
use railkit_vision::Dataset;
use railkit_vision::dataset::{ImageIndex, ImageMention, Lookup, OnBadFile};

use crate::console::shown;

/// The images to score.
pub struct Choice {
    pub dataset: Dataset,
    /// As in "the val split".
    pub title: String,
    /// The other splits of the data set, or the whole of one that was parted.
    pub others: Vec<Dataset>,
}

/// What a mentioned image is to a [`Choice`].
#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    Record(usize),
    InOtherSplit,
    Unlabelled,
}

impl Place {
    pub fn record(self) -> Option<usize> {
        if let Self::Record(record) = self { Some(record) } else { None }
    }
}

impl Choice {
    /// The place of each of `mentions`. `remedy` ends the message if one could be several images.
    pub fn places(&self, mentions: &[ImageMention], remedy: &str) -> Result<Vec<Place>> {
        let (index, records) = (ImageIndex::new(&self.dataset), self.dataset.records());
        let others: Vec<_> = self.others.iter().map(ImageIndex::new).collect();
        let mut places = Vec::new();
        // For each record, how closely and by which mentions it is named at best.
        let mut claims = HashMap::<usize, Vec<(usize, usize)>>::new();
        for (number, image) in mentions.iter().enumerate() {
            let elsewhere = others.iter().filter_map(|other| closeness(other.find(image))).max();
            places.push(match index.find(image) {
                Lookup::Several(one, other) => bail!(
                    "the image {image} may be {} or {}; {remedy}",
                    shown(&records[one].path),
                    shown(&records[other].path)
                ),
                Lookup::Found { record, closeness } if Some(closeness) >= elsewhere => {
                    if image.name.is_some() {
                        claims.entry(record).or_default().push((closeness, number));
                    }
                    Place::Record(record)
                }
                _ if elsewhere.is_some() => Place::InOtherSplit,
                _ => Place::Unlabelled,
            });
        }
        let mut contested: Vec<_> = claims.into_iter().filter(|(_, by)| by.len() > 1).collect();
        contested.sort_unstable();
        for (record, mut claims) in contested {
            claims.sort_unstable_by(|a, b| b.cmp(a));
            let [one, other] = [claims[0], claims[1]].map(|(_, number)| &mentions[number]);
            let labelled = shown(&records[record].path);
            ensure!(
                claims[0].0 > claims[1].0,
                "the images {other} and {one} both fit {labelled}; {remedy}"
            );
            claims[1..].iter().for_each(|&(_, number)| places[number] = Place::Unlabelled);
        }
        Ok(places)
    }

    /// Refuses unusable label files. Faults of single boxes bear on training only.
    pub(super) fn checked(self) -> Result<Self> {
        let mut unread = self.dataset.clone();
        unread.retain(|_| false);
        unread.report_problems(OnBadFile::Stop)?;
        Ok(self)
    }

    /// How many of `mentions` are among these images, and then how closely they fit.
    pub(super) fn fit(&self, mentions: &[ImageMention]) -> (usize, usize) {
        let index = ImageIndex::new(&self.dataset);
        let found =
            mentions.iter().map(|image| index.find(image)).filter(|&l| l != Lookup::Nothing);
        found.fold((0, 0), |(count, sum), lookup| (count + 1, sum + closeness(lookup).unwrap_or(0)))
    }

    /// Whether a name among `mentions` is that of different files here and in `other`.
    pub(super) fn names_other_files(&self, other: &Self, mentions: &[ImageMention]) -> bool {
        let indexed =
            [&self.dataset, &other.dataset].map(|dataset| (dataset, ImageIndex::new(dataset)));
        mentions.iter().filter(|image| image.name.is_some()).any(|image| {
            let [a, b] = indexed.each_ref().map(|(dataset, index)| match index.find(image) {
                Lookup::Found { record, .. } => Some(&dataset.records()[record].path),
                _ => None,
            });
            a != b
        })
    }
}

fn closeness(lookup: Lookup) -> Option<usize> {
    if let Lookup::Found { closeness, .. } = lookup { Some(closeness) } else { None }
}
