//! Rename rules, the report and averaging.

use railkit_checkpoint::{
    Checkpoint, DType, Error, Rules, Tensor, Weights, average, best_subtrees, convert,
    suggest_rules, transfer,
};
use serde_json::{Value, json};

use crate::formats::saved;
use crate::{fixture, weights};

fn checkpoint(weights: &Weights) -> Checkpoint {
    Checkpoint::from_bytes("weights", saved(weights)).unwrap()
}

fn rules(rename: Value) -> Rules {
    let rules: Rules = serde_json::from_value(json!({"rename": rename})).unwrap();
    // Rules travel in resolved configs, so each test also sends them there and back.
    serde_json::from_value(json!(rules)).unwrap()
}

#[test]
fn rules_apply_in_order() {
    let names = [
        "module.features.3.conv1.w",
        "features.4._orig_mod.conv2.w",
        "features.40.w",
        "fc.w",
        "bn.gamma",
    ];
    let stored = checkpoint(&weights(0.0, &names.map(|name| (name, &[1][..]))));
    let rules = rules(json!([
        {"preset": "wrappers"},
        {"preset": "mindspore"},
        {"drop": "^fc\\."},
        {"renumber": "features.", "range": [3, 5], "to": "stage.", "start": 1},
        {"regex": "conv(\\d)", "to": "convs.${1}"},
        {"prefix": "", "to": "net."},
    ]));
    let renamed: Vec<_> = convert(&stored, &rules).unwrap().tensors.into_keys().collect();
    assert_eq!(
        renamed,
        ["net.bn.weight", "net.features.40.w", "net.stage.1.convs.1.w", "net.stage.2.convs.2.w"]
    );
}

#[test]
fn malformed_rules_are_refused() {
    for rule in [
        json!({"prefix": "a."}),
        json!({"prefix": "a.", "regex": "b", "to": ""}),
        json!({"prefx": "a.", "to": ""}),
        json!({"regex": "(", "to": ""}),
        json!({"regex": "(a)", "to": "$1_b"}),
        json!({"regex": "(a)", "to": "\\1"}),
        json!({"renumber": "a.", "range": [3, 1]}),
        json!({"drop": "a", "to": "b"}),
    ] {
        assert!(serde_json::from_value::<Rules>(json!({"rename": [rule]})).is_err(), "{rule}");
    }
    let stored = checkpoint(&weights(0.0, &[("a.w", &[1]), ("b.w", &[1])]));
    assert!(matches!(
        convert(&stored, &rules(json!([{"prefix": "a.", "to": "b."}]))),
        Err(Error::Collision { .. })
    ));
}

#[test]
fn a_head_for_other_classes_is_explained_as_skipped() {
    let stored = weights(
        0.0,
        &[("body.w", &[4]), ("head.w", &[80, 4]), ("aux.a.w", &[1]), ("aux.a.b", &[1])],
    );
    let model = [("body.w", vec![4]), ("head.w", vec![3, 4]), ("neck.w", vec![2])];
    let (loaded, report) = transfer(&checkpoint(&stored), &Rules::default(), model).unwrap();
    assert_eq!(loaded, weights(0.0, &[("body.w", &[4])]));
    assert!(!report.is_complete());
    let expected = "loaded 1 of the model's 3 tensors
  1 skipped for their shape, left as initialised:
    head.w is [80, 4] in the checkpoint and [3, 4] in the model (80 outputs against 3, as in a head for other classes)
  1 missing from the checkpoint, left as initialised:
    neck.w
  2 unexpected, not in the model:
    aux.a.* (2)";
    assert_eq!(report.to_string(), expected);
}

#[test]
fn the_averaged_model_of_a_training_state_is_preferred() {
    let mut state = weights(1.0, &[("model.w", &[1]), ("optimizer.w", &[1])]);
    state.tensors.append(&mut weights(2.0, &[("ema.module.w", &[1])]).tensors);
    let load = |subtree: Option<&str>| {
        let mut rules = Rules::default();
        rules.subtree = subtree.map(String::from);
        transfer(&checkpoint(&state), &rules, [("w", [1])])
            .map(|(weights, _)| weights.tensors["w"].to_f32().unwrap()[0])
    };
    assert_eq!((load(None).unwrap(), load(Some("model")).unwrap()), (2.0, 1.0));
    assert!(load(Some("mode")).unwrap_err().to_string().ends_with("ema, model, optimizer"));
}

#[test]
fn no_match_suggests_the_rule_that_works() {
    let advice = |file, model: &[(&str, &[usize])]| {
        transfer(
            &Checkpoint::open(fixture(file)).unwrap(),
            &Rules::default(),
            model.iter().copied(),
        )
        .unwrap_err()
        .to_string()
    };
    let wrapped = advice(
        "torch/prefix_module_orig_mod.pth",
        &[("head.weight", &[3, 6]), ("head.bias", &[3])],
    );
    assert!(
        wrapped.contains(
            r#"{prefix: "module._orig_mod.", to: ""} to the rename rules would load 2 of 2"#
        ),
        "{wrapped}"
    );
    let foreign =
        advice("mindspore/crc.ckpt", &[("net.bn.weight", &[4]), ("net.bn.running_var", &[4])]);
    assert!(foreign.contains(r#"{preset: mindspore}, {prefix: "", to: "net."}"#), "{foreign}");
    assert!(advice("mindspore/crc.ckpt", &[("x", &[7])]).contains("another network"));
}

#[test]
fn paddles_linear_weights_are_transposed_and_embeddings_are_not() {
    let stored = weights(
        0.0,
        &[
            ("fc.weight", &[2, 3]),
            ("square.weight", &[2, 2]),
            ("table.weight", &[3, 2]),
            ("bn._mean", &[1]),
        ],
    );
    let model = [
        ("fc.weight", vec![3, 2]),
        ("square.weight", vec![2, 2]),
        ("table.weight", vec![3, 2]),
        ("bn.running_mean", vec![1]),
    ];
    let (loaded, report) =
        transfer(&checkpoint(&stored), &rules(json!([{"preset": "paddle"}])), model).unwrap();
    assert!(report.is_complete());
    assert_eq!(loaded.tensors["fc.weight"].to_f32().unwrap(), [0.0, 3.0, 1.0, 4.0, 2.0, 5.0]);
    assert_eq!(loaded.tensors["square.weight"].to_f32().unwrap(), [0.0, 2.0, 1.0, 3.0]);
    assert_eq!(loaded.tensors["table.weight"], stored.tensors["table.weight"]);
}

#[test]
fn averaging_takes_the_mean_of_floats_and_the_last_counter() {
    let member = |start: f32| {
        let mut member = weights(start, &[("w", &[2])]);
        member.tensors.insert("half".into(), member.tensors["w"].cast(DType::F16).unwrap());
        member.tensors.insert(
            "wide".into(),
            Tensor::new(DType::F64, [], &(f64::from(start) + 2f64.powi(-40)).to_le_bytes())
                .unwrap(),
        );
        member.tensors.insert("count".into(), Tensor::from_i64([], &[start as i64]).unwrap());
        member
    };
    let mut expected = member(3.0);
    expected.tensors.insert("count".into(), Tensor::from_i64([], &[6]).unwrap());
    assert_eq!(
        average(&[1.0, 2.0, 6.0].map(|start| checkpoint(&member(start))), &Rules::default())
            .unwrap(),
        expected
    );

    let unlike =
        [checkpoint(&weights(0.0, &[("w", &[2])])), checkpoint(&weights(0.0, &[("w", &[3])]))];
    assert!(
        matches!(average(&unlike, &Rules::default()), Err(Error::Unlike { name, .. }) if name == "w")
    );
}

#[test]
fn paddles_own_names_tell_a_square_embedding_from_a_linear_weight() {
    let stored = Checkpoint::open(fixture("paddle/embedding.pdparams")).unwrap();
    let converted = convert(&stored, &rules(json!([{"preset": "paddle"}]))).unwrap().tensors;
    assert_eq!(converted["0.weight"], stored.read("0.weight").unwrap());
    let linear = stored.read("1.weight").unwrap().to_f32().unwrap();
    assert_eq!(
        converted["1.weight"].to_f32().unwrap()[..4],
        [0, 4, 8, 12].map(|index| linear[index])
    );
}

#[test]
fn paddles_attention_is_transposed_and_an_embedding_is_known_by_its_name() {
    let shapes: [(&str, &[usize]); 3] = [
        ("a.in_proj_weight", &[2, 6]),
        ("b.in_proj_weight", &[6, 2]),
        ("word_embeddings.weight", &[3, 2]),
    ];
    let stored = weights(0.0, &shapes);
    let converted = convert(&checkpoint(&stored), &rules(json!([{"preset": "paddle"}]))).unwrap();
    let turned = &converted.tensors["a.in_proj_weight"];
    assert_eq!(
        (turned.shape(), &turned.to_f32().unwrap()[..4]),
        (&[6, 2][..], &[0.0, 6.0, 1.0, 7.0][..])
    );
    for (name, _) in &shapes[1..] {
        assert_eq!(converted.tensors[*name], stored.tensors[*name]);
    }
}

#[test]
fn paddles_preset_does_not_undo_an_earlier_transpose() {
    let stored = checkpoint(&weights(0.0, &[("embedding.weight", &[3, 2])]));
    let rules = rules(json!([{"transpose": "embedding"}, {"preset": "paddle"}]));
    assert_eq!(convert(&stored, &rules).unwrap().tensors["embedding.weight"].shape(), [2, 3]);
}

#[test]
fn a_model_is_found_under_any_prefix() {
    let found = |prefixes: &[&str]| {
        let names: Vec<_> =
            prefixes.iter().flat_map(|at| [format!("{at}.a"), format!("{at}.b")]).collect();
        let shapes: Vec<_> = names.iter().map(|name| (name.as_str(), &[1][..])).collect();
        let (stored, model) = (checkpoint(&weights(0.0, &shapes)), [("a", [1]), ("b", [1])]);
        best_subtrees(&stored, &Rules::unwrapping().rename, model)
    };
    assert_eq!(found(&["module.backbone.body"]), ["module.backbone.body"]);
    assert_eq!(found(&["trunk.module"]), ["trunk"]);
    assert_eq!(found(&["model.trunk", "ema.module.trunk"]), ["ema.module.trunk"]);
    assert_eq!(found(&["model.student", "model.teacher"]), ["model.student", "model.teacher"]);
}

#[test]
fn suggested_rules_mend_each_renamed_module_and_counters_are_not_needed() {
    let stored = weights(0.0, &[("stem.w", &[1]), ("res2.w", &[2]), ("res3.w", &[3])]);
    let model =
        [("stem.w", [1]), ("layer1.w", [2]), ("layer2.w", [3]), ("stem.num_batches_tracked", [1])];
    let suggested = suggest_rules(&checkpoint(&stored), &Rules::default(), model[..3].to_vec());
    let (_, report) = transfer(&checkpoint(&stored), &suggested, model).unwrap();
    assert!(report.is_complete());
    assert_eq!(report.to_string(), "loaded 3 of the model's 3 tensors");

    let counted = weights(2.0, &[("stem.w", &[1]), ("stem.num_batches_tracked", &[])]);
    let both = [checkpoint(&counted), checkpoint(&weights(0.0, &[("stem.w", &[1])]))];
    assert_eq!(average(&both, &Rules::default()).unwrap(), weights(1.0, &[("stem.w", &[1])]));
}
