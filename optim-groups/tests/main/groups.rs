use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use railkit_optim_groups::{
    Assignment, Error, Grouping, LayerDecay, NoDecay, Overlap, Parameter, Rule,
};

fn model() -> Vec<Parameter<'static>> {
    vec![
        Parameter::new("backbone.stem.weight", &[8, 3, 3, 3]).trainable(false),
        Parameter::new("backbone.blocks.10.conv.weight", &[8, 8, 3, 3]),
        Parameter::new("backbone.blocks.2.conv.weight", &[8, 8, 3, 3]),
        Parameter::new("backbone.blocks.2.bn.gamma", &[8]),
        Parameter::new("head.scale", &[]),
        Parameter::new("head.attention_bias", &[4, 4]),
        Parameter::new("head.bias", &[4]),
    ]
}

fn grouping(patterns: &[&str]) -> Grouping {
    let mut grouping = Grouping::default();
    grouping.rules = patterns.iter().copied().map(Rule::new).collect();
    grouping
}

fn members(assignment: &Assignment) -> Vec<&[usize]> {
    assignment.groups.iter().map(|group| &group.parameters[..]).collect()
}

fn warnings(assignment: &Assignment) -> Vec<String> {
    assignment.warnings.iter().map(ToString::to_string).collect()
}

#[test]
fn rules_keep_their_order_and_the_rest_comes_last() {
    let found = grouping(&["bias", "^(?=.*backbone)(?!.*bn)"]).assign(&model()).unwrap();
    assert_eq!(members(&found), [&[5, 6][..], &[1, 2], &[3, 4]]);
    assert_eq!(
        found.groups.iter().map(|group| group.rule).collect::<Vec<_>>(),
        [Some(0), Some(1), None]
    );
    assert_eq!((found.frozen, found.warnings), (vec![0], vec![]));
}

#[test]
fn an_overlap_names_the_parameter_and_both_patterns_unless_the_first_may_win() {
    let mut grouping = grouping(&["head", "bias"]);
    let (parameter, first, second) = ("head.attention_bias".into(), "head".into(), "bias".into());
    assert_eq!(
        grouping.assign(&model()),
        Err(Error::Overlap { parameter, first, second, count: 2 })
    );

    grouping.overlap = Overlap::FirstMatch;
    let found = grouping.assign(&model()).unwrap();
    assert_eq!(members(&found), [&[4, 5, 6][..], &[], &[1, 2, 3]]);
    assert_eq!(warnings(&found), ["all that `bias` matches is frozen or in an earlier group"]);
}

#[test]
fn dfines_ungrouped_alternative_is_reported_with_its_correction() {
    let found = grouping(&["^(?=.*backbone)(?=.*norm|bn).*$"]).assign(&model()).unwrap();
    assert!(found.groups[0].parameters.is_empty());
    assert!(warnings(&found)[0].ends_with("did you mean `^(?=.*backbone)(?=.*(?:norm|bn)).*$`?"));
}

#[test]
fn every_kind_of_pattern_warns_when_it_matches_nothing() {
    let mut grouping = grouping(&["w"]);
    grouping.rules.push(Rule::new("neck"));
    grouping.freeze = vec!["layer1".into()];
    grouping.no_decay = vec![NoDecay::Matching("pos_embed".into())];
    grouping.layer_decay = Some(LayerDecay { factor: 0.5, layers: vec!["stage".into()] });
    let expected = ["layer1", "neck", "pos_embed", "stage"]
        .map(|p| format!("the pattern `{p}` matches no parameter"));
    assert_eq!(warnings(&grouping.assign(&model()).unwrap()), expected);
}

#[test]
fn no_decay_splits_a_group_and_keeps_its_other_settings() {
    let cases: [(_, &[usize]); 3] = [
        (NoDecay::BiasGammaBeta, &[3, 6]),
        (NoDecay::OneDimensional, &[3, 4, 6]),
        (NoDecay::Matching("attention".into()), &[5]),
    ];
    for (rule, exempt) in cases {
        let mut grouping = grouping(&[""]);
        (grouping.rules[0].overrides.lr, grouping.rules[0].overrides.weight_decay) =
            (Some(0.1), Some(0.05));
        grouping.no_decay = vec![rule];
        let groups = grouping.assign(&model()).unwrap().groups;
        let settings: Vec<_> =
            groups.iter().map(|g| (g.overrides.lr, g.overrides.weight_decay)).collect();
        assert_eq!(groups[0].parameters, exempt);
        assert_eq!(settings, [(Some(0.1), Some(0.0)), (Some(0.1), Some(0.05))]);
    }
}

#[test]
fn layers_are_counted_by_number_and_freezing_does_not_shift_them() {
    let mut grouping = Grouping::default();
    grouping.layer_decay =
        Some(LayerDecay { factor: 0.5, layers: vec!["stem".into(), r"blocks\.(\d+)\.".into()] });
    let scales = |grouping: &Grouping| -> Vec<_> {
        grouping
            .assign(&model())
            .unwrap()
            .groups
            .into_iter()
            .map(|g| (g.parameters, g.lr_scale))
            .collect()
    };
    assert_eq!(scales(&grouping), [(vec![2, 3], 0.25), (vec![1], 0.5), (vec![4, 5, 6], 1.0)]);
    grouping.freeze = vec![r"blocks\.10".into()];
    assert_eq!(scales(&grouping), [(vec![2, 3], 0.25), (vec![4, 5, 6], 1.0)]);
}

#[test]
fn a_layer_that_an_earlier_one_covers_is_not_said_to_match_nothing() {
    let mut grouping = Grouping::default();
    let layers = vec!["backbone".into(), "blocks".into()];
    grouping.layer_decay = Some(LayerDecay { factor: 0.5, layers });
    let found = grouping.assign(&model()).unwrap();
    assert_eq!(warnings(&found), ["all that `blocks` matches is frozen or in an earlier group"]);
}

#[test]
fn bad_patterns_and_settings_are_errors() {
    let error = grouping(&["(?=.*norm"]).assign(&model()).unwrap_err().to_string();
    assert!(error.starts_with("cannot use the pattern `(?=.*norm`"), "{error}");

    let mut grouping = grouping(&["head"]);
    grouping.rules[0].overrides.betas = Some([0.9, 1.0]);
    let error = grouping.assign(&model()).unwrap_err().to_string();
    assert_eq!(error, "`betas[1]` of the group `head` is 1, but must be at least 0 and below 1");
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 32, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn every_parameter_lands_in_exactly_one_place(patterns in prop::collection::vec("[abeh2]{0,2}", 3..7)) {
        let patterns: Vec<&str> = patterns.iter().map(String::as_str).collect();
        let mut grouping = grouping(&patterns[3..]);
        grouping.overlap = Overlap::FirstMatch;
        grouping.freeze = vec![patterns[0].into()];
        grouping.no_decay = vec![NoDecay::Matching(patterns[1].into())];
        grouping.layer_decay = Some(LayerDecay { factor: 0.9, layers: vec![patterns[2].into()] });
        let found = grouping.assign(&model()).unwrap();
        let mut placed = [members(&found).concat(), found.frozen].concat();
        placed.sort_unstable();
        prop_assert_eq!(placed, (0..model().len()).collect::<Vec<_>>());
    }
}
