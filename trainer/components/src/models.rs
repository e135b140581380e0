//! Backbones, networks and postprocessors.

use railkit_models::{
    Architecture, Backbone, CenterNet, CenterNetPostprocessor, CenterNetSettings, Classifier, Detr,
    DetrPostprocessor, DetrSettings, MobileNetV2, Postprocessor, ResNet, SoftmaxPostprocessor,
    TinyNet,
};
use railkit_registry::{Error, Inject, Registration, Registry};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

/// Registers settings that are the component themselves, with their own check.
macro_rules! add {
    ($registry:ident, $kind:ident: $($name:ident),*) => {$(
        $registry
            .add(stringify!($name), |s: $name, _| Ok(Box::new(s) as Box<dyn $kind>))?
            .check(<$name as $kind>::check);
    )*};
}
#[cfg(feature = "train")]
pub(crate) use add;

pub fn register(registry: &mut Registry) -> Result<(), Error> {
    registry.label::<Box<dyn Backbone>>("backbone");
    add!(registry, Backbone: ResNet, MobileNetV2, TinyNet);
    registry.label::<Box<dyn Postprocessor>>("postprocessor");
    add!(registry, Postprocessor: CenterNetPostprocessor, SoftmaxPostprocessor);

    registry.add("DETRPostprocessor", |s: DetrPostprocessor, _| {
        Ok(Box::new(s) as Box<dyn Postprocessor>)
    })?;

    registry.label::<Box<dyn Architecture>>("model");
    let detector = registry.add("CenterNet", |s: Detector, cx| {
        Ok(Box::new(CenterNet::new(cx.build(&s.backbone)?, s.head)?) as Box<dyn Architecture>)
    })?;
    with_backbones(detector).check(|s| s.head.check());
    let detr = registry.add("DETR", |s: DetrOnBackbone, cx| {
        Ok(Box::new(Detr::new(cx.build(&s.backbone)?, s.transformer)?) as Box<dyn Architecture>)
    })?;
    with_backbones(detr).check(|s| s.transformer.check());
    let classifier = registry.add("Classifier", |s: ClassifierSettings, cx| {
        Ok(Box::new(Classifier::new(cx.build(&s.backbone)?, s.num_classes)?)
            as Box<dyn Architecture>)
    })?;
    with_backbones(classifier);
    Ok(())
}

/// Shares the class count, and adds a preset for each usual backbone: LAVIS's `model_type`.
fn with_backbones<S: serde::de::DeserializeOwned + 'static>(
    model: Registration<S>,
) -> Registration<S> {
    let resnets = [18, 34, 50]
        .map(|depth| (format!("resnet{depth}"), json!({"type": "ResNet", "depth": depth})));
    let others = [("mobilenetv2", "MobileNetV2"), ("tiny", "TinyNet")]
        .map(|(preset, name)| (preset.to_owned(), json!({"type": name})));
    let presets = resnets.into_iter().chain(others);
    presets.fold(model.share(["num_classes"]), |model, (name, backbone)| {
        model.preset(&name, [("backbone", backbone)])
    })
}

/// A detector: a heat map of object centres for each class, and a box at each cell.
#[derive(Deserialize, JsonSchema)]
struct Detector {
    #[serde(default = "resnet")]
    backbone: Inject<Box<dyn Backbone>>,
    #[serde(flatten)]
    head: CenterNetSettings,
}

/// A detector: a transformer over the backbone's last maps, whose queries each find one object.
#[derive(Deserialize, JsonSchema)]
struct DetrOnBackbone {
    #[serde(default = "resnet")]
    backbone: Inject<Box<dyn Backbone>>,
    #[serde(flatten)]
    transformer: DetrSettings,
}

/// A backbone with the linear classifier that it is published with.
#[derive(Deserialize, JsonSchema)]
struct ClassifierSettings {
    #[serde(default = "resnet")]
    backbone: Inject<Box<dyn Backbone>>,
    /// The number of classes.
    num_classes: usize,
}

fn resnet() -> Inject<Box<dyn Backbone>> {
    Inject::named("ResNet")
}
