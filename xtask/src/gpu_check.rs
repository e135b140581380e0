//! Packs one folder that tests and times the CUDA path on a machine with no Rust and no network.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};

use crate::{gpu_tests, workspace};

const LARGEST_FOLDER: u64 = 50_000_000;
const SCRIPTS: [&str; 4] = [
    "xtask/gpu_check.py",
    "xtask/peers/bench_gpu.py",
    "xtask/peers/torch_rtdetr.py",
    "xtask/peers/torch_set_loss.py",
];

#[derive(clap::Args)]
pub struct Args {
    /// The folder to fill [default: target/gpu-check]
    #[arg(long, value_name = "DIR")]
    output_dir: Option<PathBuf>,
    /// Cargo's profile; `dev` is quicker to build, but is too large and too slow to measure
    #[arg(long, default_value = "release")]
    profile: String,
}

pub fn run(args: Args) -> Result<()> {
    let folder = args.output_dir.unwrap_or_else(|| workspace::target().join("gpu-check"));
    let names = gpu_tests::TESTS.map(|(name, _)| name);
    let built = gpu_tests::build(&["--profile", &args.profile, "--bench", "gpu_speed"])?;
    fs::create_dir_all(&folder)?;
    // Each program embeds the kernels, so the test programs travel as one archive.
    let (scratch, tests) = (tempfile::tempdir()?, [&names[..], &["gpu_speed"]].concat());
    let [binary, archive] = ["railkit", "tests.tar.gz"].map(|name| folder.join(name));
    workspace::run(Command::new("strip").arg("-o").arg(&binary).arg(built("railkit")?))?;
    for name in &tests {
        workspace::run(
            Command::new("strip").arg("-o").arg(scratch.path().join(name)).arg(built(name)?),
        )?;
    }
    workspace::run(
        Command::new("tar").arg("-czf").arg(&archive).arg("-C").arg(scratch.path()).args(tests),
    )?;
    let mut bytes = fs::metadata(binary)?.len() + fs::metadata(archive)?.len();
    for script in SCRIPTS.map(Path::new) {
        let packed = folder.join(script.file_name().unwrap_or_default());
        bytes += fs::copy(workspace::root().join(script), packed)?;
    }
    let (megabytes, folder) = (bytes / 1_000_000, folder.display());
    let fits = bytes < LARGEST_FOLDER || args.profile == "dev";
    ensure!(fits, "{folder} has {megabytes} MB, but must stay under 50");
    println!("{folder} ({megabytes} MB): copy it to a GPU machine, and run `python3 gpu_check.py`");
    Ok(())
}
