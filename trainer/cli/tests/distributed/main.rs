//! The binary as a job of real MPI processes on loopback.
#![cfg(feature = "mpi")]

mod agreement;
mod failures;
mod project;
