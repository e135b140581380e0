//! Which images an evaluation without training scores.

use std::cell::Cell;
use std::str::FromStr;

use anyhow::{Context, ensure};
use railkit_vision::dataset::{DataFolder, Layout, Split};

use super::division::has_labels;
use super::pools::{Picks, Pools, Source, named_set};
use super::{Data, EarlierSplit};
use crate::console::{counted, shown};

/// Which images are asked for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SplitChoice {
    One(Split),
    All,
    /// The set that `--val-data` or `--test-data` names.
    Named(Split),
}

impl FromStr for SplitChoice {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.to_ascii_lowercase().as_str() {
            "train" => Ok(Self::One(Split::Train)),
            "val" | "valid" | "validation" => Ok(Self::One(Split::Val)),
            "test" => Ok(Self::One(Split::Test)),
            "all" => Ok(Self::All),
            _ => Err("the split is train, val, test or all"),
        }
    }
}

/// The sources of a config's loaders.
pub struct Sources {
    pub train: Option<Source>,
    pub val: Option<Source>,
    pub test: Option<Source>,
}

/// The images to score.
pub struct Scored {
    pub split: Split,
    pub data: Data,
    /// Which images they are, in words.
    pub description: String,
}

impl Sources {
    /// The images of `choice`. By default they are the test split, else the validation split, else
    /// all. Only `--split` scores images that the weights were trained on.
    pub fn scored(
        &self,
        choice: Option<SplitChoice>,
        earlier: &EarlierSplit,
    ) -> anyhow::Result<Scored> {
        use SplitChoice::{All, Named, One};
        let scored = match choice {
            None => match self.test_split(earlier)? {
                Some(test) if self.test.is_some() || has_labels(test.data.dataset()) => test,
                _ => self.validation_split(earlier, false)?,
            },
            Some(One(Split::Train)) => self.training_split(earlier)?,
            Some(One(Split::Val)) => self.validation_split(earlier, true)?,
            Some(One(Split::Test)) => (self.test_split(earlier)?)
                .context("the data has no test split; --test-data names one")?,
            Some(All) => {
                let has_folder = self.validation()?.folder().is_some();
                ensure!(has_folder, "--split all takes a data folder: give --data DIR");
                let pick = |_: &DataFolder, layout: &Layout| Ok(every_split(layout));
                take(self.validation()?, Split::Val, "all the images", earlier, pick)?
            }
            Some(Named(split)) => {
                let source = self.test.as_ref().filter(|_| split == Split::Test);
                let source = source.map_or_else(|| self.validation(), Ok)?;
                let pick = |folder: &_, layout: &_| Ok(vec![(named_set(folder, layout)?, None)]);
                take(source, split, "the named set", earlier, pick)?
            }
        };
        if matches!(choice, Some(One(_) | All)) {
            Ok(scored)
        } else {
            without_trained(scored, earlier)
        }
    }

    fn validation(&self) -> anyhow::Result<&Source> {
        self.val
            .as_ref()
            .context("there is nothing to evaluate: the config has no `val_dataloader`")
    }

    fn training_split(&self, earlier: &EarlierSplit) -> anyhow::Result<Scored> {
        let train = self.train.as_ref().context("the config has no training data")?;
        let val = self.validation()?;
        take(train, Split::Train, "the training split", earlier, |folder, layout| {
            let (split, rule) = folder.source(layout);
            Ok(vec![(split, rule.filter(|_| val.reads(folder)))])
        })
    }

    /// Of a folder without one, the held-out images if it `is_asked_for` or a fold is set, else all.
    fn validation_split(
        &self,
        earlier: &EarlierSplit,
        is_asked_for: bool,
    ) -> anyhow::Result<Scored> {
        let takes_all = Cell::new(false);
        let pick = |folder: &DataFolder, layout: &Layout| {
            let is_shared = self.train.as_ref().is_none_or(|train| train.reads(folder));
            let (split, rule) = folder.source(layout);
            let holds_out =
                folder.fold.is_some() || (is_asked_for && is_shared && layout.has(split));
            takes_all.set(rule.is_some() && !holds_out);
            Ok(if takes_all.get() { every_split(layout) } else { vec![(split, rule)] })
        };
        let mut scored =
            take(self.validation()?, Split::Val, "the validation split", earlier, pick)?;
        if takes_all.get() {
            scored.description = "all the images".to_owned();
        } else if scored.data.held_out {
            scored.description = "the held-out images".to_owned();
        }
        Ok(scored)
    }

    fn test_split(&self, earlier: &EarlierSplit) -> anyhow::Result<Option<Scored>> {
        let has_data = |source: &&Source| source.folder().is_some_and(|folder| folder.dir.exists());
        let data = self.train.iter().chain(&self.val).find(has_data);
        let own = data.and_then(|source| source.sibling(Split::Test));
        let Some(source) = self.test.as_ref().or(own.as_ref()) else { return Ok(None) };
        let mut pools = Pools::default();
        pools.add_test(source, data)?;
        let description = "the test split".to_owned();
        Ok(read(pools, Split::Test, earlier)?.map(|data| Scored {
            split: Split::Test,
            data,
            description,
        }))
    }
}

fn every_split(layout: &Layout) -> Picks {
    Split::ALL.into_iter().filter(|&split| layout.has(split)).map(|split| (split, None)).collect()
}

/// The images of `source` that `pick` chooses, to be scored under the name of `split`.
fn take(
    source: &Source,
    split: Split,
    description: &str,
    earlier: &EarlierSplit,
    pick: impl Fn(&DataFolder, &Layout) -> anyhow::Result<Picks>,
) -> anyhow::Result<Scored> {
    let mut pools = Pools::default();
    pools.add(split, source, pick)?;
    let data = read(pools, split, earlier)?.filter(|data| !data.dataset.is_empty());
    let data = data.context("there are too few pictures to hold any out; give --split all")?;
    Ok(Scored { split, data, description: description.to_owned() })
}

fn read(pools: Pools, role: Split, earlier: &EarlierSplit) -> anyhow::Result<Option<Data>> {
    if !pools.shares.is_empty() {
        pools.layouts().for_each(|layout| tracing::info!("data     {layout}"));
    }
    pools.read(role, earlier)
}

fn without_trained(mut scored: Scored, earlier: &EarlierSplit) -> anyhow::Result<Scored> {
    let Data { dataset, lengths, .. } = &mut scored.data;
    if let Some(reason) = &earlier.lost {
        anyhow::bail!("{reason}; name other images with --data, or give --allow-overlap");
    }
    let before = dataset.len();
    let trained: Vec<_> = dataset.records().iter().map(|image| earlier.trained_on(image)).collect();
    let mut rest = &trained[..];
    for length in lengths {
        let own = rest.split_off(..*length).unwrap_or_default();
        *length -= own.iter().filter(|is_trained| **is_trained).count();
    }
    let mut trained = trained.into_iter();
    dataset.retain(|_| trained.next() == Some(false));
    ensure!(
        !dataset.is_empty(),
        "these weights were trained on every image in {}; --allow-overlap scores them all the same",
        shown(dataset.source())
    );
    if dataset.len() < before {
        let left_out = counted(before - dataset.len(), "image");
        scored.description += &format!(", less {left_out} that these weights were trained on");
    }
    Ok(scored)
}
