//! Chooses the backend for a launch, and connects the ranks.

use std::path::Path;
use std::sync::Arc;

use railkit_kernels::{Device, Place};

use crate::launchers::Launcher;
use crate::{Collective, Launch, LaunchError, SingleProcess, cores};

/// This process's membership of a job, which may be of one process.
///
/// End it with [`finish`](Self::finish) when all ranks stop together, and with
/// [`Collective::abort`] when this one fails. A launcher counts any other exit as a failure.
pub struct Job {
    collective: Arc<dyn Collective>,
    cores: usize,
    #[cfg(feature = "mpi")]
    mpi: Option<Arc<crate::mpi::Mpi>>,
}

impl Job {
    /// Joins the ranks of a job on CPUs, through MPI. It blocks until all have called it.
    pub fn on_cpus(launch: &Launch) -> Result<Self, LaunchError> {
        match launch.launcher {
            None => Self::over(Arc::new(SingleProcess::default())),
            Some(Launcher::Torchrun) => Err(LaunchError::NeedsGpus),
            Some(launcher) => Self::over_mpi(launch, launcher),
        }
    }

    /// Joins the ranks of a job on GPUs, through NCCL. They meet through MPI if `mpirun` started
    /// them and the build has it, and otherwise in `folder`, which all must see.
    pub fn on_gpu(launch: &Launch, device: &Device, folder: &Path) -> Result<Self, LaunchError> {
        match launch.launcher {
            Some(launcher) if device.place() != Place::Host => Self::over_nccl(
                launch,
                launcher,
                device,
                launch.rendezvous_folder.as_deref().unwrap_or(folder),
            ),
            _ => Self::on_cpus(launch),
        }
    }

    /// What the ranks communicate through.
    pub fn collective(&self) -> Arc<dyn Collective> {
        self.collective.clone()
    }

    /// This rank's share of its machine's cores, at least 1.
    pub fn cores(&self) -> usize {
        self.cores
    }

    /// Leaves the job in good order. Every rank must call it, on the thread that joined.
    pub fn finish(self) {
        #[cfg(feature = "mpi")]
        if let Some(mpi) = self.mpi {
            mpi.finish();
        }
    }

    fn over(collective: Arc<dyn Collective>) -> Result<Self, LaunchError> {
        let cores = cores::share(&*collective).map_err(LaunchError::Connect)?;
        Ok(Self {
            collective,
            cores,
            #[cfg(feature = "mpi")]
            mpi: None,
        })
    }

    #[cfg(feature = "mpi")]
    fn over_mpi(launch: &Launch, launcher: Launcher) -> Result<Self, LaunchError> {
        let mpi = Arc::new(crate::mpi::Mpi::connect(launch.timeout).map_err(LaunchError::Connect)?);
        // Under another MPI's launcher, each process would believe itself the whole job.
        let (started, joined) = (launch.ranks().world_size, mpi.ranks().world_size);
        if started != joined {
            return Err(LaunchError::Unjoined { launcher: launcher.name(), started, joined });
        }
        Ok(Self { mpi: Some(mpi.clone()), ..Self::over(mpi)? })
    }

    #[cfg(not(feature = "mpi"))]
    fn over_mpi(launch: &Launch, launcher: Launcher) -> Result<Self, LaunchError> {
        Err(missing("mpi", launch, launcher))
    }

    #[cfg(feature = "cuda")]
    fn over_nccl(
        launch: &Launch,
        launcher: Launcher,
        device: &Device,
        folder: &Path,
    ) -> Result<Self, LaunchError> {
        let has_mpi = launcher == Launcher::Mpirun && cfg!(feature = "mpi");
        let mpi_job = has_mpi.then(|| Self::over_mpi(launch, launcher)).transpose()?;
        let over = mpi_job.as_ref().map(|job| &*job.collective);
        let nccl = crate::nccl::Nccl::connect(device, launch, over, folder);
        let collective = Arc::new(nccl.map_err(LaunchError::Connect)?);
        match mpi_job {
            Some(mut job) => {
                job.collective = collective;
                Ok(job)
            }
            None => Self::over(collective),
        }
    }

    #[cfg(not(feature = "cuda"))]
    fn over_nccl(
        launch: &Launch,
        launcher: Launcher,
        _: &Device,
        _: &Path,
    ) -> Result<Self, LaunchError> {
        Err(missing("cuda", launch, launcher))
    }
}

#[cfg(not(all(feature = "mpi", feature = "cuda")))]
fn missing(feature: &'static str, launch: &Launch, launcher: Launcher) -> LaunchError {
    LaunchError::Feature { launcher: launcher.name(), ranks: launch.ranks().world_size, feature }
}
