//! Keeps the promise that each small crate can be picked alone.

use anyhow::{Result, ensure};

use crate::workspace;

const SMALL_CRATES: [&str; 6] = [
    "railkit-config",
    "railkit-registry",
    "railkit-sampler",
    "railkit-optim-groups",
    "railkit-checkpoint",
    "railkit-kernels",
];

/// The workspace's own crates and the tensor frameworks, each with the crates named `NAME-...`.
const FORBIDDEN: [&str; 7] = ["railkit", "candle", "burn", "tch", "torch", "dfdx", "ort"];

pub fn run() -> Result<()> {
    let mut faults = Vec::new();
    for name in SMALL_CRATES {
        let all = dependencies(name, &["--all-features", "--edges=normal,build,dev"])?;
        for dependency in all.iter().filter(|dependency| is_forbidden(dependency)) {
            faults.push(format!("{name} depends on {dependency}"));
        }
        // One crate a run, or cargo would lend it the features that the others ask for.
        for features in ["--no-default-features", "--all-features"] {
            let mut check = workspace::cargo(&["clippy", "--quiet", "--package", name, features]);
            if workspace::run(check.args(["--", "--deny=warnings"])).is_err() {
                faults.push(format!("{name} does not build cleanly with {features}"));
            }
        }
        println!("{name}: {} dependencies", dependencies(name, &["--edges=normal,build"])?.len());
    }
    ensure!(faults.is_empty(), "{}", faults.join("\n"));
    Ok(())
}

/// The crates below `name`, direct or not.
fn dependencies(name: &str, flags: &[&str]) -> Result<Vec<String>> {
    let mut tree = workspace::cargo(&["tree", "--quiet", "--prefix=none", "--package", name]);
    let tree = workspace::read(tree.args(flags))?;
    let names = tree.lines().filter_map(|line| line.split_whitespace().next());
    let mut names: Vec<String> = names.filter(|&other| other != name).map(String::from).collect();
    names.sort();
    names.dedup();
    Ok(names)
}

fn is_forbidden(name: &str) -> bool {
    name.split('-').next().is_some_and(|family| FORBIDDEN.contains(&family))
}

#[test]
fn own_crates_and_frameworks_are_forbidden() {
    assert!(["railkit", "railkit-nn", "candle-core", "torch-sys"].into_iter().all(is_forbidden));
    assert!(!["serde", "portable-atomic", "cudarc"].into_iter().any(is_forbidden));
}
