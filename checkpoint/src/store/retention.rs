use std::path::{Path, PathBuf};

use super::layout;
use super::state::{Goal, Manifest, refuse_newer};
use crate::Result;
use crate::error::AtPath;

/// Which states a [`Store`](crate::Store) keeps. One of a newer format is never removed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Retention {
    last: usize,
    best: usize,
    goal: Goal,
}

impl Retention {
    /// Keeps the `count` newest states, and always the one just saved. `usize::MAX` keeps all.
    pub fn last(count: usize) -> Self {
        Self { last: count.max(1), best: 0, goal: Goal::Max }
    }

    /// Also keeps the `count` states with the best metric. Of equals, the later is the better.
    #[must_use]
    pub fn best(self, count: usize, goal: Goal) -> Self {
        Self { best: count, goal, ..self }
    }

    pub(super) fn goal(self) -> Goal {
        self.goal
    }

    /// States past `saved_step` do not count. The run has gone back behind them, as it does if they
    /// are damaged, and they must not displace the state just saved.
    pub(super) fn apply(self, folder: &Path, saved_step: u64) -> Result<()> {
        let states = layout::states(folder).reading(folder)?;
        let states: Vec<_> = states.range(..=saved_step).map(|(_, path)| path.clone()).collect();
        // Ranking reads every state's manifest.
        let mut best = if self.best > 0 { ranked(&states) } else { Vec::new() };
        best.truncate(self.best);
        let old = states.iter().rev().skip(self.last);
        let mut unwanted = old.filter(|state| !best.contains(state) && refuse_newer(state).is_ok());
        unwanted.try_for_each(|state| layout::remove(state).writing(state))
    }
}

/// The states that have a metric, the best first. `states` has the oldest first.
pub(crate) fn ranked(states: &[PathBuf]) -> Vec<PathBuf> {
    let cost = |state: &PathBuf| {
        let manifest = Manifest::read(state).ok()?;
        manifest.metric.map(|metric| if manifest.goal == Goal::Max { -metric } else { metric })
    };
    let mut ranked: Vec<_> =
        states.iter().rev().filter_map(|state| Some((cost(state)?, state))).collect();
    ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
    ranked.into_iter().map(|(_, state)| state.clone()).collect()
}
