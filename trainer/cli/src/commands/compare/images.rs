//! Whether runs were scored on the same images, so that their scores can be compared.

use railkit_vision::dataset::Split;

use super::stored_run::StoredRun;
use crate::console::counted;

/// Why the scores of two runs may not be comparable.
pub(super) struct Disagreement {
    /// Whether they are known to differ, and not only not known to agree.
    is_certain: bool,
    pub message: String,
}

/// `None` if the runs do not tell.
pub(super) fn are_same(disagreements: &[Disagreement]) -> Option<bool> {
    let differ = disagreements.iter().any(|one| one.is_certain);
    (differ || disagreements.is_empty()).then_some(!differ)
}

/// On each split, holds every run against the first that has scores there.
pub(super) fn disagreements(runs: &[StoredRun]) -> Vec<Disagreement> {
    let mut found = Vec::new();
    for split in Split::ALL {
        let mut scored =
            runs.iter().filter(|run| run.summary.splits.contains_key(&split.to_string()));
        if let Some(first) = scored.next() {
            found.extend(scored.filter_map(|other| disagreement([first, other], split)));
        }
    }
    let mut scored = runs.iter().filter(|run| !run.summary.splits.is_empty());
    if let Some(first) = scored.next() {
        let shares_split = |run: &StoredRun| {
            run.summary.splits.keys().any(|s| first.summary.splits.contains_key(s))
        };
        found.extend(scored.filter(|run| !shares_split(run)).map(|run| Disagreement {
            is_certain: false,
            message: format!("{} and {} have no scored split in common", first.name, run.name),
        }));
    }
    found
}

fn disagreement(runs: [&StoredRun; 2], split: Split) -> Option<Disagreement> {
    let digests = runs.map(|run| run.summary.splits[&split.to_string()].digest.as_ref());
    let same_digest = digests[0].zip(digests[1]).map(|(one, other)| one == other);
    let hashes = runs.map(|run| run.record.as_ref().map(|record| record.hashes(split)));
    let both = format!("{} and {}", runs[0].name, runs[1].name);
    let (is_certain, message) = match (same_digest, hashes.map(|h| h.filter(|h| !h.is_empty()))) {
        (Some(true), _) => return None,
        (_, [Some(one), Some(other)]) if one != other => {
            let (shared, others) =
                (one.intersection(&other).count(), counted(other.len(), "image"));
            let counts = format!("{} and {others}, with {shared} in common", one.len());
            (true, format!("{both} were scored on different {split} images: {counts}"))
        }
        (None, [Some(_), Some(_)]) => return None,
        (Some(false), [Some(_), Some(_)]) => (
            true,
            format!("{both} were scored on the same {split} images, but on different labels"),
        ),
        (Some(false), _) => (true, format!("{both} were scored on different {split} images")),
        (None, hashes) => {
            let lacks_record = |at: &usize| digests[*at].is_none() && hashes[*at].is_none();
            let silent = &runs[(0..2).find(lacks_record).unwrap_or(0)].name;
            let doubt = format!("{both} may have been scored on different {split} images");
            (false, format!("{doubt}: {silent} has no record of its images"))
        }
    };
    Some(Disagreement { is_certain, message })
}
