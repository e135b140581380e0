//! Manners in a shell.

use std::path::Path;

use crate::binary::{fails, railkit, succeeds};

#[test]
fn version_help_and_completions() {
    let here = Path::new(".");
    assert!(succeeds(here, &["--version"]).contains(env!("CARGO_PKG_VERSION")));
    assert!(succeeds(here, &["--help"]).contains("railkit train -c shapes"));
    assert!(succeeds(here, &["completions", "bash"]).contains("predict"));
    assert!(fails(here, &["trian"]).contains("train"));
}

#[test]
fn a_closed_pipe_is_no_error() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = railkit(Path::new("."), &["completions", "zsh"]).stdout(writer).output().unwrap();
    assert!(output.status.success());
    assert!(output.stderr.is_empty());
}
