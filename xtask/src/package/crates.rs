//! Packs every crate as for publishing, and compiles each from its package.

use std::fs;
use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::Value;

use crate::metadata::{Metadata, Package};
use crate::workspace;

const FIELDS: [&str; 6] =
    ["description", "license", "rust_version", "readme", "keywords", "categories"];
const LICENCES: [&str; 2] = ["LICENSE-APACHE", "LICENSE-MIT"];
/// Files that are compiled in: the crate, and how their names end.
const EMBEDDED: [(&str, &str); 2] = [("railkit-kernels", ".ptx"), ("railkit", ".yml")];

pub fn run() -> Result<()> {
    let mut published = Metadata::read(workspace::root())?.packages;
    published.retain(Package::is_published);
    let mut faults = Vec::new();
    for Package { name, other_fields, .. } in &published {
        let is_unset =
            |value: &Value| value.is_null() || value.as_array().is_some_and(Vec::is_empty);
        let unset = FIELDS.into_iter().filter(|field| is_unset(&other_fields[field]));
        faults.extend(unset.map(|field| format!("{name} has no `{field}`")));

        let mut list =
            workspace::cargo(&["package", "--quiet", "--list", "--allow-dirty", "--package", name]);
        let files = workspace::read(&mut list)?;
        let embedded = EMBEDDED.into_iter().filter(|&(owner, _)| owner == name).map(|(_, end)| end);
        for end in LICENCES.into_iter().chain(embedded) {
            if !files.lines().any(|file| file.ends_with(end)) {
                faults.push(format!("the package of {name} holds no {end} file"));
            }
        }
    }
    ensure!(faults.is_empty(), "{}", faults.join("\n"));
    let mut package = workspace::cargo(&["package", "--workspace", "--allow-dirty", "--no-verify"]);
    workspace::run(package.args(["--quiet", "--exclude=xtask", "--exclude=released-manual"]))?;
    check_unpacked(&published)
}

/// Cargo's own verification, without generating code, which takes most of its time.
fn check_unpacked(published: &[Package]) -> Result<()> {
    let packages = workspace::target().join("package");
    let folder = packages.join("unpacked");
    if folder.exists() {
        fs::remove_dir_all(&folder)?;
    }
    fs::create_dir_all(&folder)?;
    let mut manifest =
        "[workspace]\nresolver = '3'\nmembers = ['railkit*']\n[patch.crates-io]\n".to_owned();
    for Package { name, version, .. } in published {
        let stem = format!("{name}-{version}");
        // A package's files have a fixed date. With `-m` they get today's, so cargo sees changes.
        let mut unpack = Command::new("tar");
        workspace::run(
            unpack.arg("-xmzf").arg(packages.join(format!("{stem}.crate"))).current_dir(&folder),
        )?;
        manifest += &format!("{name}.path = '{stem}'\n");
    }
    fs::write(folder.join("Cargo.toml"), manifest)?;
    fs::copy(workspace::root().join("Cargo.lock"), folder.join("Cargo.lock"))?;
    // One crate a run, or cargo would lend it the features that the others ask for.
    for Package { name, .. } in published {
        let mut check = workspace::cargo(&["check", "--quiet", "--package", name, "--target-dir"]);
        check.arg(workspace::target()).current_dir(&folder);
        workspace::run(check.env("CARGO_PROFILE_DEV_DEBUG", "false"))?;
    }
    println!("{} crates compile from their packages", published.len());
    Ok(())
}
