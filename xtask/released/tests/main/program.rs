//! Starting today's `railkit`, or an example that is built on today's crates.

use std::path::Path;
use std::process::{Command, Output};

/// The program of `src/main.rs`, offline and in `folder`.
pub fn railkit(folder: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_released-example"));
    command.current_dir(folder).env_remove("EXAMPLE");
    command.env("HF_HUB_OFFLINE", "1").env("HF_HOME", folder.join("hub"));
    command
}

pub fn errors(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into()
}

/// The standard output of a command that must succeed.
pub fn succeeds(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", errors(&output));
    String::from_utf8(output.stdout).unwrap()
}
