//! Dividing a run's images, so that none is both trained on and scored.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use anyhow::{Context, bail, ensure};
use railkit_vision::Dataset;
use railkit_vision::dataset::{HoldOut, Record, Side, Split};

use super::pools::{Pools, Share, Source};
use super::{Data, EarlierSplit, LoaderSpec};
use crate::console::{counted, shown};

/// The images of each loader.
pub struct Division {
    /// Training comes first. A split for which no image is left is absent.
    pub splits: Vec<(Split, Data)>,
    /// The rule by which training images were held out, if they were.
    pub hold_out: Option<HoldOut>,
    /// Each scored image that the training split has too, with the name that it has there.
    pub copies: Vec<(PathBuf, PathBuf)>,
    /// What was done that a user would not take for granted.
    pub notes: Vec<String>,
}

/// The images of one [`Share`].
pub(super) struct Piece {
    pub role: Split,
    pub part: usize,
    pub dataset: Dataset,
    pub held_out: bool,
}

impl Division {
    /// Leaves out a test split that nobody has asked for if it could tell nothing: it has no labels,
    /// as competitions give it, or it is what validates.
    pub fn drop_idle_test_split(&mut self) {
        let val = self.splits.iter().filter(|(split, _)| *split == Split::Val);
        let val =
            val.flat_map(|(_, data)| data.dataset.records()).filter_map(Record::digest).collect();
        self.splits.retain(|(split, Data { dataset, .. })| {
            let is_new = |record| !is_in(&val, record);
            *split != Split::Test || (has_labels(dataset) && dataset.records().iter().any(is_new))
        });
    }
}

/// Reads a loader's labels, checks every image, and warns of whatever is left out.
pub fn read(spec: &LoaderSpec) -> anyhow::Result<Data> {
    let mut pools = Pools::default();
    pools.add(Split::Train, &Source::of(spec), |folder, layout| Ok(vec![folder.source(layout)]))?;
    let data = pools.read(Split::Train, &EarlierSplit::default())?;
    data.filter(|data| !data.dataset.is_empty()).context("there is no image to read")
}

impl Pools {
    /// Inspects the pools, and returns the images of the loader of `role`, if it has any.
    pub(super) fn read(
        mut self,
        role: Split,
        earlier: &EarlierSplit,
    ) -> anyhow::Result<Option<Data>> {
        self.inspect()?;
        self.report_problems()?;
        let pieces: Vec<_> = self.shares.iter().map(|share| self.piece(share, earlier)).collect();
        Ok(join(&pieces, role))
    }

    /// Holds images out and, unless `allow_overlap`, settles the side of copies across splits.
    pub fn divide(&self, earlier: &EarlierSplit, allow_overlap: bool) -> anyhow::Result<Division> {
        let mut pieces: Vec<_> = self.shares.iter().map(|s| self.piece(s, earlier)).collect();
        require_labels(self, &pieces)?;
        let (copies, mut notes) = (copies(&pieces), Vec::new());
        let hold_out = self.shares.iter().find_map(|share| Some(share.hold_out?.0));
        if !allow_overlap {
            notes.extend(leave_out_trained(&mut pieces, earlier)?);
            separate(&mut pieces);
            notes.extend(copies.first().map(|(scored, trained)| {
                format!(
                    "{} also in the training split (first {}, as {}); each is used in one split only",
                    counted(copies.len(), "scored image"),
                    shown(scored),
                    shown(trained)
                )
            }));
        }
        let validates = |pieces: &[Piece]| pieces.iter().any(|piece| piece.role == Split::Val);
        let wanted_validation = validates(&pieces);
        pieces.retain(|piece| match piece.role {
            Split::Train => true,
            Split::Val => has_labels(&piece.dataset),
            Split::Test => !piece.dataset.is_empty(),
        });
        if wanted_validation && !validates(&pieces) {
            if let Some((fold, folds)) = hold_out.and_then(|rule| rule.fold) {
                bail!("there are too few pictures for {folds} folds: fold {fold} would have none");
            }
            if let (true, Some(record)) = (earlier.is_resumed(), &earlier.record)
                && let Some(first) = record.first_validated()
            {
                bail!(
                    "the run's validation images, such as {first}, are not in this data: name them with --val-data"
                );
            }
            let mut images = self.pools.iter().flat_map(|pool| pool.dataset.records());
            ensure!(
                earlier.is_resumed() || !images.any(|image| earlier.trained_on(image)),
                "no image is left for validation, since the earlier run trained on them: give \
                 --val-data DIR, or --allow-overlap to validate on such images all the same"
            );
            notes.push(
                "no picture can be held out without leaving a class untrained, so nothing is \
                 validated and the last weights count as the best; --val-data names a validation set"
                    .to_owned(),
            );
        }
        let splits = Split::ALL.into_iter().filter_map(|role| Some((role, join(&pieces, role)?)));
        Ok(Division { splits: splits.collect(), hold_out, copies, notes })
    }

    pub(super) fn piece(&self, share: &Share, earlier: &EarlierSplit) -> Piece {
        let mut dataset = self.pools[share.pool].dataset.clone();
        if let Some((rule, side)) = &share.hold_out {
            let held = rule.choose(&dataset, |record| earlier.side(record, rule));
            let mut held = held.into_iter();
            dataset.retain(|_| held.next() == Some(*side == Split::Val));
        }
        let held_out = share.hold_out.is_some_and(|(_, side)| side == Split::Val);
        Piece { role: share.role, part: share.part, dataset, held_out }
    }
}

/// The pieces of one loader as one data set.
pub(super) fn join(pieces: &[Piece], role: Split) -> Option<Data> {
    let own: Vec<_> = pieces.iter().filter(|piece| piece.role == role).collect();
    let mut lengths = vec![0; own.last()?.part + 1];
    own.iter().for_each(|piece| lengths[piece.part] += piece.dataset.len());
    let mut dataset = own[0].dataset.clone();
    own[1..].iter().for_each(|piece| dataset.append(piece.dataset.clone()));
    Some(Data { dataset, lengths, held_out: own[0].held_out })
}

pub(super) fn has_labels(dataset: &Dataset) -> bool {
    dataset.records().iter().any(|record| record.classes().next().is_some())
}

/// Refuses training data with nothing to learn, and a validation set that could tell nothing.
fn require_labels(pools: &Pools, pieces: &[Piece]) -> anyhow::Result<()> {
    for (role, consequence) in [
        (Split::Train, "there is nothing to learn"),
        (
            Split::Val,
            "it cannot tell which weights are best: label it, or remove it to have training images held out",
        ),
    ] {
        let shares = pools.shares.iter().zip(pieces);
        let shares = shares.filter(|(share, piece)| share.role == role && !piece.held_out);
        let sets: Vec<_> = shares.map(|(share, _)| &pools.pools[share.pool].dataset).collect();
        let (Some(first), false) = (sets.first(), sets.iter().any(|set| has_labels(set))) else {
            continue;
        };
        let mut objects = first.records().iter().flat_map(|record| &record.annotations).peekable();
        let fault = match (objects.peek().is_some(), objects.all(|object| object.crowd)) {
            (false, _) => "has not one box",
            (true, true) => "marks every box as a crowd",
            (true, false) => "has no box with any area inside its image",
        };
        bail!("the {role} split in {} {fault}, so {consequence}", shown(first.source()));
    }
    Ok(())
}

fn records(pieces: &[Piece], role: Split) -> impl Iterator<Item = &Record> {
    let own = pieces.iter().filter(move |piece| piece.role == role);
    own.flat_map(|piece| piece.dataset.records())
}

fn digests(pieces: &[Piece], role: Split) -> HashSet<u128> {
    records(pieces, role).filter_map(Record::digest).collect()
}

fn is_in(digests: &HashSet<u128>, record: &Record) -> bool {
    record.digest().is_some_and(|digest| digests.contains(&digest))
}

fn copies(pieces: &[Piece]) -> Vec<(PathBuf, PathBuf)> {
    let trained = records(pieces, Split::Train).filter_map(|r| Some((r.digest()?, &r.path)));
    let trained: HashMap<_, _> = trained.collect();
    let scored = records(pieces, Split::Val).chain(records(pieces, Split::Test));
    scored.filter_map(|r| Some((r.path.clone(), (*trained.get(&r.digest()?)?).clone()))).collect()
}

/// Takes the images that the weights have already been trained on out of the fixed scored sets.
fn leave_out_trained(pieces: &mut [Piece], earlier: &EarlierSplit) -> anyhow::Result<Vec<String>> {
    let mut notes = Vec::new();
    for piece in pieces.iter_mut().filter(|piece| piece.role != Split::Train && !piece.held_out) {
        let before = piece.dataset.len();
        piece.dataset.retain(|record| !earlier.trained_on(record));
        if piece.dataset.len() < before {
            let (count, source) = (before - piece.dataset.len(), shown(piece.dataset.source()));
            ensure!(
                piece.role == Split::Test || has_labels(&piece.dataset),
                "the weights have been trained on the validation images in {source}: give --val-data \
                 with others, or --allow-overlap to validate on them all the same"
            );
            let count = counted(count, "image");
            notes.push(format!(
                "{count} in {source} will not be scored, as the weights have been trained on them"
            ));
        }
    }
    Ok(notes)
}

/// Copies leave the training split, so that a published validation or test set stays whole. Where
/// the validation set is the training set, they are divided as if there were none.
fn separate(pieces: &mut [Piece]) {
    let (val, test) = (digests(pieces, Split::Val), digests(pieces, Split::Test));
    for Piece { dataset, .. } in pieces.iter_mut().filter(|piece| piece.role == Split::Train) {
        let covers = |digests| dataset.records().iter().all(|record| is_in(digests, record));
        let (val_covers, test_covers) = (covers(&val), covers(&test));
        let side = |record: &Record| match is_in(&val, record) {
            true if val_covers => None,
            true => Some(Side::RatherVal),
            false if !test_covers && is_in(&test, record) => Some(Side::RatherVal),
            false => Some(Side::Train),
        };
        let mut leaves = HoldOut::default().choose(dataset, side).into_iter();
        dataset.retain(|_| leaves.next() == Some(false));
    }
    let trained = digests(pieces, Split::Train);
    for piece in pieces.iter_mut().filter(|piece| piece.role != Split::Train) {
        piece.dataset.retain(|record| !is_in(&trained, record));
    }
}
