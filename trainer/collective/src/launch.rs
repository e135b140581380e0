//! What the launcher's environment says about this process's place in a job.

use std::io::IsTerminal;
use std::path::PathBuf;
use std::time::Duration;

use crate::{BoxError, Ranks};

/// As in PyTorch on CPUs.
const TIMEOUT: Duration = Duration::from_secs(30 * 60);

/// Why this process cannot take its place in a job.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message explains its fields")]
pub enum LaunchError {
    #[error("the launcher's {name} is {value:?}, which is not {expected}")]
    Variable { name: &'static str, value: String, expected: &'static str },
    #[error(
        "this is one of {ranks} ranks started by {launcher}, but it was built without the cargo \
         feature `{feature}`; rebuild with `--features {feature}`"
    )]
    Feature { launcher: &'static str, ranks: usize, feature: &'static str },
    #[error(
        "ranks started by torchrun, or with RANK and WORLD_SIZE, need a GPU each; on CPUs, start \
         a build with the cargo feature `mpi` through `mpirun`"
    )]
    NeedsGpus,
    #[error(
        "{launcher} started {started} ranks, but MPI joined {joined}; use the launcher of the MPI \
         that this was built with, or `srun --mpi=pmix`"
    )]
    Unjoined { launcher: &'static str, started: usize, joined: usize },
    #[error("the config says `distributed: false`, but {started} ranks were started")]
    NotDistributed { started: usize },
    #[error(
        "the config says `world_size: {wanted}`, but {started} were started; start as many with \
         mpirun, srun or torchrun, or set it to 1 to accept any number"
    )]
    WorldSize { wanted: usize, started: usize },
    #[error("`dist_url` is {0:?}; it must be env://, file://PATH or tcp://HOST:PORT")]
    Url(String),
    #[error("the ranks cannot connect: {0}")]
    Connect(BoxError),
}

/// A config's keys about the job, most of them LAVIS's. The launcher decides, and a key that disagrees is an error.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Distribution {
    /// `false` refuses several ranks.
    pub distributed: Option<bool>,
    /// Above 1, the number of ranks that must have been started. 1 accepts any, as in LAVIS.
    pub world_size: Option<usize>,
    /// `file://PATH` names a shared folder in which GPU ranks meet, instead of the run's.
    pub dist_url: Option<String>,
    /// How long a rank waits for the others before it ends the job; by default 30 minutes.
    pub timeout: Option<Duration>,
}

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

/// How this process was started: alone, or by `mpirun`, `srun` or `torchrun`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Launch {
    /// `None` if the process is alone.
    pub(crate) launcher: Option<Launcher>,
    ranks: Ranks,
    /// The variable that gave the number of ranks.
    pub(crate) announced_by: &'static str,
    pub(crate) rendezvous_folder: Option<PathBuf>,
    pub(crate) timeout: Duration,
}

/// The variables of one launcher.
struct Convention {
    launcher: Launcher,
    /// Present only if this launcher started the process.
    sign: &'static str,
    /// The rank, the number of ranks, and both for this machine.
    names: [&'static str; 4],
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

type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

impl Launch {
    /// Reads the environment. Call it before starting threads: where Open MPI has by default
    /// bound a small job to one core a rank, it gives this thread the launcher's cores back.
    pub fn detect() -> Result<Self, LaunchError> {
        let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
        let launch = Self::read(&variable, std::io::stdin().is_terminal())?;
        crate::cores::undo_default_binding(launch.ranks);
        Ok(launch)
    }

    fn read(variable: Variables<'_>, has_terminal: bool) -> Result<Self, LaunchError> {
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
        let found = CONVENTIONS.iter().find(present).filter(|found| !is_the_shell(found));
        let ranks = found.map_or(Ok(Ranks::ALONE), |convention| convention.ranks(variable))?;
        let launcher = found.filter(|_| ranks.world_size > 1).map(|convention| convention.launcher);
        let announced_by = found.map_or("", |convention| convention.names[1]);
        Ok(Self { launcher, ranks, announced_by, rendezvous_folder: None, timeout: TIMEOUT })
    }

    /// This process's place, as the launcher gives it.
    pub fn ranks(&self) -> Ranks {
        self.ranks
    }

    /// Checks a config's keys against what was started, and takes its rendezvous folder and timeout.
    pub fn honouring(mut self, config: &Distribution) -> Result<Self, LaunchError> {
        let started = self.ranks.world_size;
        if config.distributed == Some(false) {
            return if started == 1 {
                Ok(self)
            } else {
                Err(LaunchError::NotDistributed { started })
            };
        }
        if let Some(wanted) = config.world_size.filter(|&wanted| wanted > 1 && wanted != started) {
            return Err(LaunchError::WorldSize { wanted, started });
        }
        self.timeout = config.timeout.unwrap_or(TIMEOUT);
        let url = config.dist_url.as_deref().unwrap_or("env://");
        match url.split_once("://") {
            Some(("env", _)) => {}
            Some(("file", path)) if !path.is_empty() => self.rendezvous_folder = Some(path.into()),
            Some(("tcp", _)) => tracing::warn!(
                "`dist_url` {url} is not opened: ranks meet through MPI or the run folder"
            ),
            _ => return Err(LaunchError::Url(url.to_owned())),
        }
        Ok(self)
    }
}

impl Convention {
    fn ranks(&self, variable: Variables<'_>) -> Result<Ranks, LaunchError> {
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

#[cfg(test)]
mod tests {
    use super::*;

    fn launch(environment: &str) -> Result<Launch, LaunchError> {
        launch_at(environment, false)
    }

    fn launch_at(environment: &str, has_terminal: bool) -> Result<Launch, LaunchError> {
        let pairs: Vec<_> =
            environment.split_whitespace().filter_map(|pair| pair.split_once('=')).collect();
        Launch::read(
            &|name| pairs.iter().find(|pair| pair.0 == name).map(|pair| pair.1.to_owned()),
            has_terminal,
        )
    }

    fn place(environment: &str) -> (Option<Launcher>, [usize; 4]) {
        let Launch { launcher, ranks, .. } = launch(environment).unwrap();
        (launcher, [ranks.rank, ranks.world_size, ranks.local_rank, ranks.local_size])
    }

    const SRUN: &str = "SLURM_PROCID=9 SLURM_STEP_NUM_TASKS=11 SLURM_LOCALID=1 SLURM_NODEID=2 SLURM_STEP_TASKS_PER_NODE=4(x2),3";

    #[test]
    fn the_innermost_launcher_decides() {
        assert_eq!(place(SRUN), (Some(Launcher::Srun), [9, 11, 1, 3]));
        assert_eq!(
            place(&format!("{SRUN} PMI_RANK=9 PMI_SIZE=11 RANK=9 WORLD_SIZE=11")),
            place(SRUN)
        );
        let torchrun = "TORCHELASTIC_RUN_ID=x RANK=5 WORLD_SIZE=8 LOCAL_RANK=1 LOCAL_WORLD_SIZE=4";
        assert_eq!(place(&format!("{SRUN} {torchrun}")), (Some(Launcher::Torchrun), [5, 8, 1, 4]));
        let hydra = "PMI_RANK=3 PMI_SIZE=4 MPI_LOCALRANKID=1 MPI_LOCALNRANKS=2";
        assert_eq!(place(&format!("{SRUN} {hydra}")), (Some(Launcher::Mpirun), [3, 4, 1, 2]));
        assert_eq!(place("RANK=1 WORLD_SIZE=2"), (Some(Launcher::Torchrun), [1, 2, 1, 2]));
    }

    #[test]
    fn a_batch_script_and_a_single_rank_are_alone() {
        for environment in
            ["", "SLURM_PROCID=0 SLURM_NTASKS=8 WORLD_SIZE=8", "RANK=0 WORLD_SIZE=1", "RANK=major"]
        {
            assert_eq!(place(environment), (None, [0, 1, 0, 1]));
        }
    }

    #[test]
    fn an_interactive_slurm_shell_is_alone_but_what_it_launches_is_not() {
        let step = "SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=4 SLURM_LOCALID=0 PMI_RANK=0 PMI_SIZE=4";
        let shell = format!("{step} SLURM_PTY_PORT=40123");
        let size =
            |environment, terminal| launch_at(environment, terminal).unwrap().ranks.world_size;
        assert_eq!([size(&shell, true), size(&shell, false), size(step, true)], [1, 4, 4]);
        let torchrun = format!("{shell} TORCHELASTIC_RUN_ID=x RANK=0 WORLD_SIZE=2");
        assert_eq!(size(&torchrun, true), 2);
    }

    #[test]
    fn impossible_variables_are_named() {
        let error = |environment: &str| launch(environment).unwrap_err().to_string();
        assert!(error("RANK=2 WORLD_SIZE=2").contains("RANK is \"2\""));
        assert!(error("RANK=0 WORLD_SIZE=two").contains("WORLD_SIZE is \"two\""));
        assert!(error(&SRUN.replace(",3", "")).contains(SLURM_LAYOUT));
    }

    #[test]
    fn lavis_keys_can_object_and_name_a_meeting_place() {
        let two_with = |distributed, world_size, url: &str| {
            let (distributed, world_size, dist_url) =
                (Some(distributed), Some(world_size), Some(url.into()));
            launch("RANK=1 WORLD_SIZE=2")?.honouring(&Distribution {
                distributed,
                world_size,
                dist_url,
                timeout: None,
            })
        };
        assert_eq!(two_with(true, 1, "env://").unwrap().rendezvous_folder, None);
        assert_eq!(
            two_with(true, 2, "file:///nfs/job").unwrap().rendezvous_folder,
            Some("/nfs/job".into())
        );
        assert!(matches!(
            two_with(true, 4, "env://"),
            Err(LaunchError::WorldSize { wanted: 4, started: 2 })
        ));
        assert!(matches!(two_with(false, 1, "env://"), Err(LaunchError::NotDistributed { .. })));
        assert!(matches!(two_with(true, 1, "env"), Err(LaunchError::Url(_))));
    }
}
