//! The variables by which mpirun, srun and torchrun tell a process its rank.

use crate::{LaunchError, Ranks};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Launcher {
    Mpirun,
    Srun,
    Torchrun,
}

impl Launcher {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Mpirun => "mpirun",
            Self::Srun => "srun",
            Self::Torchrun => "torchrun",
        }
    }
}

/// The variables of one launcher.
pub(crate) struct Convention {
    pub launcher: Launcher,
    /// Present only if this launcher started the process.
    sign: &'static str,
    /// The rank, the number of ranks, and both for this machine.
    pub names: [&'static str; 4],
}

const TORCH: [&str; 4] = ["RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE"];
const HYDRA: [&str; 4] = ["PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS"];
const SLURM_LAYOUT: &str = "SLURM_STEP_TASKS_PER_NODE";

/// Launchers nest, as torchrun or mpirun do inside a Slurm job, so the innermost comes first.
const CONVENTIONS: [Convention; 6] = [
    Convention { launcher: Launcher::Torchrun, sign: "TORCHELASTIC_RUN_ID", names: TORCH },
    Convention {
        launcher: Launcher::Mpirun,
        sign: "OMPI_COMM_WORLD_SIZE",
        names: [
            "OMPI_COMM_WORLD_RANK",
            "OMPI_COMM_WORLD_SIZE",
            "OMPI_COMM_WORLD_LOCAL_RANK",
            "OMPI_COMM_WORLD_LOCAL_SIZE",
        ],
    },
    Convention { launcher: Launcher::Mpirun, sign: "MPI_LOCALNRANKS", names: HYDRA },
    // Not SLURM_NTASKS: a batch script has that too, and a program that it runs directly is alone.
    Convention {
        launcher: Launcher::Srun,
        sign: "SLURM_STEP_NUM_TASKS",
        names: ["SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID", SLURM_LAYOUT],
    },
    // Not WORLD_SIZE: batch scripts export it for ranks that they have yet to start.
    Convention { launcher: Launcher::Torchrun, sign: "RANK", names: TORCH },
    Convention { launcher: Launcher::Mpirun, sign: "PMI_SIZE", names: HYDRA },
];

pub(crate) type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

impl Convention {
    /// That of the launcher that started this process, if one did.
    pub(crate) fn find(variable: Variables<'_>, has_terminal: bool) -> Option<&'static Self> {
        // `srun --pty bash` is a step too, of which only the shell runs. An `srun` that is typed
        // there inherits the port, but its tasks have no terminal.
        let is_slurm_shell = has_terminal
            && variable("SLURM_PTY_PORT").is_some()
            && variable("SLURM_PROCID").is_some_and(|rank| rank == "0");
        let present = |convention: &&Convention| {
            variable(convention.sign).is_some() && variable(convention.names[1]).is_some()
        };
        let is_the_shell =
            |convention: &&Convention| is_slurm_shell && convention.launcher == Launcher::Srun;
        CONVENTIONS.iter().find(present).filter(|found| !is_the_shell(found))
    }

    pub(crate) fn ranks(&self, variable: Variables<'_>) -> Result<Ranks, LaunchError> {
        let [rank, world_size, local_rank, local_size] = self.names;
        let number = |name: &'static str, valid: std::ops::Range<usize>, expected| {
            let value = variable(name).unwrap_or_default();
            let number = value.trim().parse().ok().filter(|number| valid.contains(number));
            number.ok_or(LaunchError::Variable { name, value, expected })
        };
        let world_size = number(world_size, 1..1 << 20, "a number of ranks")?;
        let rank = number(rank, 0..world_size, "one of the job's ranks")?;
        // A script that sets only the first two variables runs on one machine.
        let local_rank = match variable(local_rank) {
            Some(_) => number(local_rank, 0..world_size, "one of the job's ranks")?,
            None => rank,
        };
        let local_size = match variable(local_size) {
            Some(layout) if local_size == SLURM_LAYOUT => {
                let node = number("SLURM_NODEID", 0..world_size, "one of the job's machines")?;
                let tasks = tasks_on_node(&layout, node).filter(|&tasks| tasks > local_rank);
                tasks.ok_or(LaunchError::Variable {
                    name: local_size,
                    value: layout,
                    expected: "this job's layout",
                })?
            }
            Some(_) => number(
                local_size,
                local_rank + 1..world_size + 1,
                "this machine's number of ranks",
            )?,
            None => world_size,
        };
        Ok(Ranks { rank, world_size, local_rank, local_size })
    }
}

/// Slurm writes `8(x3),4` for three machines with eight tasks and one with four.
fn tasks_on_node(layout: &str, mut node: usize) -> Option<usize> {
    for run in layout.split(',') {
        let (tasks, nodes) = run.trim_end_matches(')').split_once("(x").unwrap_or((run, "1"));
        match node.checked_sub(nodes.parse().ok()?) {
            Some(later) => node = later,
            None => return tasks.parse().ok(),
        }
    }
    None
}
