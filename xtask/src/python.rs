//! The Python environment of the peers and the conformance tests.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use crate::workspace;

/// `RAILKIT_PYTHON`, or else an environment under `target/` with the pinned packages.
pub fn interpreter() -> Result<PathBuf> {
    if let Some(python) = std::env::var_os("RAILKIT_PYTHON").map(PathBuf::from) {
        // Tests run in their crates' folders. A bare name is left for `PATH` to find.
        return Ok(if python.is_file() { std::path::absolute(python)? } else { python });
    }
    let folder = workspace::target().join("python");
    let python = folder.join(if cfg!(windows) { "Scripts/python.exe" } else { "bin/python" });
    let requirements = workspace::root().join("xtask/peers/requirements.txt");
    let (wanted, installed) = (fs::read(&requirements)?, folder.join("requirements.txt"));

    fs::create_dir_all(&folder)?;
    let lock = File::create(folder.with_extension("lock"))?;
    lock.lock()?;
    if !python.exists() || fs::read(&installed).ok().as_ref() != Some(&wanted) {
        eprintln!("installing the Python peers into {}", folder.display());
        workspace::run(Command::new("python3").args(["-m", "venv"]).arg(&folder))
            .context("Python 3.11 or later is needed, or RAILKIT_PYTHON")?;
        let mut pip = Command::new(&python);
        pip.args([
            "-m",
            "pip",
            "install",
            "--quiet",
            "--no-compile",
            "--disable-pip-version-check",
        ]);
        workspace::run(pip.arg("--requirement").arg(&requirements).stdout(std::io::stderr()))?;
        // Written last, so that an interrupted install is tried again.
        fs::write(installed, wanted)?;
    }
    Ok(python)
}
