//! The test programs that exercise a GPU, real or emulated.

use std::path::PathBuf;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::workspace;

/// Makes the tests that compare devices take the GPU. Its value is `real` or `emulated`.
pub const SWITCH: &str = "RAILKIT_TEST_GPU";

/// Test targets, and the arguments that pick their tests.
pub const TESTS: [(&str, &[&str]); 3] =
    [("parity", &[]), ("cuda", &["--ignored"]), ("gpu", &["--ignored"])];

/// Builds the tests and the binary, and returns a look-up of the programs by target name.
pub fn build(options: &[&str]) -> Result<impl Fn(&str) -> Result<PathBuf> + use<>> {
    // The whole workspace's features are those that `cargo test --workspace` has compiled already.
    let mut cargo = workspace::cargo(&["test", "--workspace", "--no-run"]);
    cargo.args(TESTS.iter().flat_map(|&(name, _)| ["--test", name])).args(options);
    let output = workspace::read(cargo.arg("--message-format=json-render-diagnostics"))?;
    let messages = output.lines().map(serde_json::from_str).collect::<Result<Vec<Value>, _>>()?;
    Ok(move |name: &str| {
        let mut named = messages.iter().filter(|message| message["target"]["name"] == name);
        let path = named.find_map(|message| message["executable"].as_str());
        path.map(PathBuf::from).with_context(|| format!("cargo built no program `{name}`"))
    })
}
