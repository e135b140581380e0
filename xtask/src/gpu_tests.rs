//! The test programs that exercise a GPU, real or emulated.

use std::path::PathBuf;

use anyhow::Result;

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
    workspace::programs(&mut cargo)
}
