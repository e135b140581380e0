//! The page's table of crates, against the manifests and the sources.

use anyhow::{Context, Result, bail};

use super::modules::ModuleTree;
use crate::metadata::{Dependency, Metadata, Package};

const HEADER: [&str; 3] = ["folder", "crate", "uses"];
/// The column `uses` leaves it out.
const PREFIX: &str = "railkit-";
const OPTIONAL: &str = " (optional)";

pub struct Row {
    pub folder: String,
    pub name: String,
    pub uses: Vec<Use>,
}

pub struct Use {
    name: String,
    is_optional: bool,
}

pub fn parse(page: &str) -> Result<Vec<Row>> {
    let mut lines = page.lines().skip_while(|line| !cells(line).starts_with(&HEADER));
    lines.next().with_context(|| format!("no table begins with the columns {HEADER:?}"))?;
    lines.skip(1).take_while(|line| line.starts_with('|')).map(parse_row).collect()
}

fn cells(line: &str) -> Vec<&str> {
    line.split('|').skip(1).map(|cell| cell.trim().trim_matches('`')).collect()
}

fn parse_row(line: &str) -> Result<Row> {
    let [folder, name, uses, ..] = cells(line)[..] else { bail!("too few columns in: {line}") };
    let uses = uses.split(',').map(str::trim).filter(|&word| word != "nothing").map(|word| Use {
        name: format!("{PREFIX}{}", word.trim_end_matches(OPTIONAL)),
        is_optional: word.ends_with(OPTIONAL),
    });
    Ok(Row { folder: folder.to_owned(), name: name.to_owned(), uses: uses.collect() })
}

/// Each row is a crate of the workspace, and uses only crates above it.
pub fn check_order(rows: &[Row], metadata: &Metadata) -> Vec<String> {
    let mut faults = Vec::new();
    for (at, Row { name, uses, .. }) in rows.iter().enumerate() {
        if !metadata.packages.iter().any(|package| package.name == *name) {
            faults.push(format!("the table lists {name}, which is not in the workspace"));
        }
        for used in uses.iter().filter(|used| !rows[..at].iter().any(|row| row.name == used.name)) {
            faults.push(format!("the table lets {name} use {}, which is not above it", used.name));
        }
    }
    faults
}

/// A published package has a row, which lists exactly the workspace's crates that it uses.
pub fn check_package(
    rows: &[Row],
    metadata: &Metadata,
    package: &Package,
    sources: &[ModuleTree],
) -> Vec<String> {
    let name = &package.name;
    let Some(row) = rows.iter().find(|row| name == &row.name) else {
        return Vec::from_iter(package.is_published().then(|| format!("the table lacks {name}")));
    };
    let mut faults = Vec::new();
    if package.manifest_path != metadata.workspace_root.join(&row.folder).join("Cargo.toml") {
        faults.push(format!("{name} is not in {}, where the table has it", row.folder));
    }
    let is_own = |dependency: &&Dependency| {
        dependency.kind.as_deref() != Some("dev")
            && metadata.packages.iter().any(|other| other.name == dependency.name)
    };
    let declared: Vec<_> = package.dependencies.iter().filter(is_own).collect();
    for Dependency { name: other, .. } in &declared {
        if !row.uses.iter().any(|listed| listed.name == *other) {
            faults.push(format!("{name} depends on {other}, which its row lacks"));
        }
    }
    for Use { name: other, is_optional } in &row.uses {
        let Some(dependency) = declared.iter().find(|dependency| dependency.name == *other) else {
            faults.push(format!("{name} does not depend on {other}, which its row lists"));
            continue;
        };
        let in_code = dependency.rename.as_ref().unwrap_or(other).replace('-', "_");
        if !sources.iter().any(|tree| tree.names_crate(&in_code)) {
            faults.push(format!("{name} depends on {other}, but its code never names it"));
        }
        if dependency.optional != *is_optional {
            let kind = if dependency.optional { "an optional" } else { "a required" };
            faults.push(format!("{other} is {kind} dependency of {name}, against its row"));
        }
    }
    faults
}
