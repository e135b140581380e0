//! Choosing the runs and checkpoints of an ensemble, in nnDetection's folders and in ours.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use crate::error::AtPath;
use crate::{Checkpoint, Error, Result, log, store};

/// Where a run folder keeps its [`Store`](crate::Store).
const STATES: &str = "checkpoints";

/// Which checkpoints of a run to take.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mode {
    /// Plain `model_best`, then `model_bestRANK` by rank, then the states that have a metric, by that metric.
    #[default]
    Best,
    /// `model_last`; of several, the one with the highest `-vN`.
    Final,
    /// The state of the highest step; in a run without states, the checkpoint of the highest `global_step`, or else
    /// the one modified last.
    Latest,
    /// Every checkpoint file of the run, then every state.
    All,
}

impl FromStr for Mode {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        match name.to_lowercase().as_str() {
            "best" => Ok(Self::Best),
            "final" => Ok(Self::Final),
            "latest" => Ok(Self::Latest),
            "all" => Ok(Self::All),
            _ => Err(format!("unknown mode `{name}`; the modes are best, final, latest and all")),
        }
    }
}

/// One member of an ensemble.
#[derive(Debug)]
#[non_exhaustive]
pub struct Found<M = ()> {
    /// The checkpoint file.
    pub path: PathBuf,
    /// Its position in the order of the [`Mode`], from 0.
    pub rank: usize,
    /// What the caller's constructor made of it.
    pub model: M,
}

/// The newest run of every fold in `root`. Runs are folders named `foldN` or `foldN__RUN`, compared as numbers.
pub fn folds(root: impl AsRef<Path>) -> Result<BTreeMap<u32, PathBuf>> {
    let parse = |path: PathBuf| {
        let name = path.file_name()?.to_str()?.strip_prefix("fold")?;
        let (fold, run) = match name.split_once("__") {
            Some((fold, run)) => (fold, Some(run.parse::<u64>().ok()?)),
            None => (name, None),
        };
        Some((fold.parse::<u32>().ok()?, run, path))
    };
    let mut runs: Vec<_> = children(root.as_ref())?
        .into_iter()
        .filter(|path| path.is_dir())
        .filter_map(parse)
        .collect();
    runs.sort();
    Ok(runs.into_iter().map(|(fold, _, path)| (fold, path)).collect())
}

/// The newest run of one fold. If there is none, the error lists the folds that there are.
pub fn latest_run(root: impl AsRef<Path>, fold: u32) -> Result<PathBuf> {
    let mut folds = folds(&root)?;
    folds.remove(&fold).ok_or_else(|| Error::NoFold {
        path: root.as_ref().to_owned(),
        fold,
        present: folds.into_keys().collect(),
    })
}

/// The checkpoints that `mode` picks in one run's folder, in its order and at most `limit` of them.
/// It is an error if there is none.
///
/// A railkit file with the same tensors as one before it is left out, so that no model votes twice.
/// The folder of a single state gives its model in every mode.
pub fn find_models(run: impl AsRef<Path>, mode: Mode, limit: Option<usize>) -> Result<Vec<Found>> {
    let run = run.as_ref();
    if let Some(path) = model_of(run.to_owned()).filter(|_| run.join(store::MANIFEST).is_file()) {
        store::refuse_newer(run)?;
        return Ok(vec![Found { path, rank: 0, model: () }]);
    }
    let mut files: Vec<_> = children(run)?
        .into_iter()
        .filter(|path| path.is_file())
        .filter_map(FileName::parse)
        .collect();
    files.sort_by(|a, b| a.order().cmp(&b.order()));
    let states = run.join(STATES);
    let states: Vec<_> = store::states(&states).reading(&states)?.into_values().collect();
    if matches!(mode, Mode::Best | Mode::All) {
        // Their metrics cannot be read, so they would silently drop out of the ranking.
        states.iter().try_for_each(|state| store::refuse_newer(state))?;
    }
    let named =
        |name| files.iter().filter(move |file| file.name == name).map(|file| file.path.clone());
    let paths: Vec<_> = match mode {
        Mode::Best => {
            let states = store::ranked(&states).into_iter().filter_map(model_of);
            named("model_best").chain(states).collect()
        }
        Mode::Final => Vec::from_iter(named("model_last").next_back()),
        Mode::Latest => {
            let newest_file = || Some(files.iter().max_by_key(|file| file.recency())?.path.clone());
            Vec::from_iter(newest_intact_model(states)?.or_else(newest_file))
        }
        Mode::All => {
            let states = states.into_iter().rev().filter_map(model_of);
            files.iter().map(|file| file.path.clone()).chain(states).collect()
        }
    };
    if paths.is_empty() {
        let wanted = match mode {
            Mode::Best => "`model_best` checkpoint; try the mode `final` or `all`",
            Mode::Final => "`model_last` checkpoint; try the mode `latest`",
            Mode::Latest | Mode::All => "checkpoint",
        };
        return Err(Error::NoModel { path: run.to_owned(), wanted });
    }
    let mut seen = HashSet::new();
    let is_new = |path: &PathBuf| fingerprint(path).is_none_or(|print| seen.insert(print));
    let distinct = paths.into_iter().filter(is_new).take(limit.unwrap_or(usize::MAX));
    Ok(distinct.enumerate().map(|(rank, path)| Found { path, rank, model: () }).collect())
}

/// [`find_models`], with each checkpoint opened and turned into a model by `construct`.
///
/// `construct` is a closure, so it brings along the config and the plan that the model needs.
pub fn load_models<M, E: From<Error>>(
    run: impl AsRef<Path>,
    mode: Mode,
    limit: Option<usize>,
    mut construct: impl FnMut(&Checkpoint) -> Result<M, E>,
) -> Result<Vec<Found<M>>, E> {
    let load = |Found { path, rank, .. }| {
        Ok(Found { model: construct(&Checkpoint::open(&path)?)?, path, rank })
    };
    find_models(run, mode, limit)?.into_iter().map(load).collect()
}

/// A checkpoint file named `NAME[NUMBER][-vVERSION]`. Lightning adds the version when a name is taken.
struct FileName {
    name: String,
    number: Option<u64>,
    version: u64,
    path: PathBuf,
}

impl FileName {
    fn parse(path: PathBuf) -> Option<Self> {
        let extension = path.extension()?.to_str()?.to_lowercase();
        let stem = path.file_stem()?.to_str()?;
        if stem.starts_with('.')
            || !["ckpt", "safetensors", "pth", "pt", "pdparams"].contains(&extension.as_str())
        {
            return None;
        }
        let versioned =
            stem.rsplit_once("-v").and_then(|(stem, version)| Some((stem, version.parse().ok()?)));
        let (stem, version) = versioned.unwrap_or((stem, 0));
        let name = stem.trim_end_matches(|c: char| c.is_ascii_digit());
        Some(Self { name: name.to_owned(), number: stem[name.len()..].parse().ok(), version, path })
    }

    fn order(&self) -> impl Ord {
        (&self.name, self.number, self.version, &self.path)
    }

    /// Copying a folder shuffles the times of its files, so the step counts first.
    fn recency(&self) -> impl Ord + use<> {
        let step = Checkpoint::open(&self.path)
            .ok()
            .map(|file| file.metadata().get("global_step").and_then(|step| step.as_u64()));
        let modified = self.path.metadata().and_then(|metadata| metadata.modified()).ok();
        let is_last = self.name == "model_last";
        (step, is_last, if is_last { self.version } else { 0 }, modified)
    }
}

fn children(folder: &Path) -> Result<Vec<PathBuf>> {
    fs::read_dir(folder)
        .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect())
        .reading(folder)
}

fn model_of(state: PathBuf) -> Option<PathBuf> {
    ["ema.safetensors", "model.safetensors"]
        .into_iter()
        .map(|name| state.join(name))
        .find(|path| path.is_file())
}

fn newest_intact_model(states: Vec<PathBuf>) -> Result<Option<PathBuf>> {
    for state in states.into_iter().rev() {
        store::refuse_newer(&state)?;
        let Some(path) = model_of(state) else { continue };
        match crate::Weights::load(&path) {
            Ok(_) => return Ok(Some(path)),
            Err(error) if error.is_damage() => {
                log::warn(&format_args!("{error}; using the checkpoint before it"))
            }
            Err(error) => return Err(error),
        }
    }
    Ok(None)
}

/// The checksums of the tensors of a file that we wrote.
fn fingerprint(path: &Path) -> Option<Vec<u32>> {
    let checkpoint =
        Checkpoint::open(path).ok().filter(|checkpoint| checkpoint.version().is_some())?;
    checkpoint.contents.tensors.values().map(|entry| entry.checksum).collect()
}
