//! Opening the data sets of several loaders together, so that each folder is read once.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::Context;
use railkit_components::data::{DatasetPart, Files};
use railkit_vision::Dataset;
use railkit_vision::dataset::{self, DataFolder, Exif, HoldOut, Layout, Record, Split};

use super::LoaderSpec;
use crate::console::{fail_with_all, shown};

/// Where a loader's images come from.
#[derive(Clone)]
pub struct Source {
    pub(super) parts: Vec<DatasetPart>,
    pub(super) files: Files,
}

impl Source {
    pub fn of(spec: &LoaderSpec) -> Self {
        Self { parts: spec.dataset.parts.clone(), files: spec.files.clone() }
    }

    pub fn in_folder(folder: DataFolder, files: Files) -> Self {
        Self { parts: vec![DatasetPart::in_folder(folder)], files }
    }

    /// Its data folder, if it is nothing else.
    pub fn folder(&self) -> Option<&DataFolder> {
        let [part] = &self.parts[..] else { return None };
        part.folder.as_ref()
    }

    /// Another split of its data folder.
    pub fn sibling(&self, split: Split) -> Option<Self> {
        let mut folder = self.folder()?.clone();
        folder.split = split;
        Some(Self::in_folder(folder, self.files.clone()))
    }

    /// Those of its data sets that can be opened, with their images' hashes.
    pub fn hashed(&self) -> Vec<Dataset> {
        let mut sets: Vec<_> = self.parts.iter().filter_map(|part| part.open().ok()).collect();
        sets.iter_mut().for_each(Dataset::hash_images);
        sets
    }

    pub(super) fn reads(&self, folder: &DataFolder) -> bool {
        let mut folders = self.parts.iter().filter_map(|part| part.folder.as_ref());
        folders.any(|own| identity(&own.dir) == identity(&folder.dir))
    }
}

/// Labelled images as their files give them, before any are held out.
pub(super) struct Pool {
    pub dataset: Dataset,
    /// The folder and its split, if it is one of a data folder.
    pub place: Option<(PathBuf, Split)>,
    /// Pools of one group are the splits of one data set.
    group: Group,
    files: Files,
}

#[derive(Clone, PartialEq)]
enum Group {
    Folder(PathBuf),
    /// The data sets that have this place among their loaders' mixed ones.
    Part(usize),
}

/// A loader's use of a pool.
pub(super) struct Share {
    pub role: Split,
    /// Its place among the loader's mixed data sets.
    pub part: usize,
    pub pool: usize,
    /// The rule that divides the pool, and the side that is taken.
    pub hold_out: Option<(HoldOut, Split)>,
}

/// The splits of a data folder that a loader takes, each with the rule that divides it, if any.
pub(super) type Picks = Vec<(Split, Option<HoldOut>)>;

/// The data of a run, read and inspected but not yet divided.
#[derive(Default)]
pub struct Pools {
    layouts: Vec<(PathBuf, Rc<Layout>)>,
    pub(super) pools: Vec<Pool>,
    pub(super) shares: Vec<Share>,
}

impl Pools {
    /// Opens what a training run reads. Without a `test` source, the training folder's own test
    /// split is taken if `finds_test`. With `held_out_before`, a resumed run keeps those images out
    /// of training even if it now validates on others.
    pub fn for_training(
        train: &Source,
        val: Option<&Source>,
        test: Option<&Source>,
        finds_test: bool,
        held_out_before: bool,
    ) -> anyhow::Result<Self> {
        let mut pools = Self::default();
        // Validation may ask for the training images themselves, and then none is held out for it.
        let val_takes_all =
            val.and_then(Source::folder).is_some_and(|val| val.split == Split::Train);
        pools.add(Split::Train, train, |folder, layout| {
            let is_shared = !val_takes_all && val.is_some_and(|val| val.reads(folder));
            let (split, rule) = folder.source(layout);
            let holds_out = is_shared || held_out_before || folder.fold.is_some();
            Ok(vec![(split, rule.filter(|_| holds_out))])
        })?;
        if let Some(val) = val {
            pools.add(Split::Val, val, |folder, layout| {
                Ok(vec![match (train.reads(folder) && !val_takes_all) || folder.fold.is_some() {
                    true => folder.source(layout),
                    false => (named_set(folder, layout)?, None),
                }])
            })?;
        }
        let own_test = train.sibling(Split::Test).filter(|_| finds_test && val.is_some());
        if let Some(test) = test.or(own_test.as_ref()) {
            pools.add_test(test, Some(train))?;
        }
        pools.inspect()?;
        Ok(pools)
    }

    /// Opens all the splits of a data folder, as a training run on it would if it has a training split.
    pub fn of_folder(train: &Source) -> anyhow::Result<Self> {
        let mut pools = Self::default();
        for role in Split::ALL {
            let source = train.sibling(role).context("there is no data folder")?;
            pools.add(role, &source, |folder, layout| {
                let (split, rule) = folder.source(layout);
                Ok(Vec::from_iter(layout.has(split).then_some((split, rule))))
            })?;
        }
        pools.inspect()?;
        Ok(pools)
    }

    /// The folder of the whole `data` need not have a test split; one that was named for it must.
    pub(super) fn add_test(&mut self, test: &Source, data: Option<&Source>) -> anyhow::Result<()> {
        self.add(Split::Test, test, |folder, layout| {
            if data.is_some_and(|data| data.reads(folder)) {
                let (split, rule) = folder.source(layout);
                return Ok(Vec::from_iter(layout.has(split).then_some((split, rule))));
            }
            Ok(vec![(named_set(folder, layout)?, None)])
        })
    }

    /// Opens the parts of `source`. Of a data folder, `pick` says which images.
    pub(super) fn add(
        &mut self,
        role: Split,
        source: &Source,
        pick: impl Fn(&DataFolder, &Layout) -> anyhow::Result<Picks>,
    ) -> anyhow::Result<()> {
        let files = &source.files;
        for (part, own) in source.parts.iter().enumerate() {
            let Some(folder) = &own.folder else {
                self.shares.push(Share { role, part, pool: self.pools.len(), hold_out: None });
                let group = Group::Part(part);
                self.pools.push(Pool {
                    dataset: own.open()?,
                    place: None,
                    group,
                    files: files.clone(),
                });
                continue;
            };
            let (dir, layout) = (identity(&folder.dir), self.layout(folder)?);
            for (split, rule) in pick(folder, &layout)? {
                let place = Some((dir.clone(), split));
                let known = self.pools.iter().position(|pool| pool.place == place);
                let pool = known.unwrap_or(self.pools.len());
                match self.pools.get_mut(pool) {
                    Some(pool) => pool.files.join(files),
                    None => self.pools.push(Pool {
                        dataset: layout.open(split)?,
                        place,
                        group: Group::Folder(dir.clone()),
                        files: files.clone(),
                    }),
                }
                let hold_out = rule.map(|rule| (rule, folder.split));
                self.shares.push(Share { role, part, pool, hold_out });
            }
        }
        Ok(())
    }

    pub(super) fn layout(&mut self, folder: &DataFolder) -> anyhow::Result<Rc<Layout>> {
        let dir = identity(&folder.dir);
        if let Some((_, layout)) = self.layouts.iter().find(|(known, _)| *known == dir) {
            folder.check()?;
            return Ok(layout.clone());
        }
        let layout = Rc::new(folder.layout()?);
        self.layouts.push((dir, layout.clone()));
        Ok(layout)
    }

    /// What each data folder was taken for.
    pub fn layouts(&self) -> impl Iterator<Item = &Layout> {
        self.layouts.iter().map(|(_, layout)| &**layout)
    }

    /// The folders' own splits.
    pub fn own_splits(&self) -> impl Iterator<Item = (Split, &Dataset)> {
        self.pools.iter().filter_map(|pool| Some((pool.place.as_ref()?.1, &pool.dataset)))
    }

    /// What was decided for the images that have an EXIF orientation, if it is the same for all.
    pub fn exif(&self) -> Option<Exif> {
        let records = self.pools.iter().flat_map(|pool| pool.dataset.records());
        let mut decisions = records.filter_map(Record::exif);
        let first = decisions.next()?;
        decisions.all(|other| other == first).then_some(first)
    }

    /// Opens and hashes every image.
    pub(super) fn inspect(&mut self) -> anyhow::Result<()> {
        let groups: Vec<Group> = self.pools.iter().map(|pool| pool.group.clone()).collect();
        let firsts = groups.iter().enumerate().filter(|(at, group)| !groups[..*at].contains(group));
        for (first, group) in firsts {
            let mut files = self.pools[first].files.clone();
            let mut members: Vec<_> = self.pools.iter_mut().filter(|p| p.group == *group).collect();
            members.iter().for_each(|pool| files.join(&pool.files));
            let mut sets: Vec<_> = members.iter().map(|pool| pool.dataset.clone()).collect();
            dataset::inspect_together(&mut sets, files.verify, files.max_pixels, files.exif)?;
            for (pool, mut inspected) in members.iter_mut().zip(sets) {
                inspected.hash_images();
                pool.dataset = inspected;
            }
        }
        Ok(())
    }

    /// Refuses unusable files unless they are to be skipped, and warns of whatever is left out.
    pub fn report_problems(&self) -> anyhow::Result<()> {
        let mut errors = Vec::new();
        for Pool { dataset, files, .. } in &self.pools {
            let error = match dataset.report_problems(files.on_bad_file) {
                Err(error) => error.to_string(),
                Ok(()) if dataset.is_empty() => {
                    format!("{}: has no usable image", shown(dataset.source()))
                }
                Ok(()) => continue,
            };
            // Faults of a folder as a whole come with each of its splits.
            errors.extend((!errors.contains(&error)).then_some(error));
        }
        fail_with_all(&errors)
    }
}

/// The split that is meant where a folder is named for one purpose: that split, or its only one.
pub(super) fn named_set(folder: &DataFolder, layout: &Layout) -> anyhow::Result<Split> {
    let splits: Vec<_> = Split::ALL.into_iter().filter(|&split| layout.has(split)).collect();
    match splits[..] {
        [only] => Ok(only),
        _ if layout.has(folder.split) => Ok(folder.split),
        _ => anyhow::bail!(
            "{} has several splits, and none for {}: it is {layout}. Name one split's folder or label file",
            shown(&folder.dir),
            folder.split
        ),
    }
}

/// One name for a folder, however it was reached.
pub(crate) fn identity(dir: &Path) -> PathBuf {
    dir.canonicalize().unwrap_or_else(|_| dir.to_owned())
}
