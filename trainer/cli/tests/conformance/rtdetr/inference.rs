//! The cases that evaluate a model, from its own config and from the hub's layout.

use std::collections::BTreeSet;

use railkit::kernels::ops::Dims;
use railkit::models::{Predictions, VisionTask};
use railkit::nn::graph::Role;
use railkit::nn::{Input, Mode};
use railkit::vision::{BBox, Batch, Target};
use serde_json::Value;

use super::case::{Case, Faults, for_each_case, items, largest_gap, tolerance_of, untrained};

/// The logits and the boxes.
pub fn outputs(task: &mut VisionTask, batch: &Batch) -> Vec<Vec<f32>> {
    let dims = Dims::new(batch.len(), batch.size.height as usize, batch.size.width as usize, 3);
    let pixels = batch.pixels.to_f32();
    let pass = task.network_mut().forward(dims, Input::Values(pixels[..].into()), Mode::Evaluation);
    pass.unwrap().read().unwrap()
}

/// The largest gaps in logits and in boxes. Neighbouring queries may swap, so each of `theirs` is
/// paired with the nearest of ours in its image, which no other may take. They may have fewer classes.
pub fn gaps(ours: &[Vec<f32>], theirs: [&[f32]; 2], images: usize) -> [f64; 2] {
    let rows = theirs[1].len() / 4;
    assert_eq!(ours[1].len(), 4 * rows);
    let (classes, all_classes, queries) =
        (theirs[0].len() / rows, ours[0].len() / rows, rows / images);
    let (mut taken, mut worst) = (BTreeSet::new(), [0.0_f64; 2]);
    for row in 0..rows {
        let gaps = |own: usize| {
            let logits = largest_gap(
                &ours[0][own * all_classes..][..classes],
                &theirs[0][row * classes..][..classes],
            );
            [logits, largest_gap(&ours[1][4 * own..][..4], &theirs[1][4 * row..][..4])]
        };
        let free = (row / queries * queries..).take(queries).filter(|own| !taken.contains(own));
        let sum = |own: usize| gaps(own).iter().sum::<f64>();
        let nearest = free.map(|own| (sum(own), own)).min_by(|a, b| a.0.total_cmp(&b.0)).unwrap().1;
        taken.insert(nearest);
        worst = [0, 1].map(|at| std::cmp::max_by(worst[at], gaps(nearest)[at], f64::total_cmp));
    }
    worst
}

pub fn compare_outputs(case: &Case, task: &mut VisionTask, names: [&str; 2], faults: &mut Faults) {
    let (batch, data) = (case.batch(|_, _| Target::default()), case.data());
    let theirs = names.map(|name| data.tensors[name].to_f32().unwrap());
    let gaps = gaps(&outputs(task, &batch), [&theirs[0], &theirs[1]], batch.len());
    for ((name, gap), theirs) in names.into_iter().zip(gaps).zip(&theirs) {
        faults.within(name, gap, tolerance_of(&case.json["f32"][name], theirs));
    }
}

pub fn compare_detections(case: &Case, task: &mut VisionTask, faults: &mut Faults) {
    let (batch, data) = (case.batch(|_, _| Target::default()), case.data());
    let [labels, boxes, scores] = ["labels", "boxes", "scores"]
        .map(|it| data.tensors[&format!("post.{it}")].to_f32().unwrap());
    let Predictions::Detections(ours) = task.predict(&batch).unwrap() else {
        panic!("no detections")
    };
    let side = |key: &str| case.json["original_size"][key].as_f64().unwrap() as f32;
    let [across, down] =
        [side("width") / batch.size.width as f32, side("height") / batch.size.height as f32];
    let allowed = [
        tolerance_of(&case.json["f32"]["post.boxes"], &boxes),
        tolerance_of(&case.json["f32"]["post.scores"], &scores),
    ];
    let count = scores.len() / ours.len();
    faults.require(ours.iter().all(|found| found.len() == count), || {
        "another number of detections".into()
    });
    for (row, expected) in boxes.chunks(4).enumerate() {
        let alike = ours[row / count].iter().filter(|found| found.class as f32 == labels[row]);
        let shares = alike.map(|found| {
            let BBox { x0, y0, x1, y1 } = found.bbox;
            let gap = largest_gap(&[x0 * across, y0 * down, x1 * across, y1 * down], expected);
            (gap / allowed[0]).max(f64::from((found.score - scores[row]).abs()) / allowed[1])
        });
        faults.within("a detection, in tolerances,", shares.fold(f64::INFINITY, f64::min), 1.0);
    }
}

/// Before any weights are loaded, so that the constants are the model's own.
fn compare_state_dict(case: &Case, task: &VisionTask, faults: &mut Faults) {
    let (ours, data, listed) =
        (task.state_dict().unwrap().tensors, case.data(), items(&case.json["tensors"]));
    faults.require(ours.len() == listed.len(), || {
        format!("{} tensors, not {}", ours.len(), listed.len())
    });
    for theirs in listed {
        let name = theirs["name"].as_str().unwrap();
        let own = ours.get(name).map(|it| {
            (Value::from(format!("{:?}", it.dtype()).to_uppercase()), Value::from(it.shape()))
        });
        let is_alike = own == Some((theirs["dtype"].clone(), theirs["shape"].clone()));
        faults.require(is_alike, || format!("{name} is {own:?}"));
        let role = task.network().tensors().iter().find(|it| it.name == name).map(|it| it.role);
        faults.require((role == Some(Role::Trained)) == (theirs["kind"] == "trainable"), || {
            format!("{name} is {role:?}")
        });
        if let Some(constant) = data.tensors.get(&format!("constant.{name}")).filter(|_| is_alike) {
            let pairs = ours[name].to_f32().unwrap().into_iter().zip(constant.to_f32().unwrap());
            let is_equal = { pairs }.all(|(a, b)| a == b || (a - b).abs() < 1e-5);
            faults.require(is_equal, || format!("{name} has other values"));
        }
    }
}

#[test]
#[ignore = "needs the shared corpus"]
fn models_have_the_originals_tensors_outputs_and_detections() {
    for_each_case("tensors", |case, faults| {
        let (config, weights) = (case.config(&[]), case.weights());
        compare_state_dict(case, &untrained(&config), faults);
        let mut task = Case::task(&config, &weights);
        compare_outputs(case, &mut task, ["pred_logits", "pred_boxes"], faults);
        compare_detections(case, &mut task, faults);

        let decoder = config[config["model"].as_str().unwrap()]["decoder"].as_str().unwrap();
        let names =
            (0..).map(|layer| ["logits", "boxes"].map(|part| format!("layer.{layer}.{part}")));
        for (layer, [logits, boxes]) in
            names.take_while(|[logits, _]| case.json["f32"].get(logits).is_some()).enumerate()
        {
            let mut task =
                Case::task(&case.config(&[format!("{decoder}.eval_idx={layer}")]), &weights);
            compare_outputs(case, &mut task, [&logits, &boxes], faults);
        }
    });
}
