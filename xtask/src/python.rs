//! The Python environment of the peers and the conformance tests, and tools that come as wheels.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use crate::workspace;

pub const SYSTEM: &str = if cfg!(windows) { "python" } else { "python3" };
const PIP_INSTALL: [&str; 5] = ["-m", "pip", "install", "--quiet", "--disable-pip-version-check"];

/// `RAILKIT_PYTHON`, or else an environment under `target/` with the pinned packages.
pub fn interpreter() -> Result<PathBuf> {
    if let Some(python) = std::env::var_os("RAILKIT_PYTHON").map(PathBuf::from) {
        // Tests run in their crates' folders. A bare name is left for `PATH` to find.
        return Ok(if python.is_file() { std::path::absolute(python)? } else { python });
    }
    let python = if cfg!(windows) { "Scripts/python.exe" } else { "bin/python" };
    let requirements = workspace::root().join("xtask/peers/requirements.txt");
    let folder = workspace::install("python", &fs::read_to_string(&requirements)?, |folder| {
        workspace::run(Command::new(SYSTEM).args(["-m", "venv"]).arg(folder))
            .context("Python 3.11 or later is needed, or RAILKIT_PYTHON")?;
        let mut pip = Command::new(folder.join(python));
        pip.args(PIP_INSTALL).args(["--no-compile", "--requirement"]).arg(&requirements);
        workspace::run(pip.stdout(std::io::stderr()))
    })?;
    Ok(folder.join(python))
}

/// The folder `target/NAME` with the files of these wheels, without their dependencies.
pub fn tools(name: &str, wheels: &[&str]) -> Result<PathBuf> {
    workspace::install(name, &wheels.join("\n"), |folder| {
        let mut pip = Command::new(SYSTEM);
        pip.args(PIP_INSTALL).args(["--no-deps", "--upgrade", "--target"]).arg(folder).args(wheels);
        workspace::run(&mut pip).context("Python 3 with pip is needed")
    })
}
