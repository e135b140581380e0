//! Small values and failures, shared between the ranks.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Collective, Error, Result};

/// Every rank's `value`, in the order of the ranks.
pub(crate) fn gather<T: Serialize + DeserializeOwned>(
    collective: &dyn Collective,
    value: &T,
) -> Result<Vec<T>> {
    railkit_collective::gather(collective, value).map_err(Error::Collective)
}

/// Rank 0's `value`, on every rank.
pub(crate) fn of_rank_0<T: Serialize + DeserializeOwned>(
    collective: &dyn Collective,
    value: &T,
) -> Result<T> {
    let first = gather(collective, value)?.into_iter().next();
    first.ok_or_else(|| Error::Collective("the backend gathered nothing".into()))
}

/// Passes `result` on if it is a success on every rank, and otherwise fails on all of them.
pub(crate) fn all_succeed<T>(collective: &dyn Collective, result: Result<T>) -> Result<T> {
    let causes = gather(collective, &result.as_ref().err().map(Error::with_causes))?;
    let value = result?;
    let mut failures = causes.into_iter().enumerate().filter_map(|(rank, c)| Some((rank, c?)));
    failures.next().map_or(Ok(value), |(rank, cause)| Err(Error::OtherRank { rank, cause }))
}
