//! Where the workspace is, and running commands in it.

use std::env;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask lies in the workspace")
}

/// Cargo's output folder, where the tasks also keep the tools that they install.
pub fn target() -> PathBuf {
    root().join(env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into()))
}

/// The folder `target/NAME`, which `fill` sets up unless it has done so for these `requirements`.
pub fn install(
    name: &str,
    requirements: &str,
    fill: impl FnOnce(&Path) -> Result<()>,
) -> Result<PathBuf> {
    let folder = target().join(name);
    let record = folder.join("requirements.txt");
    fs::create_dir_all(&folder)?;
    let lock = File::create(folder.with_added_extension("lock"))?;
    lock.lock()?;
    if !fs::read_to_string(&record).is_ok_and(|installed| installed == requirements) {
        eprintln!("setting up {}", folder.display());
        fill(&folder)?;
        // Written last, so that an interrupted install is tried again.
        fs::write(record, requirements)?;
    }
    Ok(folder)
}

/// A folder's files that end in `extension`, sorted.
pub fn files(folder: &Path, extension: &str) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder).with_context(|| folder.display().to_string())?;
    let mut paths = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.retain(|path| path.extension().is_some_and(|found| found == extension));
    paths.sort();
    Ok(paths)
}

/// `cargo WORDS` in the workspace.
pub fn cargo(words: &[&str]) -> Command {
    let mut cargo = command(env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.args(words);
    cargo
}

/// A program that may start cargo in the workspace.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.current_dir(root());
    // `cargo run` describes xtask in these. Build scripts that watch them would be run again.
    for (name, _) in env::vars_os() {
        let name = name.to_string_lossy();
        if name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_") {
            command.env_remove(&*name);
        }
    }
    command
}

/// Runs a command that must succeed.
pub fn run(command: &mut Command) -> Result<()> {
    let status = command.status().with_context(|| format!("cannot start {}", show(command)))?;
    ensure!(status.success(), "{} failed: {status}", show(command));
    Ok(())
}

/// The standard output of a command that must succeed.
pub fn read(command: &mut Command) -> Result<String> {
    let output = command.stderr(Stdio::inherit()).output();
    let output = output.with_context(|| format!("cannot start {}", show(command)))?;
    ensure!(output.status.success(), "{} failed: {}", show(command), output.status);
    Ok(String::from_utf8(output.stdout)?)
}

/// Runs a build, and returns a look-up of its programs by the names of their targets.
pub fn programs(cargo: &mut Command) -> Result<impl Fn(&str) -> Result<PathBuf> + use<>> {
    let output = read(cargo.arg("--message-format=json-render-diagnostics"))?;
    let messages: Vec<Value> = output.lines().flat_map(serde_json::from_str).collect();
    Ok(move |name: &str| {
        let mut named = messages.iter().filter(|message| message["target"]["name"] == name);
        let path = named.find_map(|message| message["executable"].as_str());
        path.map(PathBuf::from).with_context(|| format!("cargo built no program `{name}`"))
    })
}

pub fn show(command: &Command) -> String {
    let words = std::iter::once(command.get_program()).chain(command.get_args());
    format!("`{}`", words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" "))
}
