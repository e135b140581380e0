//! Runs cargo-semver-checks, which it installs under `target/` if cargo does not have it.

use std::process::{Command, Stdio};

use anyhow::{Context, Result};

use crate::workspace;

#[derive(clap::Args)]
pub struct Args {
    /// The commit or tag whose interfaces must still hold
    baseline: String,
    /// Check only these crates
    #[arg(short, long)]
    package: Vec<String>,
}

pub fn run(args: Args) -> Result<()> {
    let mut find = Command::new("git");
    find.current_dir(workspace::root()).args([
        "rev-parse",
        "--verify",
        "--quiet",
        "--end-of-options",
    ]);
    let commit = workspace::read(find.arg(format!("{}^{{commit}}", args.baseline)))
        .with_context(|| format!("`{}` is not a commit", args.baseline))?;

    let mut check = checker()?;
    check.args(["--baseline-rev", commit.trim()]);
    if args.package.is_empty() {
        check.arg("--workspace");
    }
    workspace::run(check.args(args.package.iter().flat_map(|name| ["--package", name])))
}

fn checker() -> Result<Command> {
    let mut probe = workspace::cargo(&["semver-checks", "--version"]);
    if workspace::run(probe.stdout(Stdio::null()).stderr(Stdio::null())).is_ok() {
        return Ok(workspace::cargo(&["semver-checks"]));
    }
    let tools = workspace::target().join("tools");
    let program =
        tools.join("bin/cargo-semver-checks").with_extension(std::env::consts::EXE_EXTENSION);
    if !program.exists() {
        let mut install =
            workspace::cargo(&["install", "--locked", "cargo-semver-checks", "--root"]);
        workspace::run(install.arg(&tools))?;
    }
    let mut command = Command::new(program);
    command.current_dir(workspace::root()).arg("semver-checks");
    Ok(command)
}
