//! `cargo xtask`: the checks and measurements that need more than `cargo test`.

mod bench;
mod cluster;
mod conformance;
mod emulate;
mod gpu_check;
mod gpu_tests;
mod independence;
mod metadata;
mod nvrtc;
mod package;
mod platforms;
mod ptx;
mod python;
mod semver;
mod toolkit;
mod workspace;

use clap::Parser;

/// Conformance, benchmark and release tasks of the railkit workspace.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Compare every crate with the results of the Python frameworks
    Conformance(conformance::Args),
    /// Time railkit and its Python peers, interleaved
    Bench(bench::Args),
    /// Print the results of `bench --json` as an SVG chart
    Chart(bench::chart::Args),
    /// Compile the CUDA sources to the committed PTX, and check that nothing spills
    Ptx(ptx::Args),
    /// Test the CUDA path on an emulated GPU, under AddressSanitizer
    Emulate(emulate::Args),
    /// Pack a folder that tests and times the CUDA path on a machine with a GPU
    GpuCheck(gpu_check::Args),
    /// Test jobs on two and four hosts, which are network namespaces
    Hosts,
    /// Test the manual's batch script under a Slurm of one node
    Slurm,
    /// Check the crates' dependencies and modules against docs/architecture.md
    Independence(independence::Args),
    /// Check the crates for Windows, macOS and Arm
    #[command(subcommand)]
    Platforms(platforms::Args),
    /// Check every crate's package, and train with the Python wheel in a new environment
    Package(package::Args),
    /// Check the public interfaces against those of an earlier commit
    Semver(semver::Args),
    /// Set up the Python environment of the peers and print its interpreter
    Python,
}

fn main() -> anyhow::Result<()> {
    match Task::parse() {
        Task::Conformance(args) => conformance::run(args),
        Task::Bench(args) => bench::run(args),
        Task::Chart(args) => bench::chart::run(args),
        Task::Ptx(args) => ptx::run(args),
        Task::Emulate(args) => emulate::run(args),
        Task::GpuCheck(args) => gpu_check::run(args),
        Task::Hosts => cluster::hosts(),
        Task::Slurm => cluster::slurm(),
        Task::Independence(args) => independence::run(args),
        Task::Platforms(args) => platforms::run(args),
        Task::Package(args) => package::run(args),
        Task::Semver(args) => semver::run(args),
        Task::Python => python::interpreter().map(|python| println!("{}", python.display())),
    }
}
