//! This process's place in a job, as its launcher and its config give it.

use std::io::IsTerminal;
use std::path::PathBuf;
use std::time::Duration;

use crate::launchers::{Convention, Launcher, Variables};
use crate::{LaunchError, Ranks};

/// As in PyTorch on CPUs.
const TIMEOUT: Duration = Duration::from_secs(30 * 60);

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
        let found = Convention::find(variable, has_terminal);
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
        assert!(error(&SRUN.replace(",3", "")).contains("SLURM_STEP_TASKS_PER_NODE"));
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
