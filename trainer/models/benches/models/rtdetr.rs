//! D-FINE-N and RT-DETRv2-R18 with their published settings, and with every layer trained.

use railkit_models::rtdetr::{
    Decoder, Distributions, Family, HungarianMatcher, RtDetr, SetCriterion, TopScores,
};
use railkit_models::{Backbone, Export, HgNetV2, PResNet, Runtime, VisionTask};
use railkit_vision::Size;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

/// Of the input in prediction.
pub const SIDE: u32 = 640;

fn settings<T: DeserializeOwned>(tree: Value) -> T {
    serde_json::from_value(tree).unwrap()
}

pub fn task(family: &str, runtime: &Runtime) -> VisionTask {
    let (model, losses) = if family == "dfine" { dfine_n() } else { rtdetrv2_r18() };
    let criterion = SetCriterion::new(HungarianMatcher::default(), settings(losses));
    let postprocessor = Box::new(TopScores::default());
    VisionTask::new(Box::new(model), Box::new(criterion), postprocessor, runtime).unwrap()
}

fn dfine_n() -> (RtDetr, Value) {
    let backbone: Box<dyn Backbone> = Box::new(settings::<HgNetV2>(
        json!({"return_idx": [2, 3], "use_lab": true, "freeze_at": -1, "freeze_norm": false}),
    ));
    let encoder = settings(json!({
        "hidden_dim": 128, "use_encoder_idx": [1], "dim_feedforward": 512, "expansion": 0.34, "depth_mult": 0.5,
    }));
    let decoder = settings(json!({
        "num_classes": 80, "hidden_dim": 128, "dim_feedforward": 512, "num_layers": 3, "num_levels": 2,
        "num_points": [6, 6],
    }));
    let losses = json!({
        "losses": ["vfl", "boxes", "local"], "alpha": 0.75, "use_uni_set": true,
        "weight_dict": {"loss_vfl": 1, "loss_bbox": 5, "loss_giou": 2, "loss_fgl": 0.15, "loss_ddf": 1.5},
    });
    let decoder = Decoder::DFine(decoder, Distributions::default());
    (RtDetr::new(Family::DFine, backbone, encoder, decoder).unwrap(), losses)
}

fn rtdetrv2_r18() -> (RtDetr, Value) {
    let backbone: Box<dyn Backbone> = Box::new(settings::<PResNet>(
        json!({"depth": 18, "return_idx": [1, 2, 3], "freeze_at": -1, "freeze_norm": false}),
    ));
    let encoder = settings(json!({"expansion": 0.5}));
    let decoder = Decoder::V2(settings(json!({"num_classes": 80, "num_layers": 3})));
    let losses = json!({
        "losses": ["vfl", "boxes"], "alpha": 0.75,
        "weight_dict": {"loss_vfl": 1, "loss_bbox": 5, "loss_giou": 2},
    });
    (RtDetr::new(Family::RtDetr, backbone, encoder, decoder).unwrap(), losses)
}

/// Writes the folded model to `RAILKIT_BENCH_EXPORT`, for ONNX Runtime to run.
pub fn export_for_the_peer(task: &VisionTask) {
    if let Some(path) = std::env::var_os("RAILKIT_BENCH_EXPORT") {
        let mut export = Export::new(Size { width: SIDE, height: SIDE });
        export.decode = true;
        std::fs::write(path, task.to_onnx(export).unwrap()).unwrap();
    }
}
