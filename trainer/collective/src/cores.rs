//! How the ranks of one machine divide its cores.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use crate::{BoxError, Collective, Ranks, gather};

/// Where a rank may run.
#[derive(Serialize, Deserialize)]
struct Placement {
    machine: String,
    cores: Vec<usize>,
}

/// The number of threads that this rank can keep busy without slowing the others.
pub(crate) fn share(collective: &dyn Collective) -> Result<usize, BoxError> {
    let own = system::placement();
    let available = std::thread::available_parallelism().map_or(1, usize::from);
    Ok(share_among(&own, &gather(collective, &own)?, available))
}

fn share_among(own: &Placement, everyone: &[Placement], available: usize) -> usize {
    // Fewer than the affinity allows means a container's quota, which its ranks draw on together.
    let by_affinity = !own.cores.is_empty() && available >= own.cores.len();
    let share = if by_affinity {
        divide(own, everyone)
    } else {
        // Not the launcher's count, which pods of one rank each leave unset.
        available / neighbours(own, everyone).count().max(1)
    };
    share.max(1)
}

/// The ranks of this machine or container, this one included.
fn neighbours<'a>(
    own: &'a Placement,
    everyone: &'a [Placement],
) -> impl Iterator<Item = &'a Placement> {
    everyone.iter().filter(|other| other.machine == own.machine)
}

/// Each core counts for as little as there are ranks that may run on it.
fn divide(own: &Placement, everyone: &[Placement]) -> usize {
    let mut users = HashMap::new();
    for core in neighbours(own, everyone).flat_map(|other| &other.cores) {
        *users.entry(core).or_insert(0.0) += 1.0;
    }
    let share: f64 = own.cores.iter().map(|core| 1.0 / users.get(core).unwrap_or(&1.0)).sum();
    // Six sixths must not round down to 0.
    (share + 1e-6) as usize
}

/// Open MPI binds each rank of a job of one or two to a single core, however large the machine.
/// That is undone, unless the user asked for any binding or mapping.
pub(crate) fn undo_default_binding(ranks: Ranks) {
    let chosen = |name: &str| {
        name.starts_with("OMPI_MCA_hwloc_")
            || name.starts_with("OMPI_MCA_rmaps_") && !name.ends_with("subscribe")
            || name == "OMPI_MCA_orte_rankfile"
    };
    let by_default = std::env::var_os("OMPI_MCA_orte_bound_at_launch").is_some()
        && !std::env::vars_os().any(|(name, _)| name.to_str().is_some_and(chosen));
    if by_default && ranks.world_size <= 2 {
        system::widen_to_launcher(ranks.local_size);
    }
}

#[cfg(target_os = "linux")]
mod system {
    use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

    use super::Placement;

    pub(crate) fn placement() -> Placement {
        let allowed = sched_getaffinity(None).unwrap_or_default();
        Placement {
            machine: rustix::system::uname().nodename().to_string_lossy().into_owned(),
            cores: (0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core)).collect(),
        }
    }

    pub(crate) fn widen_to_launcher(local_size: usize) {
        let widen = || {
            let (own, launcher) =
                (sched_getaffinity(None)?, sched_getaffinity(rustix::process::getppid())?);
            let cores_idle = launcher.count() as usize > own.count() as usize * local_size;
            if cores_idle { sched_setaffinity(None, &launcher) } else { Ok(()) }
        };
        if let Err(error) = widen() {
            tracing::warn!("mpirun holds this rank to one core; try `--bind-to none` ({error})");
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    use super::Placement;

    pub(crate) fn placement() -> Placement {
        Placement { machine: String::new(), cores: Vec::new() }
    }

    pub(crate) fn widen_to_launcher(_: usize) {}
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shares(ranks: &[(&str, std::ops::Range<usize>)]) -> Vec<usize> {
        let place = |(machine, cores): &(&str, std::ops::Range<usize>)| Placement {
            machine: machine.to_string(),
            cores: cores.clone().collect(),
        };
        let everyone: Vec<_> = ranks.iter().map(place).collect();
        everyone.iter().map(|own| divide(own, &everyone)).collect()
    }

    #[test]
    fn only_ranks_on_the_same_cores_of_the_same_machine_share() {
        assert_eq!(shares(&[("a", 0..8), ("a", 0..8), ("a", 0..8), ("b", 0..8)]), [2, 2, 2, 8]);
        assert_eq!(shares(&[("a", 0..8), ("a", 8..16), ("a", 0..8)]), [4, 8, 4]);
        assert_eq!(shares(&vec![("a", 0..6); 6]), [1; 6]);
    }

    #[test]
    fn a_quota_is_shared_only_within_its_pod() {
        let pods = ["a", "b", "b", "c"]
            .map(|machine| Placement { machine: machine.into(), cores: (0..64).collect() });
        assert_eq!(pods.each_ref().map(|own| share_among(own, &pods, 8)), [8, 4, 4, 8]);
    }
}
