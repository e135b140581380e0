//! All ranks start from the same job and the same weights, and fail together.

use serde_json::{Map, Value, json};

use super::splits::Split;
use crate::difference::differences;
use crate::gather::gather;
use crate::weights::borrow;
use crate::{Collective, Error, Layout, Model, Result, Role};

/// Fails on every rank unless all have the same job, tensors and splits.
pub(super) fn check_agreement<T: ?Sized>(
    collective: &dyn Collective,
    job: Option<&Value>,
    layouts: &[Layout],
    splits: &[Split<'_, T>],
) -> Result<()> {
    let tensors = layouts.iter().enumerate().map(|(index, Layout { name, shape, role, .. })| {
        (name.clone(), format!("number {index}, {shape:?}, {role:?}").into())
    });
    let own = json!({
        "job": job,
        "tensors": tensors.collect::<Map<_, _>>(),
        "splits": splits.iter().map(|split| (&split.name, split.kind)).collect::<Vec<_>>(),
    });
    let all = gather(collective, &own)?;
    match all.iter().position(|other| *other != all[0]) {
        Some(rank) => {
            Err(Error::Disagreement { rank, differences: differences(&all[0], &all[rank]) })
        }
        None => Ok(()),
    }
}

/// Gives every rank rank 0's values of the tensors whose role is `wanted`.
pub(super) fn broadcast<M: Model + ?Sized>(
    collective: &dyn Collective,
    model: &mut M,
    layouts: &[Layout],
    wanted: impl Fn(Role) -> bool,
) -> Result<()> {
    if collective.ranks().world_size == 1 {
        return Ok(());
    }
    borrow(model, layouts, |parameters| {
        let mut chosen = parameters.iter_mut().filter(|parameter| wanted(parameter.role));
        chosen.try_for_each(|p| collective.broadcast(p.value.reborrow()).map_err(Error::Collective))
    })
}

/// Runs `work`. If this rank alone fails or panics in it, the others would wait for it forever.
pub(crate) fn ending_all_ranks<R>(
    collective: &dyn Collective,
    work: impl FnOnce() -> Result<R>,
) -> Result<R> {
    struct OnPanic<'a>(&'a dyn Collective);
    impl Drop for OnPanic<'_> {
        fn drop(&mut self) {
            if std::thread::panicking() {
                self.0.abort("a panic");
            }
        }
    }
    let _guard = OnPanic(collective);
    work().inspect_err(|error| {
        // Every rank takes that decision by itself.
        if !matches!(error, Error::NonFinite { .. }) {
            collective.abort(&error.with_causes());
        }
    })
}
