//! Finding where in a checkpoint a model lies.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::{Preset, Rule, Rules, Shapes, apply, match_up, shapes};
use crate::{Checkpoint, is_batch_counter};

/// Where training states keep a model, the preferred place first: averaged weights evaluate better.
const USUAL_SUBTREES: [&str; 10] = [
    "",
    "ema.module",
    "ema",
    "model_ema",
    "state_dict_ema",
    "model",
    "state_dict",
    "model_state_dict",
    "state_dict.model",
    "net",
];
/// Only the largest subtrees are tried, so that the search is quick for any file.
const MAX_TRIED: usize = 64;
const MAX_DEPTH: usize = 8;

/// The subtrees from which `rename` loads the most of `model`, such as `model.backbone.body`.
///
/// Of a training state's copies of one module, the preferred is given. So there are several only if different modules
/// fit equally well, as a teacher and its student do, and there is none if nothing fits anywhere.
pub fn best_subtrees<N: Into<String>, S: AsRef<[usize]>>(
    checkpoint: &Checkpoint,
    rename: &[Rule],
    model: impl IntoIterator<Item = (N, S)>,
) -> Vec<String> {
    let mut model = shapes(model);
    model.retain(|name, _| !is_batch_counter(name));
    let fit = |subtree: &str| {
        let rules = Rules { subtree: Some(subtree.to_owned()), rename: rename.to_vec() };
        match_up(checkpoint, &rules, &model)
            .map(|matched| matched.report.loaded)
            .unwrap_or_default()
    };
    let mut fits: Vec<_> = largest(checkpoint).map(|subtree| (subtree, fit(subtree))).collect();
    let most = fits.iter().map(|(_, loaded)| loaded.len()).max().unwrap_or(0);
    fits.retain(|(_, loaded)| most > 0 && loaded.len() == most);
    fits.sort_by_key(|(subtree, _)| (role(subtree).0, subtree.len()));
    let mut distinct: Vec<(&str, _)> = Vec::new();
    for (subtree, loaded) in fits {
        if distinct.iter().all(|(other, same)| *same != loaded && role(other).1 != role(subtree).1)
        {
            distinct.push((subtree, loaded));
        }
    }
    distinct.into_iter().map(|(subtree, _)| subtree.to_owned()).collect()
}

fn largest(checkpoint: &Checkpoint) -> impl Iterator<Item = &str> {
    let mut sizes = BTreeMap::from([("", usize::MAX)]);
    for (name, _) in checkpoint.tensors() {
        for (dot, _) in name.match_indices('.').filter(|(dot, _)| *dot > 0).take(MAX_DEPTH) {
            *sizes.entry(&name[..dot]).or_default() += 1;
        }
    }
    let mut sizes = Vec::from_iter(sizes);
    sizes.sort_by_key(|&(_, size)| Reverse(size));
    sizes.into_iter().take(MAX_TRIED).map(|(subtree, _)| subtree)
}

/// The rank of the usual place that a subtree lies in, and its name within the model there.
fn role(subtree: &str) -> (usize, String) {
    let subtree = format!("{subtree}.");
    let places = USUAL_SUBTREES.iter().enumerate();
    let inside = places.filter_map(|(rank, place)| Some((rank, within(&subtree, place)?)));
    let (rank, name) = inside.min_by_key(|(_, name)| name.len()).unwrap_or_default();
    (rank, Preset::Wrappers.rename(name.trim_start_matches('.')))
}

/// The usual place of a model in which the most names match.
pub(super) fn usual_subtree(
    checkpoint: &Checkpoint,
    rules: &[Rule],
    model: &Shapes,
) -> &'static str {
    let matches = |subtree: &&str| {
        let names = checkpoint.tensors().filter_map(|(name, _)| within(name, subtree));
        names
            .filter_map(|name| apply(rules, name))
            .filter(|(name, _)| model.contains_key(name))
            .count()
    };
    // Of equals, `max_by_key` takes the last.
    USUAL_SUBTREES.into_iter().rev().max_by_key(matches).unwrap_or_default()
}

pub(super) fn within<'a>(name: &'a str, subtree: &str) -> Option<&'a str> {
    match subtree.trim_end_matches('.') {
        "" => Some(name),
        subtree => name.strip_prefix(subtree)?.strip_prefix('.'),
    }
}
