//! Which training images are held out for validation.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64_with_seed, xxh3_128};

use crate::dataset::{Dataset, Record};

/// A rule that holds an image out by a hash of its own file, so that no other image has a say.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct HoldOut {
    /// The chance of each picture to be held out.
    pub fraction: f64,
    /// The fold that is held out instead, and the number of folds.
    pub fold: Option<(usize, usize)>,
    /// Keys the hash.
    pub seed: u64,
}

impl Default for HoldOut {
    fn default() -> Self {
        Self { fraction: 0.2, fold: None, seed: 0 }
    }
}

/// Where an image must go, whatever the rule says.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Side {
    /// It is trained on.
    Train,
    /// It is held out.
    Val,
    /// It is held out, unless one of its classes would then not be trained on.
    RatherVal,
}

/// The copies of one picture that are free to move, which they do together.
struct Picture {
    rank: u64,
    images: Vec<usize>,
    classes: BTreeSet<usize>,
    held: bool,
}

impl HoldOut {
    /// Whether each image is held out. Call [`Dataset::hash_images`] first.
    ///
    /// Two needs of small data sets go before the rule: every class keeps a training image, and some
    /// labelled image is held out. Where both cannot be met, no image is held out.
    pub fn choose(&self, dataset: &Dataset, known: impl Fn(&Record) -> Option<Side>) -> Vec<bool> {
        let known: Vec<_> = dataset.records.iter().map(known).collect();
        let held = self.choose_among(dataset, &known, picture_keys(dataset));
        if held.contains(&true) {
            return held;
        }
        // Some Roboflow sets give all their pictures one name.
        self.choose_among(dataset, &known, dataset.records.iter().map(content_key).collect())
    }

    fn choose_among(
        &self,
        dataset: &Dataset,
        known: &[Option<Side>],
        keys: Vec<u128>,
    ) -> Vec<bool> {
        let mut of_copies = HashMap::new();
        for (key, side) in keys.iter().zip(known).filter_map(|(key, side)| Some((key, (*side)?))) {
            of_copies.entry(key).and_modify(|all| *all = side.min(*all)).or_insert(side);
        }
        let mut held = vec![false; keys.len()];
        // How many fixed images and free pictures train each class.
        let mut trained = vec![0usize; dataset.categories.len()];
        let mut validates = false;
        let mut free = BTreeMap::new();
        for (index, (record, key)) in dataset.records.iter().zip(&keys).enumerate() {
            match known[index].or(of_copies.get(key).copied()) {
                Some(Side::Train) => record.classes().for_each(|class| trained[class] += 1),
                Some(Side::Val) => {
                    held[index] = true;
                    validates |= record.classes().next().is_some();
                }
                side => {
                    let rank = xxh3_64_with_seed(&key.to_le_bytes(), self.seed);
                    let picture = free.entry(key).or_insert_with(|| Picture {
                        rank,
                        images: Vec::new(),
                        classes: BTreeSet::new(),
                        held: side.is_some() || self.holds(rank),
                    });
                    picture.images.push(index);
                    picture.classes.extend(record.classes());
                }
            }
        }
        let mut free: Vec<Picture> = free.into_values().collect();
        free.sort_by_key(|picture| picture.rank);
        for picture in free.iter().filter(|picture| !picture.held) {
            picture.classes.iter().for_each(|&class| trained[class] += 1);
        }
        for picture in free.iter_mut().rev() {
            if picture.held && picture.classes.iter().any(|&class| trained[class] == 0) {
                picture.held = false;
                picture.classes.iter().for_each(|&class| trained[class] += 1);
            }
        }
        let is_labelled = |picture: &Picture| !picture.classes.is_empty();
        if !validates && !free.iter().any(|picture| picture.held && is_labelled(picture)) {
            let is_spare = |picture: &Picture| picture.classes.iter().all(|&c| trained[c] > 1);
            match free.iter_mut().find(|picture| is_labelled(picture) && is_spare(picture)) {
                Some(picture) => picture.held = true,
                None => return held,
            }
        }
        let images = free.iter().filter(|picture| picture.held).flat_map(|picture| &picture.images);
        images.for_each(|&index| held[index] = true);
        held
    }

    fn holds(&self, rank: u64) -> bool {
        match self.fold {
            Some((fold, folds)) => rank.checked_rem(folds as u64) == Some(fold as u64),
            None => (rank as f64) < self.fraction * u64::MAX as f64,
        }
    }

    /// The split of runs in format version 1, which did not record theirs: the images were dealt
    /// out in a seeded order, class by class.
    pub fn dealt_by_format_1(&self, dataset: &Dataset) -> Vec<bool> {
        let mut rng = ChaCha8Rng::seed_from_u64(self.seed);
        let keyed =
            dataset.records.iter().zip(0..).map(|(r, index)| (r.class, rng.next_u64(), index));
        let mut order: Vec<(_, _, usize)> = keyed.collect();
        order.sort_unstable();
        let total = order.len();
        let wanted = ((total as f64 * self.fraction).round() as usize).max(1);
        let wanted = wanted.min(total.saturating_sub(1));
        let mut held = vec![false; total];
        for (place, (.., index)) in order.into_iter().enumerate() {
            held[index] = match self.fold {
                Some((fold, folds)) => place.checked_rem(folds) == Some(fold),
                None => (place + 1) * wanted / total > place * wanted / total,
            };
        }
        held
    }
}

impl Record {
    /// The classes that can be learnt from this image, with repeats: its own, or those of its boxes
    /// that are no crowd and have some area within it.
    pub fn classes(&self) -> impl Iterator<Item = usize> {
        let limits = self.size.map_or([f64::MAX; 2], |s| [s.width, s.height].map(f64::from));
        let objects = self.annotations.iter().filter(move |object| {
            let [x, y, width, height] = object.bbox;
            let spans =
                |start: f64, length: f64, limit| (start + length).min(limit) > start.max(0.0);
            !object.crowd && spans(x, width, limits[0]) && spans(y, height, limits[1])
        });
        objects.map(|object| object.class).chain(self.class)
    }
}

/// One key for all copies of a picture: files of the same bytes, and Roboflow's augmented versions.
fn picture_keys(dataset: &Dataset) -> Vec<u128> {
    let mut originals = HashMap::new();
    for record in &dataset.records {
        if let Some(key) = roboflow_original(record).map(|name| xxh3_128(name.as_bytes())) {
            let least = originals.entry(content_key(record)).or_insert(key);
            *least = key.min(*least);
        }
    }
    let keys = dataset.records.iter().map(content_key);
    keys.map(|key| originals.get(&key).copied().unwrap_or(key)).collect()
}

fn content_key(record: &Record) -> u128 {
    let name = || record.path.file_name().unwrap_or_default().as_encoded_bytes();
    record.digest.unwrap_or_else(|| xxh3_128(name()))
}

/// Roboflow names each version of `IMG_7.jpg` `IMG_7_jpg.rf.HASH.jpg`.
fn roboflow_original(record: &Record) -> Option<&str> {
    let (original, version) = record.path.file_stem()?.to_str()?.rsplit_once(".rf.")?;
    version.bytes().all(|letter| letter.is_ascii_alphanumeric()).then_some(original)
}
