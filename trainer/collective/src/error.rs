use crate::BoxError;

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
