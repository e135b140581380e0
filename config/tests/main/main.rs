//! The crate, used through its public interface.

mod bad_input;
mod dialects;
mod environment;
mod hydra_block;
mod interpolation;
mod overrides;
mod properties;
mod provenance;
mod typed;

use railkit_config::{Config, Dialect, Error, Loader};

/// A loader that has these files embedded.
fn with_files(files: &[(&str, &str)]) -> Loader {
    files.iter().fold(Loader::new(), |loader, &(name, text)| loader.embed(name, text))
}

fn load(dialect: Dialect, text: &str, overrides: &[&str]) -> Result<Config, Error> {
    Loader::new().dialect(dialect).overrides(overrides.iter().copied()).load_str(text)
}

#[track_caller]
fn assert_mentions(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    assert!(parts.iter().all(|part| text.contains(part)), "expected {parts:?} in:\n{text}");
}
