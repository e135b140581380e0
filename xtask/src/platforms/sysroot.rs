//! The standard library for another target, of exactly the compiler's version.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::workspace;

/// `None` if the toolchain has the target, as after `rustup target add`. Otherwise a sysroot under
/// `target/` with conda-forge's build, or with one from the sources where it has none of this version.
/// Without a `linker`, the latter serves for type checks only.
pub fn provide(target: &str, linker: Option<&str>) -> Result<Option<PathBuf>> {
    let rustc = |words: &[&str]| workspace::read(Command::new("rustc").args(words));
    if Path::new(rustc(&["--print=target-libdir", "--target", target])?.trim()).is_dir() {
        return Ok(None);
    }
    let version = rustc(&["--version"])?;
    let version = version.split(' ').nth(1).context("rustc names no version")?;
    let sysroot = workspace::install(&format!("sysroots/{target}"), version, |sysroot| {
        conda(&format!("rust-std-{target}=={version}"), sysroot).or_else(|_| {
            eprintln!("conda-forge gave no standard library {version} for {target}; compiling it");
            let package = format!("rust-src=={version}");
            let sources = workspace::install("sysroots/sources", version, |to| conda(&package, to))
                .with_context(|| {
                    format!("this needs micromamba, or `rustup target add {target}`")
                })?;
            compile(&sources, target, linker, sysroot)
        })
    })?;
    Ok(Some(sysroot))
}

fn conda(package: &str, prefix: &Path) -> Result<()> {
    fs::remove_dir_all(prefix)?;
    let mut create = Command::new("micromamba");
    create.args(["create", "--quiet", "--yes", "--override-channels", "--channel=conda-forge"]);
    workspace::read(create.args(["--no-deps", package, "--prefix"]).arg(prefix)).map(drop)
}

/// What cargo's unstable `-Zbuild-std` does, but once, and apart from the workspace's build.
fn compile(sources: &Path, target: &str, linker: Option<&str>, sysroot: &Path) -> Result<()> {
    let (command, extension) =
        if linker.is_some() { ("build", "rlib") } else { ("check", "rmeta") };
    let scratch = tempfile::tempdir_in(workspace::target())?;
    let mut cargo = workspace::cargo(&[command, "--quiet", "--locked", "--release"]);
    cargo
        .arg("--manifest-path")
        .arg(sources.join("lib/rustlib/src/rust/library/sysroot/Cargo.toml"));
    cargo.args(["--target", target, "--target-dir"]).arg(scratch.path());
    cargo.args(linker.map(|linker| format!("--config=target.{target}.linker='{linker}'")));
    cargo.env("RUSTC_BOOTSTRAP", "1").env("CARGO_PROFILE_RELEASE_OPT_LEVEL", "1");
    // The flag hides the library's own dependencies, and the variable sets them apart from ours.
    cargo.env("CARGO_ENCODED_RUSTFLAGS", "-Zforce-unstable-if-unmarked\x1f--cap-lints=allow");
    workspace::run(cargo.env("__CARGO_DEFAULT_LIB_METADATA", "sysroot"))?;

    let libraries = sysroot.join("lib/rustlib").join(target).join("lib");
    fs::create_dir_all(&libraries)?;
    for file in workspace::files(&scratch.path().join(target).join("release/deps"), extension)? {
        fs::rename(&file, libraries.join(file.file_name().unwrap_or_default()))?;
    }
    Ok(())
}
