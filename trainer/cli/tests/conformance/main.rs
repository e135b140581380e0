//! The binary and its components on real configs and data.

mod create;
mod detr;
mod readers;
mod rtdetr;
mod video;

/// A path in the shared folder.
fn shared(name: &str) -> std::path::PathBuf {
    std::path::Path::new(&std::env::var_os("RAILKIT_SHARED").expect("RAILKIT_SHARED is set"))
        .join(name)
}

/// The standard output of a command that must succeed.
fn output(command: &mut std::process::Command) -> Vec<u8> {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

/// Runs the binary in `folder`, with the words of `line` and then `last`.
fn railkit(folder: &std::path::Path, line: &str, last: &std::path::Path) -> Vec<u8> {
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_railkit"));
    output(command.current_dir(folder).args(line.split(' ')).arg(last))
}
