use railkit_config::{Config, Dialect, Loader};

use crate::assert_mentions;

const TEXT: &str = "
early: ${keys.api}
keys: {api: '${oc.env:KEY}', plain: 1, unset: '${oc.env:UNSET,1}'}
inside: [1, 'Bearer ${keys.api}']
copy: ${keys}
beside: ${keys.plain}
decoded: ${oc.decode:${oc.env:MAP}}
through: ${decoded.a}
selected: ${oc.select:early}
";

fn load(dialect: Dialect, key: &str) -> Config {
    let env = [("KEY", key), ("MAP", "{a: made-up}")];
    Loader::new().dialect(dialect).env(env).load_str(TEXT).unwrap().resolved().unwrap()
}

fn keys(config: &Config) -> String {
    Vec::from_iter(config.environment_keys().iter().map(ToString::to_string)).join(" ")
}

#[test]
fn values_from_the_environment_are_followed_through_interpolations_and_changes() {
    for dialect in [Dialect::Hydra, Dialect::OmegaConf] {
        let mut config = load(dialect, "made-up");
        assert_eq!(keys(&config), "early keys.api inside.1 copy decoded through selected");
        config.set("early", "public", "code").unwrap();
        config.set("keys.more", 1, "code").unwrap();
        config.remove("copy");
        assert_eq!(keys(&config.resolved().unwrap()), "keys.api inside.1 decoded through selected");
    }
}

#[test]
fn a_value_that_is_made_from_one_is_marked_too() {
    let (from, mut to) = (load(Dialect::Hydra, "made-up"), Loader::new().load_str("{}").unwrap());
    to.set_from("token", "made-up", &from, "keys.api").unwrap();
    to.set_from("plain", 1, &from, "keys.plain").unwrap();
    assert_eq!(keys(&to), "token");
    let report = to.report("token", "nothing uses it").to_string();
    assert!(report.contains("${oc.env:KEY}") && !report.contains("made-up"), "{report}");
}

#[test]
fn they_are_shown_only_when_asked_for() {
    let config = load(Dialect::Hydra, "made-up");
    let stories = config.explain("").unwrap().into_iter().map(|story| story.to_string());
    let changes = config.diff(&load(Dialect::Hydra, "made-up-too"));
    assert_eq!(changes.len(), 5);
    for text in [
        config.concealed().to_yaml(),
        config.to_sections().unwrap(),
        stories.collect(),
        changes.iter().map(ToString::to_string).collect(),
    ] {
        assert!(text.contains("${oc.env:KEY}") && !text.contains("made-up"), "{text}");
    }
    assert_eq!(config.concealed().resolved().unwrap(), config);
    assert_mentions(&config.explain("keys.api").unwrap()[0], &["made-up", "${oc.env:KEY}"]);
}

#[test]
fn a_replaced_one_stays_out_of_the_explanation() {
    let mut config = load(Dialect::Hydra, "made-up");
    for key in ["early", "inside"] {
        config.set(key, "public", "code").unwrap();
        let story = config.explain(key).unwrap()[0].to_string();
        assert!(story.contains("${keys.api}") && !story.contains("made-up"), "{story}");
    }
}
