use railkit_config::Dialect;
use serde_json::{Value, json};

use crate::{assert_mentions, load};

const TEXT: &str = "
opt:
  groups: [{pattern: old, lr: 1}, {pattern: other}]
  steps: [5]
  kind: {type: Adam, eps: 1}
";

#[test]
fn each_action_changes_only_what_it_names() {
    let cases: [(&[&str], &str, Value); 11] = [
        (
            &["opt.groups.0.lr=2"],
            "groups",
            json!([{"pattern": "old", "lr": 2}, {"pattern": "other"}]),
        ),
        (
            &["~opt.groups[0]", "opt.groups[-1].lr=2"],
            "groups",
            json!([{"pattern": "other", "lr": 2}]),
        ),
        (
            &["opt.steps+=8", "opt.steps+=[9, 10]", "opt.steps+=[[1]]"],
            "steps",
            json!([5, 8, 9, 10, [1]]),
        ),
        (&["opt.steps=[1, 2]", "opt.steps.1=3"], "steps", json!([1, 3])),
        (&["opt.kind={type: SGD}"], "kind", json!({"type": "SGD", "eps": 1})),
        (&["opt.kind:={type: SGD}"], "kind", json!({"type": "SGD"})),
        (&["~opt.kind.eps"], "kind", json!({"type": "Adam"})),
        (&["opt.kind.eps", "2", "opt.kind.type", "SGD"], "kind", json!({"type": "SGD", "eps": 2})),
        (&["opt.new.a.c=1", "opt.new.a.d=2"], "new", json!({"a": {"c": 1, "d": 2}})),
        (&["opt.new[a.b]=1"], "new", json!({"a.b": 1})),
        (&["opt.new=*.jpg"], "new", json!("*.jpg")),
    ];
    for dialect in [Dialect::RtDetr, Dialect::PpDetStatic, Dialect::OmegaConf] {
        for (words, key, value) in &cases {
            let mut expected = load(dialect, TEXT, &[]).unwrap().to_value();
            expected["opt"][key] = value.clone();
            assert_eq!(load(dialect, TEXT, words).unwrap().to_value(), expected, "{words:?}");
        }
    }
}

#[test]
fn text_that_replaces_text_is_kept_as_typed() {
    for text in
        ["^(?=.*bn).*$", r"[a-z]+\.bias", "Q: why #1", "#fff", "a=b", "{} Answer:", "&x", "é"]
    {
        let config =
            load(Dialect::RtDetr, TEXT, &[&format!("opt.groups.1.pattern={text}")]).unwrap();
        assert_eq!(config.get::<String>("opt.groups.1.pattern").unwrap(), text);
    }
}

#[test]
fn an_override_reaches_inside_a_tag() {
    let config =
        load(Dialect::PpDet, "d: !ImageFolder {a: 1, b: 1}", &["d.a=2", "d={c: 3}"]).unwrap();
    assert_eq!(config.to_value()["d"], json!({"!": "ImageFolder", "a": 2, "b": 1, "c": 3}));
}

#[test]
fn an_override_inside_a_reference_keeps_the_rest() {
    let config = load(Dialect::Hydra, "a: {x: 1, y: 1}\nb: ${a}", &["b.y=2"]).unwrap();
    assert_eq!(config.to_value(), json!({"a": {"x": 1, "y": 1}, "b": {"x": 1, "y": 2}}));
}

#[test]
fn setting_a_key_inside_a_reference_does_not_lose_the_rest() {
    let mut config = load(Dialect::OmegaConf, "a: {x: 1, y: 1}\nb: ${a}", &[]).unwrap();
    config.set("b.y", 2, "code").unwrap();
    assert_eq!(config.to_value(), json!({"a": {"x": 1, "y": 1}, "b": {"x": 1, "y": 2}}));
}

#[test]
fn an_override_without_effect_is_an_error_unless_the_config_is_only_looked_at() {
    for (dialect, words, part) in [
        (Dialect::RtDetr, &["opt.kind=~", "opt.kind.eps=2"][..], "cancels"),
        (Dialect::RtDetr, &["__include__=[other.yml]"], "have been read"),
        (Dialect::PpDet, &["_BASE_+=other.yml"], "no key `_BASE_`"),
        (Dialect::PpDet, &["_BASE_=[other.yml]"], "have been read"),
        (Dialect::OmegaConf, &["opt={kind: '???'}"], "leaves a value alone"),
    ] {
        assert_mentions(load(dialect, TEXT, words).unwrap_err(), &[part]);
        assert_mentions(
            load(dialect, TEXT, &[]).unwrap().apply(words.to_vec()).unwrap_err(),
            &[part],
        );
    }
    let loader = railkit_config::Loader::new().overrides(["opt.kind=~", "opt.kind.eps=2"]);
    let config = loader.skip_validation().load_str(TEXT).unwrap();
    assert_eq!(config.to_value()["opt"]["kind"], json!({"type": "Adam", "eps": 2}));
    assert_mentions(&config.warnings()[0], &["cancels"]);
}

#[test]
fn a_typed_batch_size_outlasts_other_changes_to_the_reader() {
    let words = ["train_batch_size=99", "TrainReader.shuffle=true"];
    let config = load(Dialect::PpDetStatic, "TrainReader: {batch_size: 2}", &words).unwrap();
    assert_eq!(config.get::<u8>("train_batch_size").unwrap(), 99);
}

#[test]
fn faulty_overrides_name_their_fault_and_change_nothing() {
    let original = load(Dialect::RtDetr, TEXT, &[]).unwrap();
    for (words, part) in [
        (&["a", "1", "b"][..], "`b` has no value"),
        (&["flag", "a=1"], "`flag` has no value"),
        (&["a=1", "opt.steps.1=2"], "a list of 1 and has no item `1`"),
        (&["opt.groups.lr=2"], "has no item `lr`"),
        (&["opt.kind+=1"], "not a list"),
        (&["~opt.stesp"], "did you mean `steps`?"),
        (&["opt..a=1"], "empty key"),
        (&["=1"], "empty key"),
        (&["opt.steps=[1"], "invalid YAML"),
    ] {
        let mut config = original.clone();
        assert_mentions(config.apply(words.iter().copied()).unwrap_err(), &[part]);
        assert_eq!(config, original);
    }
}
