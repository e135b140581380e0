//! No text makes a dialect panic, every error prints, and whatever loads is saved and loads back.
//!
//! The input is a file, then overrides, with a form feed before each override.

#![no_main]

use railkit_config::{Dialect, Error, Loader};

libfuzzer_sys::fuzz_target!(|input: &str| {
    let mut parts = input.split('\x0c');
    let text = parts.next().unwrap_or_default();
    let loader = Loader::new().env([("A", "1")]).overrides(parts);
    let loader = loader.embed("a.yaml", text).embed("g/b.yaml", "x: {y: 1}");
    for dialect in
        [Dialect::RtDetr, Dialect::PpDet, Dialect::Lavis, Dialect::Hydra, Dialect::OmegaConf]
    {
        if let Err(error) = exercise(&loader.clone().dialect(dialect)) {
            let _ = error.to_string();
        }
    }
});

fn exercise(loader: &Loader) -> Result<(), Error> {
    let config = loader.load("builtin:a.yaml")?;
    match Loader::new().skip_validation().load_str(&config.to_yaml()) {
        Ok(again) => assert_eq!(again.to_exact_json(), config.to_exact_json()),
        // Saving writes out what aliases shared.
        Err(Error::Limit(_)) => {}
        Err(error) => panic!("a saved config does not load: {error}"),
    }
    config.warnings().iter().for_each(|warning| drop(warning.to_string()));
    config.environment_keys().iter().for_each(|key| assert!(config.contains(key)));
    drop(config.concealed().to_yaml());
    config.explain("")?.iter().for_each(|story| drop(story.to_string()));
    config.get::<serde_json::Value>("").map(drop)
}
