//! What a crate brings into its user's build, directly or not.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::Result;

use crate::metadata::Package;
use crate::workspace;

/// The workspace's own crates and the tensor frameworks, each with the crates named `NAME-...`.
const NOT_IN_SMALL_CRATES: [&str; 7] = ["railkit", "candle", "burn", "tch", "torch", "dfdx", "ort"];

/// A command line, a terminal, untyped errors, HTTP clients and the training loop.
const NOT_IN_PREDICT: [&str; 11] = [
    "clap",
    "indicatif",
    "anyhow",
    "attohttpc",
    "curl",
    "hyper",
    "isahc",
    "minreq",
    "reqwest",
    "ureq",
    "railkit-trainer",
];

const MOST_FOR_SAFETENSORS: usize = 25;

/// Cargo builds a crate once for the whole program, so these features change how its other users'
/// code behaves. Each is a crate, and how the feature's name begins.
const GLOBAL_FEATURES: [(&str, &str); 11] = [
    ("serde_json", "preserve_order"),
    ("serde_json", "arbitrary_precision"),
    ("serde_json", "float_roundtrip"),
    ("schemars", "preserve_order"),
    ("toml", "preserve_order"),
    ("log", "max_level_"),
    ("log", "release_max_level_"),
    ("tracing", "max_level_"),
    ("tracing", "release_max_level_"),
    ("tracing", "log"),
    ("prost", "no-recursion-limit"),
];

/// The promises that single crates make.
pub fn check_limits(root: &Path, package: &Package) -> Result<Vec<String>> {
    let name = package.name.as_str();
    Ok(match name {
        "railkit-predict" => {
            let all = tree(root, name, &["--edges=normal,build"])?;
            let found = all.keys().filter(|other| is_among(other, &NOT_IN_PREDICT));
            found.map(|other| format!("{name} pulls in {other} by default")).collect()
        }
        "railkit-checkpoint" => {
            let count = count(root, name, &["--no-default-features"])?;
            Vec::from_iter((count > MOST_FOR_SAFETENSORS).then(|| {
                format!(
                    "{name} has {count} dependencies with safetensors alone; the limit is \
                     {MOST_FOR_SAFETENSORS}"
                )
            }))
        }
        _ => Vec::new(),
    })
}

/// A small crate stands alone, even in its tests, and leaves its user's other code as it was.
pub fn check_small_crate(root: &Path, package: &Package) -> Result<Vec<String>> {
    let name = package.name.as_str();
    let all = tree(root, name, &["--all-features", "--edges=normal,build,dev"])?;
    let found = all.keys().filter(|other| is_among(other, &NOT_IN_SMALL_CRATES));
    let mut faults: Vec<_> = found.map(|other| format!("{name} pulls in {other}")).collect();

    // A user asks for such a feature by turning on one of the same name.
    let asks = |own: &str| GLOBAL_FEATURES.iter().any(|(_, it)| own.replace('-', "_") == *it);
    let others = package.features.keys().map(String::as_str).filter(|own| !asks(own));
    let others = format!("--features={}", others.collect::<Vec<_>>().join(","));
    for (other, features) in tree(root, name, &["--edges=normal,no-proc-macro", &others])? {
        let is_global = |feature: &&String| {
            GLOBAL_FEATURES.iter().any(|&(of, start)| of == other && feature.starts_with(start))
        };
        let found = features.iter().filter(is_global);
        faults.extend(found.map(|feature| format!("{name} turns on {other}/{feature} unasked")));
    }
    Ok(faults)
}

/// The number of other crates that a user of `name` compiles.
pub fn count(root: &Path, name: &str, flags: &[&str]) -> Result<usize> {
    Ok(tree(root, name, &[&["--edges=normal,build"], flags].concat())?.len())
}

/// The crates below `name` with their features, when nothing else is built.
fn tree(root: &Path, name: &str, flags: &[&str]) -> Result<BTreeMap<String, BTreeSet<String>>> {
    let mut tree = workspace::cargo(&["tree", "--quiet", "--prefix=none", "--format={f}|{p}"]);
    let lines = workspace::read(tree.current_dir(root).args(["--package", name]).args(flags))?;
    let mut crates = BTreeMap::<_, BTreeSet<_>>::new();
    for (features, package) in lines.lines().filter_map(|line| line.split_once('|')) {
        let other = package.split(' ').next().unwrap_or(package);
        crates.entry(other.to_owned()).or_default().extend(features.split(',').map(String::from));
    }
    crates.remove(name);
    Ok(crates)
}

fn is_among(name: &str, families: &[&str]) -> bool {
    let mut rests = families.iter().filter_map(|family| name.strip_prefix(family));
    rests.any(|rest| rest.is_empty() || rest.starts_with(['-', '_']))
}
