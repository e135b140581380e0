//! Packs every crate as for publishing, and builds each from its package.

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::workspace;

const FIELDS: [&str; 6] =
    ["description", "license", "rust_version", "readme", "keywords", "categories"];
const LICENCES: [&str; 2] = ["LICENSE-APACHE", "LICENSE-MIT"];
/// Files that are compiled in: the crate, and how their names end.
const EMBEDDED: [(&str, &str); 2] = [("railkit-kernels", ".ptx"), ("railkit", ".yml")];

pub fn run() -> Result<()> {
    let metadata =
        workspace::read(&mut workspace::cargo(&["metadata", "--no-deps", "--format-version=1"]))?;
    let metadata: Value = serde_json::from_str(&metadata)?;
    let packages = metadata["packages"].as_array().context("cargo listed no packages")?;
    let mut faults = Vec::new();
    for package in packages.iter().filter(|package| package["publish"].is_null()) {
        let name = package["name"].as_str().context("a package has no name")?;
        let is_unset =
            |value: &Value| value.is_null() || value.as_array().is_some_and(Vec::is_empty);
        let unset = FIELDS.into_iter().filter(|field| is_unset(&package[field]));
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
    let mut package = workspace::cargo(&["package", "--workspace", "--allow-dirty"]);
    package.args(["--exclude=xtask", "--exclude=released-manual"]);
    // The packages are built without the workspace's profiles.
    workspace::run(package.env("CARGO_PROFILE_DEV_DEBUG", "false"))
}
