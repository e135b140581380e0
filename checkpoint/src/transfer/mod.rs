//! Loading a checkpoint into a model that names or lays out its tensors differently.

mod advice;
mod preset;
mod report;
mod rules;
mod subtree;

use std::collections::{BTreeMap, BTreeSet};

pub use self::advice::suggest_rules;
pub use self::preset::Preset;
pub use self::report::{Mismatch, Report, is_batch_counter};
use self::rules::Layout;
pub use self::rules::{Rule, Rules};
pub use self::subtree::best_subtrees;
use self::subtree::{usual_subtree, within};
use crate::entry::Entry;
use crate::{Checkpoint, Error, Result, Weights};

/// A model's shapes by name.
type Shapes = BTreeMap<String, Vec<usize>>;

/// A checkpoint's tensors under their new names.
#[derive(Default)]
struct Renamed<'a> {
    tensors: BTreeMap<String, SourceTensor<'a>>,
    dropped: Vec<String>,
    outside: usize,
}

/// Those tensors, divided by whether a model takes them.
struct Matched<'a> {
    fitting: BTreeMap<String, SourceTensor<'a>>,
    unused: BTreeMap<String, SourceTensor<'a>>,
    report: Report,
}

struct SourceTensor<'a> {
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
    let model = shapes(model);
    let Matched { fitting, unused, report } = match_up(checkpoint, rules, &model)?;
    if fitting.is_empty() {
        let advice = advice::on_no_match(&unused, &model, &report);
        return Err(Error::NoMatch { path: checkpoint.path().to_owned(), advice });
    }
    Ok((read(checkpoint, fitting)?, report))
}

/// What [`transfer`] would report, without reading any data. Here it is no error if nothing fits.
pub fn compare<N: Into<String>, S: AsRef<[usize]>>(
    checkpoint: &Checkpoint,
    rules: &Rules,
    model: impl IntoIterator<Item = (N, S)>,
) -> Result<Report> {
    Ok(match_up(checkpoint, rules, &shapes(model))?.report)
}

fn shapes<N: Into<String>, S: AsRef<[usize]>>(model: impl IntoIterator<Item = (N, S)>) -> Shapes {
    model.into_iter().map(|(name, shape)| (name.into(), shape.as_ref().to_vec())).collect()
}

fn match_up<'a>(checkpoint: &'a Checkpoint, rules: &Rules, model: &Shapes) -> Result<Matched<'a>> {
    let subtree =
        rules.subtree.as_deref().unwrap_or_else(|| usual_subtree(checkpoint, &rules.rename, model));
    let Renamed { mut tensors, dropped, outside } =
        rename(checkpoint, subtree, &rules.rename, model)?;
    let mut report = Report { subtree: subtree.to_owned(), dropped, outside, ..Report::default() };
    let mut fitting = BTreeMap::new();
    for (name, shape) in model {
        match tensors.remove(name) {
            None => report.missing.push(name.clone()),
            // Frameworks disagree on whether a scalar has the shape [] or [1].
            Some(source) if source.shape == *shape || (shape.is_empty() && source.shape == [1]) => {
                report.loaded.insert(name.clone(), source.name.to_owned());
                fitting.insert(name.clone(), source);
            }
            Some(source) => {
                report.wrong_shape.push(Mismatch {
                    name: name.clone(),
                    checkpoint: source.shape,
                    model: shape.clone(),
                });
            }
        }
    }
    report.unexpected = tensors.keys().cloned().collect();
    Ok(Matched { fitting, unused: tensors, report })
}

/// Reads all of `checkpoint` that the rules keep, under the new names. An unset subtree is the whole file.
pub fn convert(checkpoint: &Checkpoint, rules: &Rules) -> Result<Weights> {
    let subtree = rules.subtree.as_deref().unwrap_or_default();
    read(checkpoint, rename(checkpoint, subtree, &rules.rename, &Shapes::new())?.tensors)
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
        let transpose = transposes(stored, entry, layout, model.get(&name));
        if transpose {
            shape.reverse();
        }
        if let Some(first) =
            renamed.tensors.insert(name.clone(), SourceTensor { name: stored, shape, transpose })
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

fn transposes(name: &str, entry: &Entry, layout: Layout, wanted: Option<&Vec<usize>>) -> bool {
    let &[rows, columns] = entry.info.shape.as_slice() else { return false };
    match layout {
        Layout::Kept => false,
        Layout::Transposed => true,
        Layout::PaddleAttention => columns > rows,
        Layout::PaddleMatrix => {
            let is_embedding = entry.is_embedding.unwrap_or_else(|| match wanted {
                Some(wanted) if rows != columns => *wanted == entry.info.shape,
                _ => {
                    ["embedding.weight", "embeddings.weight"].iter().any(|end| name.ends_with(end))
                }
            });
            !is_embedding
        }
    }
}

fn read(checkpoint: &Checkpoint, sources: BTreeMap<String, SourceTensor<'_>>) -> Result<Weights> {
    checkpoint.verify_whole_file()?;
    let stored =
        checkpoint.read_all(&sources.values().map(|source| source.name).collect::<Vec<_>>())?;
    let tensors = sources.into_iter().zip(stored).map(|((name, source), tensor)| {
        Ok((name, if source.transpose { tensor.transposed()? } else { tensor }))
    });
    Ok(Weights { tensors: tensors.collect::<Result<_>>()?, metadata: checkpoint.text_metadata() })
}
