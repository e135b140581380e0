use std::collections::BTreeMap;
use std::fmt;

use crate::error::escaped;

/// Lines shown of each kind; the fields hold all.
const SHOWN: usize = 8;

/// A tensor that has the right name and the wrong shape.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Mismatch {
    /// The model's name for it.
    pub name: String,
    /// Its shape in the checkpoint.
    pub checkpoint: Vec<usize>,
    /// Its shape in the model.
    pub model: Vec<usize>,
}

/// What became of every tensor in a [`transfer`](crate::transfer). It displays as a few lines, grouped by prefix.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// The part of the checkpoint that was used; empty for all of it.
    pub subtree: String,
    /// The model's name of each loaded tensor, and the checkpoint's.
    pub loaded: BTreeMap<String, String>,
    /// In the model, but not in the checkpoint.
    pub missing: Vec<String>,
    /// In the checkpoint, but not in the model; as renamed.
    pub unexpected: Vec<String>,
    /// In both, but skipped for their shape.
    pub wrong_shape: Vec<Mismatch>,
    /// Left out by a rule; as stored.
    pub dropped: Vec<String>,
    /// How many tensors lie outside the subtree.
    pub outside: usize,
}

impl Report {
    /// Whether every tensor of the model was loaded, [counters](is_batch_counter) aside.
    pub fn is_complete(&self) -> bool {
        self.unloaded().next().is_none()
    }

    /// The model's tensors that are missing or have the wrong shape, [counters](is_batch_counter) aside.
    pub fn unloaded(&self) -> impl Iterator<Item = &str> {
        let names = self.missing.iter().chain(self.wrong_shape.iter().map(|wrong| &wrong.name));
        names.map(String::as_str).filter(|name| !is_batch_counter(name))
    }
}

/// Whether this is a norm's `num_batches_tracked`, which no output depends on and many files lack.
pub fn is_batch_counter(name: &str) -> bool {
    name.rsplit('.').next() == Some("num_batches_tracked")
}

impl Mismatch {
    fn shapes(&self) -> String {
        format!(
            "{} is {:?} in the checkpoint and {:?} in the model",
            self.name, self.checkpoint, self.model
        )
    }
}

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.shapes())?;
        if let ([stored, stored_rest @ ..], [wanted, wanted_rest @ ..]) =
            (&self.checkpoint[..], &self.model[..])
            && stored_rest == wanted_rest
        {
            write!(f, " ({stored} outputs against {wanted}, as in a head for other classes)")?;
        }
        Ok(())
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let missing: Vec<_> =
            self.missing.iter().filter(|name| !is_batch_counter(name)).cloned().collect();
        let total = self.loaded.len() + missing.len() + self.wrong_shape.len();
        write!(f, "loaded {} of the model's {total} tensors", self.loaded.len())?;
        if !self.subtree.is_empty() {
            write!(
                f,
                " from `{}` ({} others lie outside it)",
                escaped(&self.subtree),
                self.outside
            )?;
        }
        // The hint at a head for other classes would mislead if many tensors differ.
        let describe =
            if self.wrong_shape.len() > SHOWN { Mismatch::shapes } else { Mismatch::to_string };
        let mismatches = self.wrong_shape.iter().map(describe).collect();
        section(
            f,
            "skipped for their shape, left as initialised",
            self.wrong_shape.len(),
            mismatches,
        )?;
        section(
            f,
            "missing from the checkpoint, left as initialised",
            missing.len(),
            grouped(&missing),
        )?;
        section(
            f,
            "unexpected, not in the model",
            self.unexpected.len(),
            grouped(&self.unexpected),
        )?;
        section(f, "dropped by a rule", self.dropped.len(), grouped(&self.dropped))
    }
}

fn section(
    f: &mut fmt::Formatter<'_>,
    title: &str,
    count: usize,
    lines: Vec<String>,
) -> fmt::Result {
    if count > 0 {
        write!(f, "\n  {count} {title}:")?;
    }
    for line in lines.iter().take(SHOWN) {
        write!(f, "\n    {}", escaped(line))?;
    }
    if lines.len() > SHOWN {
        write!(f, "\n    and {} more", lines.len() - SHOWN)?;
    }
    Ok(())
}

/// Groups names by the longest prefix that still leaves few lines.
fn grouped(names: &[String]) -> Vec<String> {
    let at_depth = |depth: usize| {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for name in names {
            let end = name.match_indices('.').take(depth).last().map_or(name.len(), |(dot, _)| dot);
            groups.entry(&name[..end]).or_default().push(name);
        }
        groups
    };
    let groups = (2..=4)
        .rev()
        .map(at_depth)
        .find(|groups| groups.len() <= SHOWN)
        .unwrap_or_else(|| at_depth(1));
    let line = |(prefix, members): (&str, Vec<&String>)| match members[..] {
        [only] => only.clone(),
        _ => format!("{prefix}.* ({})", members.len()),
    };
    groups.into_iter().map(line).collect()
}
