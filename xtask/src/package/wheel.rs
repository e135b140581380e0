//! Builds the wheel with maturin, and trains with it in a new environment outside the checkout.

use std::fs;
use std::process::Command;

use anyhow::{Result, bail};

use crate::{python, workspace};

const MATURIN: &str = "maturin==1.17.3";

pub fn run(profile: &str) -> Result<()> {
    // A wheel's name does not tell its profile, and an older wheel must not be the one that is tried.
    let folder = workspace::target().join("wheels").join(profile);
    if folder.exists() {
        fs::remove_dir_all(&folder)?;
    }
    let mut build = workspace::command(python::tools("maturin", &[MATURIN])?.join("bin/maturin"));
    build.args(["build", "--manifest-path=trainer/cli/Cargo.toml", "--profile", profile, "--out"]);
    workspace::run(build.arg(&folder))?;

    let [wheel] = &workspace::files(&folder, "whl")?[..] else {
        bail!("maturin did not leave exactly one wheel in {}", folder.display());
    };
    let script = workspace::root().join("xtask/try_wheel.py");
    workspace::run(Command::new(python::SYSTEM).arg(script).arg(wheel))?;
    println!("{}", wheel.display());
    Ok(())
}
