//! Runs the ignored tests of every crate's `conformance` target.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use crate::{python, workspace};

#[derive(clap::Args)]
pub struct Args {
    /// The folder that holds `corpus/` and `data/`
    shared: PathBuf,
    /// Run only the tests whose names contain one of these
    filters: Vec<String>,
}

pub fn run(args: Args) -> Result<()> {
    let shared = args.shared.canonicalize();
    let shared = shared.with_context(|| format!("cannot open {}", args.shared.display()))?;
    ensure!(shared.join("corpus").is_dir(), "{} holds no `corpus` folder", shared.display());

    // `--workspace` unifies features as the plain test run does, so the two share one build.
    let mut tests = workspace::cargo(&["test", "--workspace", "--no-fail-fast"]);
    tests.args(["--test", "conformance", "--", "--ignored", "--show-output"]).args(args.filters);
    tests.env("RAILKIT_SHARED", shared);

    // Without Python the tests that need it fail, but the others still report.
    let python = python::interpreter();
    if let Ok(python) = &python {
        tests.env("RAILKIT_PYTHON", python);
    }
    let outcome = workspace::run(&mut tests);
    python.and(outcome)
}
