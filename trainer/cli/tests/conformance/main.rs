//! The binary and its components on real configs and data.

mod create;
mod readers;

/// A path in the shared folder.
fn shared(name: &str) -> std::path::PathBuf {
    std::path::Path::new(&std::env::var_os("RAILKIT_SHARED").expect("RAILKIT_SHARED is set"))
        .join(name)
}
