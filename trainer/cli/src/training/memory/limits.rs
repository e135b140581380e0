//! How much memory a run may take.

use sysinfo::{MemoryRefreshKind, ProcessRefreshKind, ProcessesToUpdate, System};

/// What a [`Limit`] counts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Counts {
    /// The pages that all ranks on this machine have touched.
    Resident,
    /// This process's writable memory, touched or not.
    Data,
    /// All that this process has mapped.
    AddressSpace,
    Gpu,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Limit {
    /// Completes "but ... 2 GiB".
    pub subject: &'static str,
    pub counts: Counts,
    pub bytes: u64,
    /// What is taken of it now. For [`Counts::Resident`] that is this process's part.
    pub used: u64,
}

/// The limits of main memory that can be found out. Swap space does not count.
pub(super) fn of_host() -> Vec<Limit> {
    let Ok(mut system) = System::new() else { return Vec::new() };
    system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
    let process = sysinfo::get_current_pid().ok().and_then(|pid| {
        let memory = ProcessRefreshKind::nothing().without_tasks().with_memory();
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, memory);
        system.process(pid).map(|own| (own.memory(), own.virtual_memory(), own.cgroup_limits()))
    });
    let (resident, mapped, cgroup) = process.unwrap_or_default();
    let machine = Some(system.total_memory()).filter(|&bytes| bytes > 0);
    // The process's own group with all that enclose it, or else the one at the root of the container.
    let container = cgroup.or_else(|| machine.and_then(|_| system.cgroup_limits()));
    let [address_space, data] = ulimits();
    let limits = [
        ("this machine has", Counts::Resident, machine, resident),
        (
            "its container or job may use",
            Counts::Resident,
            container.map(|own| own.total_memory),
            resident,
        ),
        ("`ulimit -v` allows", Counts::AddressSpace, address_space, mapped),
        ("`ulimit -d` allows", Counts::Data, data, resident),
    ];
    let known = |(subject, counts, bytes, used)| {
        Option::map(bytes, |bytes| Limit { subject, counts, bytes, used })
    };
    limits.into_iter().filter_map(known).collect()
}

#[cfg(target_os = "linux")]
fn ulimits() -> [Option<u64>; 2] {
    use rustix::process::{Resource, getrlimit};
    [Resource::As, Resource::Data].map(|resource| getrlimit(resource).current)
}

#[cfg(not(target_os = "linux"))]
fn ulimits() -> [Option<u64>; 2] {
    [None; 2]
}
