use railkit_optim_groups::{Assignment, Error, Grouping, Overrides, Parameter, Rule};
use serde_json::{Value, from_value, json};

use crate::{corpus, items};

fn overrides(options: &Value) -> Overrides {
    let mut overrides = Overrides::default();
    overrides.lr = options["lr"].as_f64();
    overrides.weight_decay = options["weight_decay"].as_f64();
    overrides
}

fn assign(model: &Value, optimizer: &Value) -> Result<Assignment, Error> {
    let listed = items(&model["parameters"]);
    let shapes: Vec<Vec<usize>> =
        listed.iter().map(|p| from_value(p["shape"].clone()).unwrap()).collect();
    let parameters: Vec<_> = (listed.iter().zip(&shapes))
        .map(|(p, shape)| {
            Parameter::new(p["name"].as_str().unwrap(), shape).trainable(p["requires_grad"] == true)
        })
        .collect();
    let mut grouping = Grouping::default();
    for group in optimizer["params"].as_array().into_iter().flatten() {
        let mut rule = Rule::new(group["params"].as_str().unwrap());
        rule.overrides = overrides(group);
        grouping.rules.push(rule);
    }
    grouping.assign(&parameters)
}

fn assert_same(model: &Value, ours: &Assignment, theirs: &Value) {
    assert_eq!(ours.groups.len(), items(theirs).len());
    for (ours, theirs) in ours.groups.iter().zip(items(theirs)) {
        let names: Vec<_> =
            ours.parameters.iter().map(|&index| &model["parameters"][index]["name"]).collect();
        assert_eq!(json!(names), theirs["params"]);
        assert_eq!(ours.overrides, overrides(&theirs["options"]));
    }
}

#[test]
#[ignore = "needs the shared folder"]
fn six_real_models() {
    for name in [
        "dfine_hgnetv2_n_coco",
        "dfine_hgnetv2_x_coco",
        "rtdetr_r18vd_6x_coco",
        "rtdetr_r50vd_6x_coco",
        "rtdetrv2_r18vd_120e_coco",
        "rtdetrv2_r50vd_6x_coco",
    ] {
        let model = corpus(&format!("param-groups/{name}"));
        let ours = assign(&model, &model["optimizer"]).unwrap();
        assert_same(&model, &ours, &model["groups"]);
        let empty = ours.groups.iter().filter(|group| group.parameters.is_empty()).count();
        assert_eq!(ours.warnings.len(), empty, "{name}");
    }
}

#[test]
#[ignore = "needs the shared folder"]
fn edge_cases() {
    let model = corpus("param-groups/edge");
    for case in items(&model["cases"]) {
        let ours = assign(&model, &case["optimizer"]);
        if !case["error"].is_null() {
            assert!(matches!(ours, Err(Error::Overlap { .. })), "{case}");
        } else if case["id"] == "no_params_key" {
            // Upstream lists the frozen parameter too, and then never updates it.
            let mut groups = case["groups"].clone();
            groups[0]["params"].as_array_mut().unwrap().retain(|name| name != "backbone.bias");
            assert_same(&model, &ours.unwrap(), &groups);
        } else {
            assert_same(&model, &ours.unwrap(), &case["groups"]);
        }
    }
}

#[test]
#[ignore = "needs the shared folder"]
fn thirteen_real_patterns() {
    let corpus = corpus("param-groups/patterns");
    let names = items(&corpus["names"]);
    let parameters: Vec<_> =
        names.iter().map(|name| Parameter::new(name.as_str().unwrap(), &[])).collect();
    for case in items(&corpus["patterns"]) {
        let mut grouping = Grouping::default();
        grouping.rules.push(Rule::new(case["pattern"].as_str().unwrap()));
        let group = grouping.assign(&parameters).unwrap().groups.remove(0);
        let matches: Vec<_> = group.parameters.iter().map(|&index| &names[index]).collect();
        assert_eq!(json!(matches), case["matches"]);
    }
}
