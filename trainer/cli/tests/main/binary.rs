//! Starting the binary.

use std::{path::Path, process::Command};

/// `railkit WORDS` in `folder`, offline.
pub fn railkit(folder: &Path, words: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_railkit"));
    command.current_dir(folder).args(words).env("HF_HUB_OFFLINE", "1");
    command.env("HF_HOME", folder.join("hub"));
    command
}

/// The standard output of a command that must succeed.
pub fn succeeds(folder: &Path, words: &[&str]) -> String {
    let output = railkit(folder, words).output().unwrap();
    assert!(output.status.success(), "{words:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// The standard error of a command that must fail, and not by a panic.
pub fn fails(folder: &Path, words: &[&str]) -> String {
    let output = railkit(folder, words).output().unwrap();
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert!(matches!(output.status.code(), Some(1 | 2)), "{words:?}: {}: {stderr}", output.status);
    stderr
}
