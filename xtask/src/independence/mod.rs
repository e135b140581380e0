//! Holds the workspace to `docs/architecture.md`.

mod cycles;
mod dependencies;
mod modules;
mod table;
#[cfg(test)]
mod tests;

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use self::modules::ModuleTree;
use self::table::Row;
use crate::metadata::{Metadata, Package};
use crate::workspace;

const PAGE: &str = "docs/architecture.md";

#[derive(clap::Args)]
pub struct Args {
    /// Only read the manifests and sources; do not build each crate alone
    #[arg(long)]
    no_build: bool,
}

pub fn run(args: Args) -> Result<()> {
    let root = workspace::root();
    let (rows, metadata) = (read_table(root)?, Metadata::read(root)?);
    let mut faults = faults(root, &rows, &metadata)?;
    for Row { name, .. } in &rows {
        if metadata.packages.iter().any(|package| package.name == *name) {
            println!("{name}: {} dependencies", dependencies::count(root, name, &[])?);
        }
    }
    if !args.no_build {
        faults.extend(small_crates(&rows, &metadata).flat_map(|small| build_alone(&small.name)));
    }
    ensure!(faults.is_empty(), "the workspace departs from {PAGE}:\n{}", faults.join("\n"));
    Ok(())
}

/// Everything that can be told without compiling.
fn faults(root: &Path, rows: &[Row], metadata: &Metadata) -> Result<Vec<String>> {
    let mut faults = table::check_order(rows, metadata);
    for package in &metadata.packages {
        let targets = package.targets.iter().filter(|target| target.is_shipped());
        let trees = targets.map(|target| ModuleTree::read(&target.src_path));
        let trees = trees.collect::<Result<Vec<_>>>()?;
        faults.extend(table::check_package(rows, metadata, package, &trees));
        let cycles = trees.iter().flat_map(|tree| cycles::find(tree, root));
        faults.extend(cycles.map(|cycle| format!("{}: {cycle}", package.name)));
        faults.extend(dependencies::check_limits(root, package)?);
    }
    for package in small_crates(rows, metadata) {
        faults.extend(dependencies::check_small_crate(root, package)?);
    }
    Ok(faults)
}

/// The crates that the table says use no other.
fn small_crates<'a>(rows: &[Row], metadata: &'a Metadata) -> impl Iterator<Item = &'a Package> {
    let is_small = |name: &str| rows.iter().any(|row| row.name == name && row.uses.is_empty());
    metadata.packages.iter().filter(move |package| is_small(&package.name))
}

/// One crate a run, or cargo would lend it the features that the others ask for.
fn build_alone(name: &str) -> Vec<String> {
    let fails = |features: &&str| {
        let mut check = workspace::cargo(&["clippy", "--quiet", "--package", name, features]);
        workspace::run(check.args(["--", "--deny=warnings"])).is_err()
    };
    let failed = ["--no-default-features", "--all-features"].into_iter().filter(fails);
    failed.map(|features| format!("{name} does not build cleanly with {features}")).collect()
}

fn read_table(root: &Path) -> Result<Vec<Row>> {
    let read = || table::parse(&fs::read_to_string(root.join(PAGE))?);
    read().with_context(|| format!("cannot read the table of crates in {PAGE}"))
}
