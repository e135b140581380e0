//! The binary as a job of real MPI processes.
#![cfg(feature = "mpi")]

mod agreement;
mod failures;
mod hosts;
mod project;
mod slurm;
