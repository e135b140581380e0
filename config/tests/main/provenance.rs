use railkit_config::{Config, Dialect};

use crate::{load, with_files};

fn config(overrides: &[&str]) -> Config {
    let loader = with_files(&[
        ("base.yml", "opt:\n  groups:\n  - lr: 1\n  weight_decy: 0.05\n"),
        ("entry.yml", "__include__: [base.yml]\nopt:\n  groups:\n  - lr: 2\n"),
    ]);
    loader.overrides(overrides.iter().copied()).load("builtin:entry.yml").unwrap()
}

#[test]
fn the_chain_reaches_into_lists_that_were_replaced() {
    let mut config = config(&["opt.groups+={lr: 7}", "opt.groups.0.lr=3"]);
    config.set("opt.groups.0.lr", 4, "--lr").unwrap();
    let expected = "\
opt.groups.0.lr = 4
  set at --lr `opt.groups.0.lr=4`
  was 3 at command line `opt.groups.0.lr=3`
  was 2 at builtin:entry.yml:4
  was 1 at builtin:base.yml:3";
    assert_eq!(config.explain("opt.groups.0.lr").unwrap()[0].to_string(), expected);
    assert_eq!(config.explain("opt.groups").unwrap()[1].current.location.file(), None);
    assert_eq!(config.explain("opt").unwrap().len(), 3);
    assert!(
        config.explain("opt.group").unwrap_err().to_string().contains("did you mean `groups`?")
    );
}

#[test]
fn the_chain_passes_through_an_interpolation() {
    let config = load(Dialect::Hydra, "a: 1\nb: ${a}", &[]).unwrap();
    assert_eq!(
        config.explain("b").unwrap()[0].to_string(),
        "b = 1\n  set at <text>:1\n  was '${a}' at <text>:2"
    );
}

#[test]
fn a_key_path_becomes_a_snippet() {
    let report = config(&[]).report("opt.weight_decy", "unknown key `weight_decy` for AdamW");
    let expected = "\
unknown key `weight_decy` for AdamW
 --> builtin:base.yml:4:3
  |
4 |   weight_decy: 0.05
  |   ^^^^^^^^^^^ did you mean `weight_decay`?";
    assert_eq!(report.at_key().hint("did you mean `weight_decay`?").to_string(), expected);
    assert_eq!(config(&[]).report("opt.absent", "").location().unwrap().line(), 1);
    assert_eq!(config(&[]).report("absent", "no place").to_string(), "no place");
}

#[test]
fn a_diff_lists_changed_removed_and_added_keys() {
    let changes =
        config(&[]).diff(&config(&["opt.groups.0.lr=2.0", "~opt.weight_decy", "x.y=[1]"]));
    assert_eq!(
        Vec::from_iter(changes.iter().map(ToString::to_string)),
        ["~ opt.groups.0.lr: 2 -> 2.0", "- opt.weight_decy: 0.05", "+ x: {y: [1]}"]
    );
}

#[test]
fn the_later_of_two_keys_follows_the_layers() {
    let loader = crate::with_files(&[("a.yml", "a: 1\nb: 1"), ("b.yml", "b: 2")]);
    for (text, words, a_is_later) in [
        ("a: 1\nb: 1", &[][..], false),
        ("b: 1\na: 1", &[], true),
        ("a: 1", &[], true),
        ("a: 3\n__include__: ['builtin:a.yml']", &[], true),
        ("__include__: ['builtin:a.yml']", &["a=1"], true),
        ("__include__: ['builtin:a.yml']", &["a=4", "b=4"], false),
        ("a: 3\n__include__: ['builtin:b.yml']", &["b=4", "a=4"], true),
        ("defaults: [_self_, b]\na: 3", &[], false),
        ("defaults: [b]\na: ${b}", &[], true),
    ] {
        let loader = loader.clone().embed("b.yaml", "b: 2").embed("entry.yml", text);
        let mut config = loader.overrides(words.to_vec()).load("builtin:entry.yml").unwrap();
        assert_eq!(config.is_later("a", "b"), a_is_later, "{text} {words:?}");
        assert_eq!(config.is_later("b", "a"), !a_is_later, "{text} {words:?}");
        config.set("b", 5, "--b").unwrap();
        assert!(config.resolved().unwrap().is_later("b", "a"));
    }
}

#[test]
fn a_group_after_self_is_later_than_the_entry() {
    let loader = with_files(&[
        ("entry.yaml", "defaults: [_self_, {trial: long}]\na: 1"),
        ("trial/long.yaml", "# @package _global_\nb: 2"),
    ]);
    assert!(loader.load("builtin:entry.yaml").unwrap().is_later("b", "a"));
}
