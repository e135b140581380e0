//! The released components, config keys, recipes and YAML examples.

use std::fs;

use crate::program::{errors, railkit};
use crate::{blocks, interface, record};

#[test]
fn every_component_key_and_recipe_is_still_known() {
    let folder = tempfile::tempdir().unwrap();
    let known = interface::keys(&|| railkit(folder.path()));
    let mut unknown = record::promised("keys.txt");
    unknown.retain(|line| !known.contains(line));
    assert!(unknown.is_empty(), "no longer known: {unknown:#?}");
}

/// A fragment of the manual, as a whole config.
fn completed(place: &str, fragment: &str) -> String {
    let parents: &[&str] = match place.split(':').next() {
        Some("docs/checkpoints.md") => &["tuning_rules"],
        Some("docs/transforms.md") => &["train_dataloader", "dataset"],
        _ => &[],
    };
    let nest = |text: String, key| format!("{key}:\n  {}\n", text.trim().replace('\n', "\n  "));
    let text = parents.iter().rev().fold(fragment.to_owned(), nest);
    let include = "__include__: ['builtin:centernet_r18.yml']\n";
    if text.contains("__include__") { text } else { format!("{include}{text}") }
}

#[test]
fn every_config_still_passes_the_check() {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir_all(folder.path().join("datasets/birds")).unwrap();
    let mut entries = Vec::new();
    for block in blocks::current("yaml") {
        let (file, text) = match block.place.contains(':') {
            true => (block.place.replace(':', "-") + ".yml", completed(&block.place, &block.text)),
            false => (block.place, block.text),
        };
        let path = folder.path().join(&file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
        entries.extend((!file.contains("/include/")).then_some(file));
    }
    for file in entries {
        let mut command = railkit(folder.path());
        if let Some(stem) = file.strip_suffix("own_binary.yml") {
            command.env("EXAMPLE", format!("{stem}own_binary.rs"));
        }
        let output = command.args(["config", "check", &file]).output().unwrap();
        assert!(output.status.success(), "{file}: {}", errors(&output));
    }
}
