use std::collections::BTreeMap;

use railkit_config::{Dialect, Error, Kind, Loader, Validator};
use serde::Deserialize;

use crate::{assert_mentions, load};

#[derive(Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    lr: f32,
    steps: Option<u32>,
    betas: Option<(f64, f64)>,
    decay: Option<Schedule>,
}

#[derive(Debug, PartialEq, Deserialize)]
enum Schedule {
    Constant,
    CosineDecay { max_epochs: u32 },
    PiecewiseDecay(f64, Vec<u32>),
}

#[test]
fn text_that_spells_a_number_stays_text_but_fills_numbers() {
    #[derive(Debug, PartialEq, Deserialize)]
    #[serde(tag = "type")]
    enum Optimizer {
        Sgd { lr: f64 },
    }
    let text = "s: {lr: 1e-4, steps: 1e3}\no: {type: Sgd, lr: 1e-4}";
    let config = Loader::new().load_str(text).unwrap();
    assert_eq!(config.to_value()["s"]["lr"], "1e-4");
    assert_eq!(config.get::<String>("s.lr").unwrap(), "1e-4");
    let expected = Settings { lr: 1e-4, steps: Some(1000), betas: None, decay: None };
    assert_eq!(config.get::<Settings>("s").unwrap(), expected);
    assert_eq!(config.get::<Optimizer>("o").unwrap(), Optimizer::Sgd { lr: 1e-4 });
}

#[test]
fn tags_pick_variants_and_keys_fill_numbers() {
    let text = "d: [Constant, !CosineDecay {max_epochs: 3}, !PiecewiseDecay [0.1, [8]], {Constant: {}}]\nm: {1: a}";
    let config = load(Dialect::PpDet, text, &[]).unwrap();
    let (cosine, piecewise) =
        (Schedule::CosineDecay { max_epochs: 3 }, Schedule::PiecewiseDecay(0.1, vec![8]));
    assert_eq!(
        config.get::<Vec<Schedule>>("d").unwrap(),
        [Schedule::Constant, cosine, piecewise, Schedule::Constant]
    );
    assert_eq!(config.get::<BTreeMap<u8, char>>("m").unwrap(), [(1, 'a')].into());
    assert_eq!(config.get::<Option<u8>>("absent").unwrap(), None);
    assert!(config.get::<u8>("absent").is_err());
}

#[test]
fn errors_point_at_the_line() {
    for (line, parts) in [
        ("stesp: 1", ["`s`: unknown key `stesp`", ":3:3", "did you mean `steps`?"]),
        ("steps: -1", ["`s.steps`", ":3:10", "expected u32"]),
        ("steps: 1.5", ["`s.steps`", ":3:10", "expected u32"]),
        ("steps: None", ["`s.steps`", ":3:10", "write `null`"]),
        ("betas: [1, 2, 3]", ["`s.betas`", ":3:3", "expected 2 items"]),
        ("betas:\n  - 1\n  - 0,9", ["`s.betas.1`", ":5:5", "decimal point"]),
        ("decay: constant", ["`s.decay`", ":3:10", "did you mean `Constant`?"]),
        ("decay: !CosineDecay {}", ["`s.decay`", ":3:3", "`max_epochs` is missing"]),
    ] {
        let config = load(Dialect::PpDet, &format!("s:\n  lr: 1\n  {line}"), &[]).unwrap();
        assert_mentions(config.get::<Settings>("s").unwrap_err(), &parts);
    }
}

#[test]
fn a_validator_reports_every_fault_and_prints_its_help() {
    let validator = Validator::new("")
        .key("epochs", Kind::Int, "passes over the data")
        .key("lr", Kind::Float, "learning rate")
        .key("task", Kind::Text, "what to learn")
        .choices("task", ["detect", "classify"]);
    assert_mentions(&validator, &["task    what to learn (detect | classify)\n"]);
    let loader = Loader::new().validator(validator);
    assert!(loader.load_str("epochs: ~\nlr: 1e-4\ntask: detect").is_ok());
    let Err(Error::Invalid(reports)) = loader.load_str("epochs: 1.5\ntask: paint\nx: 1") else {
        panic!()
    };
    assert_mentions(&reports[0], &["must be a whole number", "passes over the data"]);
    assert_mentions(&reports[1], &["expected one of: detect, classify"]);
    assert_mentions(&reports[2], &["unknown key `x`"]);
}
