//! Checks the crates for the platforms that this machine is not.

mod sysroot;

use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::workspace;

const LINUX_ON_ARM: &str = "aarch64-unknown-linux-gnu";
const TARGETS: [&str; 3] = ["x86_64-pc-windows-msvc", "aarch64-apple-darwin", LINUX_ON_ARM];

const ARM_LINKER: &str = "aarch64-linux-gnu-gcc";
/// The processor of Graviton2, which lacks the later additions to the instruction set.
const ARM_EMULATOR: &str = "qemu-aarch64 -cpu neoverse-n1 -L /usr/aarch64-linux-gnu";
const SMALL_CRATES: [&str; 6] =
    ["config", "registry", "sampler", "optim-groups", "checkpoint", "kernels"];
/// These start their own program again, which the host's kernel cannot run.
const NOT_EMULATED: [&str; 2] = ["crashes::a_writer_killed", "crashes::a_full_disk"];
/// Each takes half a minute there, and none depends on the processor.
const SLOW: [&str; 3] = [
    "properties::a_mutated_file",
    "mistakes::limits_stop_deep_and_wide_configs",
    "plans::global_batches_ignore_the_ranks",
];

#[derive(clap::Subcommand)]
pub enum Args {
    /// Run clippy on every crate for Windows, macOS on Arm and Linux on Arm
    Check {
        /// Only these targets
        #[arg(value_parser = TARGETS)]
        targets: Vec<String>,
    },
    /// Run the tests of the six small crates for Linux on Arm, under qemu-user
    Test {
        /// Run only the tests whose names contain one of these
        filters: Vec<String>,
    },
}

pub fn run(args: Args) -> Result<()> {
    match args {
        Args::Check { targets } => {
            let wanted = |target: &&str| targets.is_empty() || targets.iter().any(|t| t == target);
            let failed = |target| check(target).err().map(|error| format!("{target}: {error:#}"));
            let failures: Vec<_> = TARGETS.into_iter().filter(wanted).filter_map(failed).collect();
            ensure!(failures.is_empty(), "{}", failures.join("\n"));
            Ok(())
        }
        Args::Test { filters } => test(&filters),
    }
}

fn check(target: &str) -> Result<()> {
    let mut clippy = cargo("clippy", target)?;
    clippy.args(["--workspace", "--exclude=xtask", "--exclude=released-manual"]);
    // The build script of `ring` only compiles C, for which the target's headers are not here. Any
    // value under its `links` name makes cargo skip the script.
    clippy.arg(format!("--config=target.{target}.ring_core_0_17_14_.skipped='yes'"));
    workspace::run(clippy.args(["--", "--deny=warnings"]))?;
    println!("{target}: every crate passes clippy");
    Ok(())
}

fn test(filters: &[String]) -> Result<()> {
    let mut tests = cargo("test", LINUX_ON_ARM)?;
    tests.args(["--tests", "--no-fail-fast"]);
    tests.args(SMALL_CRATES.map(|name| format!("--package=railkit-{name}")));
    tests.arg(format!("--config=target.{LINUX_ON_ARM}.linker='{ARM_LINKER}'"));
    tests.arg(format!("--config=target.{LINUX_ON_ARM}.runner='{ARM_EMULATOR}'"));
    let skipped = NOT_EMULATED.iter().chain(SLOW.iter().filter(|_| filters.is_empty()));
    tests.arg("--").args(skipped.flat_map(|name| ["--skip", name])).args(filters);
    workspace::run(&mut tests)
        .context("this needs qemu-user, gcc-aarch64-linux-gnu and libc6-dev-arm64-cross")
}

/// In a folder of its own, so that it can run beside other builds.
fn cargo(command: &str, target: &str) -> Result<Command> {
    let mut cargo = workspace::cargo(&[command, "--quiet", "--locked", "--target", target]);
    cargo.arg("--target-dir").arg(workspace::target().join("platforms"));
    // Only the tests on Arm link anything.
    if let Some(sysroot) = sysroot::provide(target, (target == LINUX_ON_ARM).then_some(ARM_LINKER))?
    {
        cargo.env("CARGO_ENCODED_RUSTFLAGS", format!("--sysroot={}", sysroot.display()));
    }
    Ok(cargo)
}
