//! Groupings and schedules as configs write them.

use railkit_optim_groups::{
    Decay, Error, Grouping, LayerDecay, NoDecay, OneCycle, Overlap, Parameter, Rate, Rule,
    Schedule, Time, Warmup,
};
use serde_json::{from_value, json, to_value};

#[test]
fn a_grouping_reads_as_an_optimizer_block_does_and_writes_back() {
    let written = json!({
        "params": [{"params": "^stem", "name": "backbone", "lr": 1e-5, "amsgrad": true}],
        "first_match": true,
        "no_decay": ["one_dimensional", "bias_gamma_beta", "pos_embed"],
        "layer_decay": {"factor": 0.8, "layers": ["stem"]},
        "freeze": ["conv1"],
    });
    let mut rule = Rule::new("^stem");
    (rule.name, rule.overrides.lr, rule.overrides.amsgrad) =
        (Some("backbone".into()), Some(1e-5), Some(true));
    let mut expected = Grouping::default();
    (expected.rules, expected.overlap) = (vec![rule], Overlap::FirstMatch);
    expected.no_decay = vec![
        NoDecay::OneDimensional,
        NoDecay::BiasGammaBeta,
        NoDecay::Matching("pos_embed".into()),
    ];
    expected.layer_decay = Some(LayerDecay { factor: 0.8, layers: vec!["stem".into()] });
    expected.freeze = vec!["conv1".into()];
    assert_eq!(from_value::<Grouping>(written.clone()).unwrap(), expected);
    assert_eq!(to_value(expected).unwrap(), written);
}

#[test]
fn the_parts_of_a_group_keep_its_name_and_two_rules_cannot_share_one() {
    let rules = |second| json!({"rules": [{"pattern": "^a", "name": "first"}, {"pattern": "^b", "name": second}], "no_decay": ["one_dimensional"]});
    let parameters = [("a.weight", &[2, 2][..]), ("a.bias", &[2]), ("b", &[2]), ("c", &[2])];
    let parameters = parameters.map(|(name, shape)| Parameter::new(name, shape));
    let assign = |second| from_value::<Grouping>(rules(second)).unwrap().assign(&parameters);
    let groups = assign("second").unwrap().groups;
    let names: Vec<_> = groups.iter().map(|group| group.name.as_deref()).collect();
    assert_eq!(names, [Some("first"), Some("first"), Some("second"), None]);
    assert_eq!(assign("first"), Err(Error::DuplicateName { name: "first".into() }));
}

#[test]
fn every_schedule_reads_and_comes_back_equal() {
    let (ten, zero) = (Time::Epochs(10), Rate::default());
    for (written, decay) in [
        (json!("constant"), Decay::Constant),
        (
            json!({"multi_step": {"milestones": [{"epochs": 10}], "gamma": 0.1}}),
            Decay::MultiStep { milestones: vec![ten], gamma: 0.1 },
        ),
        (
            json!({"piecewise": [[{"steps": 5}, {"absolute": 0.5}]]}),
            Decay::Piecewise(vec![(Time::Steps(5), Rate::Absolute(0.5))]),
        ),
        (json!({"cosine": {"period": {"epochs": 10}}}), Decay::Cosine { period: ten, floor: zero }),
        (
            json!({"cosine_after_warmup": {"end": {"epochs": 10}, "floor": {"factor": 0.1}}}),
            Decay::CosineAfterWarmup { end: ten, floor: Rate::Factor(0.1) },
        ),
        (
            json!({"polynomial": {"end": {"epochs": 10}, "power": 0.9}}),
            Decay::Polynomial { end: ten, power: 0.9 },
        ),
        (
            json!({"exponential": {"every": {"epochs": 10}, "gamma": 0.5}}),
            Decay::Exponential { every: ten, gamma: 0.5, floor: zero },
        ),
        (json!({"one_cycle": {"end": {"epochs": 10}}}), Decay::OneCycle(OneCycle::new(ten))),
    ] {
        let written =
            json!({"decay": written, "warmup": {"length": {"steps": 20}, "leading": true}});
        let expected = Schedule::new(decay, Some(Warmup::rtdetr(20))).unwrap();
        assert_eq!(from_value::<Schedule>(written).unwrap(), expected);
        assert_eq!(from_value::<Schedule>(to_value(&expected).unwrap()).unwrap(), expected);
    }
    assert_eq!(from_value::<Schedule>(json!({})).unwrap(), Schedule::default());
}

#[test]
fn unknown_keys_and_meaningless_numbers_are_refused() {
    let error = from_value::<Grouping>(json!({"params": [{"params": "a", "weight_decy": 0}]}));
    assert!(error.unwrap_err().to_string().contains("weight_decy"));
    for (written, cause) in [
        (json!({"decay": {"cosine": {"period": {"steps": 0}}}}), "length is 0"),
        (json!({"decay": {"cosine": {"period": {"steps": 1}, "flor": 0}}}), "flor"),
        (
            json!({"decay": {"one_cycle": {"end": {"steps": 9}, "pct_start": 30}}}),
            "`pct_start` is 30",
        ),
        (json!({"warmup": {"length": {"steps": 1}, "start": {"factor": -1}}}), "first rate is -1"),
    ] {
        let error = from_value::<Schedule>(written).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}
