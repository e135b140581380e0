//! Finding the rule that would make a checkpoint fit.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use super::{Matched, Preset, Report, Rule, Rules, Shapes, SourceTensor, match_up, shapes};
use crate::Checkpoint;

/// Enough tensors to find a common prefix, and few enough to answer at once for any file.
const MAX_SAMPLED: usize = 2000;
/// A tail that many layers share, such as `weight`, says nothing about which layer is meant.
const MAX_WITH_SAME_TAIL: usize = 16;
const MAX_PREFIX_PARTS: usize = 8;
const MAX_SUGGESTED: usize = 8;

/// `rules`, followed by the presets and changes of prefix that each make more of `model` load.
///
/// They rest on shapes and on the ends of names, so they are a proposal for a person to judge.
pub fn suggest_rules<N: Into<String>, S: AsRef<[usize]>>(
    checkpoint: &Checkpoint,
    rules: &Rules,
    model: impl IntoIterator<Item = (N, S)>,
) -> Rules {
    let model = shapes(model);
    let improve = |rules: &Rules| {
        let Matched { unused, report, .. } = match_up(checkpoint, rules, &model).ok()?;
        let missing = report.missing.iter().map(|name| (name.clone(), model[name].clone()));
        let PrefixChange { preset, from, to, .. } = best_change(&unused, &missing.collect())?;
        let mut longer = rules.clone();
        longer.rename.extend(preset.map(Rule::preset));
        longer.rename.extend((from != to).then(|| Rule::prefix(from, to)));
        let loaded = match_up(checkpoint, &longer, &model).ok()?.report.loaded;
        (loaded.len() > report.loaded.len()).then_some(longer)
    };
    let steps = std::iter::successors(Some(rules.clone()), improve);
    steps.take(1 + MAX_SUGGESTED).last().unwrap_or_default()
}

/// A preset and a change of prefix, with the number of tensors that they make fit.
struct PrefixChange {
    count: usize,
    preset: Option<Preset>,
    from: String,
    to: String,
}

fn best_change(
    stored: &BTreeMap<String, SourceTensor<'_>>,
    model: &Shapes,
) -> Option<PrefixChange> {
    let presets = [None, Some(Preset::MindSpore), Some(Preset::Paddle)];
    let changes = presets.into_iter().filter_map(|preset| best_prefix(stored, model, preset));
    changes.min_by_key(|change| Reverse(change.count))
}

pub(super) fn on_no_match(
    stored: &BTreeMap<String, SourceTensor<'_>>,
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
    let Some(PrefixChange { count, preset, from, to }) = best_change(stored, model) else {
        return format!(
            "{names}, and no change of prefix makes a name and shape agree; is it of another network?"
        );
    };
    let mut rules = Vec::new();
    if let Some(preset) = preset {
        rules.push(format!("{{preset: {preset:?}}}").to_lowercase());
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

/// The change of prefix that makes the most names and shapes agree.
fn best_prefix(
    stored: &BTreeMap<String, SourceTensor<'_>>,
    model: &Shapes,
    preset: Option<Preset>,
) -> Option<PrefixChange> {
    let mut by_tail = HashMap::<_, Vec<_>>::new();
    for (name, shape) in model {
        splits(name)
            .for_each(|(prefix, tail)| by_tail.entry((tail, shape)).or_default().push(prefix));
    }
    let rename = |name: &String| preset.map_or_else(|| name.clone(), |preset| preset.rename(name));
    let stored: Vec<_> =
        stored.iter().map(|(name, source)| (rename(name), &source.shape)).collect();
    let mut votes = HashMap::<_, usize>::new();
    for (name, shape) in stored.iter().step_by(stored.len().div_ceil(MAX_SAMPLED).max(1)) {
        for (from, tail) in splits(name) {
            for &to in by_tail
                .get(&(tail, *shape))
                .filter(|found| found.len() <= MAX_WITH_SAME_TAIL)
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
    let count = stored.iter().filter(fits).count();
    Some(PrefixChange { count, preset, from: from.to_owned(), to: to.to_owned() })
}

/// `a.b.c` gives `("", "a.b.c")`, `("a.", "b.c")` and `("a.b.", "c")`.
fn splits(name: &str) -> impl Iterator<Item = (&str, &str)> {
    let starts = [0].into_iter().chain(name.match_indices('.').map(|(dot, _)| dot + 1));
    starts.take(MAX_PREFIX_PARTS).map(|start| name.split_at(start))
}
