//! The `railkit` binary.

fn main() -> std::process::ExitCode {
    railkit::main(|_| Ok(()))
}
