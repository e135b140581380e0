//! Loading a checkpoint into a model that names or lays out its tensors differently.

mod advice;
mod report;
mod rules;

use std::collections::{BTreeMap, BTreeSet};

pub use self::report::{Mismatch, Report};
use self::rules::Layout;
pub use self::rules::{Preset, Rule, Rules};
use crate::entry::Entry;
use crate::{Checkpoint, Error, Result, Weights};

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

/// A model's shapes by name.
type Shapes = BTreeMap<String, Vec<usize>>;

/// A checkpoint's tensors under their new names.
#[derive(Default)]
struct Renamed<'a> {
    tensors: BTreeMap<String, Origin<'a>>,
    dropped: Vec<String>,
    outside: usize,
}

struct Origin<'a> {
    name: &'a str,
    shape: Vec<usize>,
    transpose: bool,
}

/// Reads those tensors of `checkpoint` that have, after renaming, a name and shape of `model`.
///
/// They come back under the model's names, in their stored types. The [`Report`] accounts for all others. If none
/// fits, the error suggests a rule.
pub fn transfer<N: Into<String>, S: AsRef<[usize]>>(
    checkpoint: &Checkpoint,
    rules: &Rules,
    model: impl IntoIterator<Item = (N, S)>,
) -> Result<(Weights, Report)> {
    let model: Shapes =
        model.into_iter().map(|(name, shape)| (name.into(), shape.as_ref().to_vec())).collect();
    let subtree =
        rules.subtree.as_deref().unwrap_or_else(|| best_subtree(checkpoint, &rules.rename, &model));
    let Renamed { mut tensors, dropped, outside } =
        rename(checkpoint, subtree, &rules.rename, &model)?;
    let mut report = Report { subtree: subtree.to_owned(), dropped, outside, ..Report::default() };
    let mut fitting = BTreeMap::new();
    for (name, shape) in &model {
        match tensors.remove(name) {
            None => report.missing.push(name.clone()),
            // Frameworks disagree on whether a scalar has the shape [] or [1].
            Some(origin) if origin.shape == *shape || (shape.is_empty() && origin.shape == [1]) => {
                report.loaded.insert(name.clone(), origin.name.to_owned());
                fitting.insert(name.clone(), origin);
            }
            Some(origin) => {
                report.wrong_shape.push(Mismatch {
                    name: name.clone(),
                    checkpoint: origin.shape,
                    model: shape.clone(),
                });
            }
        }
    }
    if fitting.is_empty() {
        let advice = advice::on_no_match(&tensors, &model, &report);
        return Err(Error::NoMatch { path: checkpoint.path().to_owned(), advice });
    }
    report.unexpected = tensors.into_keys().collect();
    Ok((read(checkpoint, fitting)?, report))
}

/// Reads all of `checkpoint` that the rules keep, under the new names. An unset subtree is the whole file.
pub fn convert(checkpoint: &Checkpoint, rules: &Rules) -> Result<Weights> {
    let subtree = rules.subtree.as_deref().unwrap_or_default();
    read(checkpoint, rename(checkpoint, subtree, &rules.rename, &Shapes::new())?.tensors)
}

fn best_subtree(checkpoint: &Checkpoint, rules: &[Rule], model: &Shapes) -> &'static str {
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

fn within<'a>(name: &'a str, subtree: &str) -> Option<&'a str> {
    match subtree.trim_end_matches('.') {
        "" => Some(name),
        subtree => name.strip_prefix(subtree)?.strip_prefix('.'),
    }
}

fn apply(rules: &[Rule], name: &str) -> Option<(String, Layout)> {
    let mut layout = Layout::Kept;
    let name =
        rules.iter().try_fold(name.to_owned(), |name, rule| rule.apply(name, &mut layout))?;
    Some((name, layout))
}

fn rename<'a>(
    checkpoint: &'a Checkpoint,
    subtree: &str,
    rules: &[Rule],
    model: &Shapes,
) -> Result<Renamed<'a>> {
    let path = || checkpoint.path().to_owned();
    let mut renamed = Renamed::default();
    for (stored, entry) in &checkpoint.contents.tensors {
        let Some(name) = within(stored, subtree) else {
            renamed.outside += 1;
            continue;
        };
        let Some((name, layout)) = apply(rules, name) else {
            renamed.dropped.push(stored.clone());
            continue;
        };
        let mut shape = entry.info.shape.clone();
        let transpose = transposes(entry, layout, model.get(&name));
        if transpose {
            shape.reverse();
        }
        if let Some(first) =
            renamed.tensors.insert(name.clone(), Origin { name: stored, shape, transpose })
        {
            return Err(Error::Collision {
                path: path(),
                first: first.name.to_owned(),
                second: stored.clone(),
                name,
            });
        }
    }
    if renamed.outside > 0 && renamed.outside == checkpoint.tensors().len() {
        let present: BTreeSet<_> =
            checkpoint.tensors().filter_map(|(name, _)| name.split('.').next()).collect();
        let present = present.into_iter().take(20).map(String::from).collect();
        return Err(Error::NoSubtree { path: path(), subtree: subtree.to_owned(), present });
    }
    Ok(renamed)
}

fn transposes(entry: &Entry, layout: Layout, wanted: Option<&Vec<usize>>) -> bool {
    let &[rows, columns] = entry.info.shape.as_slice() else { return false };
    match layout {
        Layout::Kept => false,
        Layout::Transposed => true,
        Layout::PaddleMatrix => {
            !entry.embedding && (rows == columns || wanted != Some(&entry.info.shape))
        }
    }
}

fn read(checkpoint: &Checkpoint, origins: BTreeMap<String, Origin<'_>>) -> Result<Weights> {
    checkpoint.verify_whole_file()?;
    let stored =
        checkpoint.read_all(&origins.values().map(|origin| origin.name).collect::<Vec<_>>())?;
    let tensors = origins.into_iter().zip(stored).map(|((name, origin), tensor)| {
        Ok((name, if origin.transpose { tensor.transposed()? } else { tensor }))
    });
    Ok(Weights { tensors: tensors.collect::<Result<_>>()?, metadata: checkpoint.text_metadata() })
}
