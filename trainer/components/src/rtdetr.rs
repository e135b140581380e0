//! The parts of RT-DETR, D-FINE and DEIM, under the names that their configs give them.

use railkit_models::rtdetr::{
    Decoder, DecoderSettings, Distributions, Family, HybridEncoder, RtDetr, TopScores,
};
use railkit_models::{Architecture, Backbone, HgNetV2, PResNet, Postprocessor};
use railkit_registry::{Error, Inject, Registry};
use schemars::JsonSchema;
use serde::Deserialize;

pub const POSTPROCESSORS: [&str; 3] =
    ["RTDETRPostProcessor", "DFINEPostProcessor", "PostProcessor"];

pub fn register(registry: &mut Registry) -> Result<(), Error> {
    registry
        .add("PResNet", |s: PResNet, _| Ok(Box::new(s) as Box<dyn Backbone>))?
        .check(PResNet::check);
    registry
        .add("HGNetv2", |s: HgNetV2, _| Ok(Box::new(s) as Box<dyn Backbone>))?
        .check(HgNetV2::check);

    registry.label::<HybridEncoder>("encoder");
    let encoder = registry.add("HybridEncoder", |s: HybridEncoder, _| Ok(s))?;
    encoder.share(["eval_spatial_size"]).check(HybridEncoder::check);

    registry.label::<Decoder>("decoder");
    let shared = ["num_classes", "eval_spatial_size"];
    for (name, version) in
        [("RTDETRTransformer", Decoder::V1 as fn(_) -> _), ("RTDETRTransformerv2", Decoder::V2)]
    {
        let decoder = registry.add(name, move |s: DecoderSettings, _| Ok(version(s)))?;
        decoder.share(shared).check(DecoderSettings::check);
    }
    let decoder = registry
        .add("DFINETransformer", |s: DFineDecoder, _| Ok(Decoder::DFine(s.common, s.own)))?;
    decoder.share(shared).check(|s| s.common.check().and(s.own.check()));

    for (name, family) in
        [("RTDETR", Family::RtDetr), ("DFINE", Family::DFine), ("DEIM", Family::Deim)]
    {
        registry.add(name, move |s: Parts, cx| {
            let model = RtDetr::new(
                family,
                cx.build(&s.backbone)?,
                cx.build(&s.encoder)?,
                cx.build(&s.decoder)?,
            )?;
            Ok(Box::new(model) as Box<dyn Architecture>)
        })?;
    }
    for name in POSTPROCESSORS {
        registry
            .add(name, |s: TopScores, _| Ok(Box::new(s) as Box<dyn Postprocessor>))?
            .share(["num_classes", "use_focal_loss", "num_top_queries", "remap_mscoco_category"])
            .check(TopScores::check);
    }
    Ok(())
}

/// A detector: an encoder mixes the backbone's levels, and a decoder refines its best cells' boxes.
#[derive(Deserialize, JsonSchema)]
struct Parts {
    backbone: Inject<Box<dyn Backbone>>,
    encoder: Inject<HybridEncoder>,
    decoder: Inject<Decoder>,
}

/// D-FINE's decoder, which refines a distribution for each side of a box.
#[derive(Deserialize, JsonSchema)]
struct DFineDecoder {
    #[serde(flatten)]
    common: DecoderSettings,
    #[serde(flatten)]
    own: Distributions,
}
