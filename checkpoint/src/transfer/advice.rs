//! Finding the rule that would make a checkpoint fit.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use super::{Origin, Preset, Report, Shapes};

/// Enough tensors to find a common prefix, and few enough to answer at once for any file.
const SAMPLE: usize = 2000;
/// A tail that many layers share, such as `weight`, says nothing about which layer is meant.
const MAX_NAMESAKES: usize = 16;
const MAX_PREFIX_PARTS: usize = 8;

pub(super) fn on_no_match(
    stored: &BTreeMap<String, Origin<'_>>,
    model: &Shapes,
    report: &Report,
) -> String {
    if let Some(mismatch) = report.wrong_shape.first() {
        return format!("{} names match, but no shape does: {mismatch}", report.wrong_shape.len());
    }
    let (Some(example), Some(wanted)) = (stored.keys().next(), model.keys().next()) else {
        return format!("it offers {} tensors, and the model has {}", stored.len(), model.len());
    };
    let names = format!("it has names like `{example}`, the model like `{wanted}`");
    let presets =
        [(None, ""), (Some(Preset::MindSpore), "mindspore"), (Some(Preset::Paddle), "paddle")];
    let candidates = presets
        .into_iter()
        .filter_map(|(preset, name)| Some((best_prefix(stored, model, preset)?, name)));
    let Some(((count, from, to), preset)) =
        candidates.min_by_key(|((count, ..), _)| Reverse(*count))
    else {
        return format!(
            "{names}, and no change of prefix makes a name and shape agree; is it of another network?"
        );
    };
    let mut rules = Vec::new();
    if !preset.is_empty() {
        rules.push(format!("{{preset: {preset}}}"));
    }
    if from != to {
        rules.push(format!("{{prefix: {from:?}, to: {to:?}}}"));
    }
    format!(
        "{names}. Adding {} to the rename rules would load {count} of {}",
        rules.join(", "),
        model.len()
    )
}

/// The change of prefix that makes the most names and shapes agree, and their number.
fn best_prefix(
    stored: &BTreeMap<String, Origin<'_>>,
    model: &Shapes,
    preset: Option<Preset>,
) -> Option<(usize, String, String)> {
    let mut by_tail = HashMap::<_, Vec<_>>::new();
    for (name, shape) in model {
        splits(name)
            .for_each(|(prefix, tail)| by_tail.entry((tail, shape)).or_default().push(prefix));
    }
    let rename = |name: &String| preset.map_or_else(|| name.clone(), |preset| preset.rename(name));
    let stored: Vec<_> =
        stored.iter().map(|(name, origin)| (rename(name), &origin.shape)).collect();
    let mut votes = HashMap::<_, usize>::new();
    for (name, shape) in stored.iter().step_by(stored.len().div_ceil(SAMPLE).max(1)) {
        for (from, tail) in splits(name) {
            for &to in by_tail
                .get(&(tail, *shape))
                .filter(|found| found.len() <= MAX_NAMESAKES)
                .into_iter()
                .flatten()
            {
                *votes.entry((from, to)).or_default() += 1;
            }
        }
    }
    let ((from, to), _) = votes
        .into_iter()
        .min_by_key(|&((from, to), votes)| (Reverse(votes), from.len() + to.len(), from, to))?;
    let fits = |(name, shape): &&(String, &Vec<usize>)| {
        name.strip_prefix(from)
            .is_some_and(|tail| model.get(&format!("{to}{tail}")) == Some(*shape))
    };
    Some((stored.iter().filter(fits).count(), from.to_owned(), to.to_owned()))
}

/// `a.b.c` gives `("", "a.b.c")`, `("a.", "b.c")` and `("a.b.", "c")`.
fn splits(name: &str) -> impl Iterator<Item = (&str, &str)> {
    let starts = [0].into_iter().chain(name.match_indices('.').map(|(dot, _)| dot + 1));
    starts.take(MAX_PREFIX_PARTS).map(|start| name.split_at(start))
}
