//! Which images an evaluation without training scores.

use std::str::FromStr;

use anyhow::{Context, ensure};
use railkit_vision::dataset::Split;

use super::division::has_labels;
use super::pools::{Pools, Source, named_set};
use super::{Data, EarlierSplit};
use crate::console::{counted, shown};

/// What `--split` names.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SplitChoice {
    One(Split),
    All,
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
    /// all; and none that the weights were trained on.
    pub fn scored(
        &self,
        choice: Option<SplitChoice>,
        earlier: &EarlierSplit,
    ) -> anyhow::Result<Scored> {
        if matches!(choice, None | Some(SplitChoice::One(Split::Test))) {
            let test = self.test_split(earlier)?;
            let is_named = self.test.is_some() || choice.is_some();
            match test.filter(|test| is_named || has_labels(test.data.dataset())) {
                Some(test) if choice.is_some() => return Ok(test),
                Some(test) => return without_trained(test, earlier),
                None => {
                    ensure!(choice.is_none(), "the data has no test split; --test-data names one")
                }
            }
        }
        let val = self
            .val
            .as_ref()
            .context("there is nothing to evaluate: the config has no `val_dataloader`")?;
        let (mut pools, description) =
            (Pools::default(), std::cell::Cell::new("the validation split"));
        match choice {
            Some(SplitChoice::One(Split::Train)) => {
                description.set("the training split");
                let train = self.train.as_ref().context("the config has no training data")?;
                pools.add(Split::Val, train, |folder, layout| {
                    let (split, rule) = folder.source(layout);
                    Ok(vec![(split, rule.filter(|_| val.reads(folder)))])
                })?;
            }
            _ => pools.add(Split::Val, val, |folder, layout| {
                let is_shared = self.train.as_ref().is_none_or(|train| train.reads(folder));
                let (split, rule) = folder.source(layout);
                let own = Split::ALL.into_iter().filter(|&split| layout.has(split));
                Ok(match (choice, rule) {
                    (Some(SplitChoice::One(_)), _) if !is_shared || !layout.has(split) => {
                        vec![(named_set(folder, layout)?, None)]
                    }
                    (Some(SplitChoice::One(_)), _) | (None, None) => vec![(split, rule)],
                    (None, Some(_)) if folder.fold.is_some() => vec![(split, rule)],
                    _ => {
                        description.set("all the images");
                        own.map(|split| (split, None)).collect()
                    }
                })
            })?,
        }
        let data = read(pools, Split::Val, earlier)?.context("there is no image to evaluate")?;
        let split =
            if choice == Some(SplitChoice::One(Split::Train)) { Split::Train } else { Split::Val };
        let description = if data.held_out { "the held-out images" } else { description.get() };
        let scored = Scored { split, data, description: description.to_owned() };
        ensure!(
            !scored.data.dataset.is_empty(),
            "too few pictures to hold any out; give --split all"
        );
        if choice.is_some() { Ok(scored) } else { without_trained(scored, earlier) }
    }

    fn test_split(&self, earlier: &EarlierSplit) -> anyhow::Result<Option<Scored>> {
        let others = [self.train.as_ref(), self.val.as_ref()];
        let has_data = |source: &&Source| source.folder().is_some_and(|folder| folder.dir.exists());
        let own = others.iter().flatten().copied().find(has_data);
        let own = own.and_then(|source| source.sibling(Split::Test));
        let Some(source) = self.test.as_ref().or(own.as_ref()) else { return Ok(None) };
        let mut pools = Pools::default();
        pools.add_test(source, &others)?;
        let data = read(pools, Split::Test, earlier)?;
        Ok(data.map(|data| Scored {
            split: Split::Test,
            data,
            description: "the test split".into(),
        }))
    }
}

fn read(pools: Pools, role: Split, earlier: &EarlierSplit) -> anyhow::Result<Option<Data>> {
    if !pools.shares.is_empty() {
        pools.layouts().for_each(|layout| tracing::info!("data     {layout}"));
    }
    pools.read(role, earlier)
}

fn without_trained(mut scored: Scored, earlier: &EarlierSplit) -> anyhow::Result<Scored> {
    let Data { dataset, lengths, .. } = &mut scored.data;
    let (before, trained) = (dataset.len(), earlier.trained_among(dataset)?);
    let mut rest = &trained[..];
    for length in lengths {
        let own = rest.split_off(..*length).unwrap_or_default();
        *length -= own.iter().filter(|is_trained| **is_trained).count();
    }
    let mut trained = trained.into_iter();
    dataset.retain(|_| trained.next() == Some(false));
    ensure!(
        !dataset.is_empty(),
        "these weights were trained on every image in {}; --split all scores them all the same",
        shown(dataset.source())
    );
    if dataset.len() < before {
        let left_out = counted(before - dataset.len(), "image");
        scored.description += &format!(", less {left_out} that these weights were trained on");
    }
    Ok(scored)
}
