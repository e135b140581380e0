//! Losses.

use railkit_models::rtdetr::{HungarianMatcher, LossSettings, SetCriterion};
use railkit_models::{CenterNetCriterion, Criterion, CrossEntropyCriterion, DetrCriterion};
use railkit_registry::{Error, Inject, Registry};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::models::add;

pub fn register(registry: &mut Registry) -> Result<(), Error> {
    registry.label::<Box<dyn Criterion>>("criterion");
    add!(registry, Criterion: CenterNetCriterion, CrossEntropyCriterion);
    registry
        .add("DETRCriterion", |s: DetrCriterion, _| Ok(Box::new(s) as Box<dyn Criterion>))?
        .check(DetrCriterion::check);

    registry.label::<HungarianMatcher>("matcher");
    let matcher = registry.add("HungarianMatcher", |s: HungarianMatcher, _| Ok(s))?;
    matcher.share(["use_focal_loss"]).check(HungarianMatcher::check);
    for name in ["RTDETRCriterion", "RTDETRCriterionv2", "DFINECriterion", "DEIMCriterion"] {
        let criterion = registry.add(name, move |Matched { matcher, mut losses }, cx| {
            losses.use_uni_set.get_or_insert(!name.starts_with("RTDETR"));
            let mut criterion = SetCriterion::new(cx.build(&matcher)?, losses);
            criterion.encoder_is_aux = name == "RTDETRCriterion";
            Ok(Box::new(criterion) as Box<dyn Criterion>)
        })?;
        criterion.check(|s| s.losses.check());
    }
    Ok(())
}

/// The loss of RT-DETR, D-FINE and DEIM, over every decoder layer and the encoder.
#[derive(Deserialize, JsonSchema)]
struct Matched {
    matcher: Inject<HungarianMatcher>,
    #[serde(flatten)]
    losses: LossSettings,
}
