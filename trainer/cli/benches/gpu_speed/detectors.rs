//! The detectors that are timed. The transformers have their published settings, with every layer trained.

use anyhow::{Result, bail};
use railkit_models::rtdetr::{
    Decoder, Distributions, Family, HungarianMatcher, RtDetr, SetCriterion, TopScores,
};
use railkit_models::{
    CenterNet, CenterNetCriterion, CenterNetPostprocessor, CenterNetSettings, HgNetV2, PResNet,
    ResNet, Runtime, VisionTask,
};
use serde_json::{Value, from_value, json};

pub fn task(name: &str, runtime: &Runtime) -> Result<VisionTask> {
    let (model, losses) = match name {
        "centernet" => return centernet(runtime),
        "dfine-s" => dfine_s()?,
        "rtdetrv2-r18" => rtdetrv2_r18()?,
        _ => bail!("the models are centernet, dfine-s and rtdetrv2-r18"),
    };
    let criterion = Box::new(SetCriterion::new(HungarianMatcher::default(), from_value(losses)?));
    Ok(VisionTask::new(Box::new(model), criterion, Box::new(TopScores::default()), runtime)?)
}

fn centernet(runtime: &Runtime) -> Result<VisionTask> {
    let model = Box::new(CenterNet::new(Box::new(ResNet::new(18)), CenterNetSettings::new(3))?);
    let criterion = Box::new(CenterNetCriterion::default());
    Ok(VisionTask::new(model, criterion, Box::new(CenterNetPostprocessor::default()), runtime)?)
}

fn dfine_s() -> Result<(RtDetr, Value)> {
    let backbone: HgNetV2 =
        from_value(json!({"use_lab": true, "freeze_at": -1, "freeze_norm": false}))?;
    let encoder = from_value(json!({"expansion": 0.5, "depth_mult": 0.34}))?;
    let decoder = from_value(json!({"num_layers": 3, "num_points": [3, 6, 3]}))?;
    let losses = json!({
        "losses": ["vfl", "boxes", "local"], "alpha": 0.75, "use_uni_set": true,
        "weight_dict": {"loss_vfl": 1, "loss_bbox": 5, "loss_giou": 2, "loss_fgl": 0.15, "loss_ddf": 1.5},
    });
    let decoder = Decoder::DFine(decoder, Distributions::default());
    Ok((RtDetr::new(Family::DFine, Box::new(backbone), encoder, decoder)?, losses))
}

fn rtdetrv2_r18() -> Result<(RtDetr, Value)> {
    let backbone: PResNet =
        from_value(json!({"depth": 18, "return_idx": [1, 2, 3], "freeze_norm": false}))?;
    let encoder = from_value(json!({"expansion": 0.5}))?;
    let decoder = Decoder::V2(from_value(json!({"num_layers": 3}))?);
    let losses = json!({
        "losses": ["vfl", "boxes"], "alpha": 0.75,
        "weight_dict": {"loss_vfl": 1, "loss_bbox": 5, "loss_giou": 2},
    });
    Ok((RtDetr::new(Family::RtDetr, Box::new(backbone), encoder, decoder)?, losses))
}
