//! What each family of detectors needs. Nothing else in this folder knows a model by name.

use serde_json::Value;

use super::blocks::trains_with;

/// The first also serves models that are not listed, such as a user's own.
pub const DETECTORS: &[Detector] = &[
    CENTERNET,
    DETR,
    RTDETR,
    Detector { model: "DFINE", ..RTDETR },
    Detector { model: "DEIM", ..RTDETR },
];

pub struct Detector {
    /// The component that a config's `model` names.
    pub model: &'static str,
    /// The built-in recipe that fine-tunes weights which describe only their model.
    pub fine_tuning_recipe: &'static str,
    /// The input's area in pixels, unless the objects need another.
    pub usual_area: f64,
    /// Small objects should span this many input pixels.
    pub small_object: f64,
    /// The median object should span no more than this.
    pub large_object: f64,
    /// The most images in a batch.
    pub batch_size: usize,
    /// The most input pixels in a batch.
    pub batch_area: f64,
    /// Training takes at least this many steps, however few the images.
    pub min_steps: u64,
    pub min_epochs: u64,
    /// The settings in the model's top-level block that may say `auto`.
    pub derived: &'static [DerivedSetting],
}

pub struct DerivedSetting {
    pub name: &'static str,
    pub value: fn(ObjectSides) -> u64,
}

/// How many input pixels the data's objects span.
#[derive(Clone, Copy)]
pub struct ObjectSides {
    pub small: f64,
    pub median: f64,
}

const CENTERNET: Detector = Detector {
    model: "CenterNet",
    fine_tuning_recipe: "centernet_r18",
    usual_area: 320.0 * 256.0,
    // Four cells of its stride-4 head.
    small_object: 16.0,
    // A cell tells an object's class and edges well only if it sees all of it.
    large_object: 112.0,
    batch_size: 8,
    batch_area: 8.0 * 512.0 * 512.0,
    min_steps: 400,
    min_epochs: 12,
    derived: &[
        // Predicted boxes start at this size.
        DerivedSetting { name: "box_size", value: median_object_side },
        DerivedSetting { name: "stride", value: centernet_stride },
    ],
};

/// A step on windows costs the same at any input size, so objects can have more pixels.
const CENTERNET_ON_WINDOWS: Detector = Detector {
    usual_area: 416.0 * 320.0,
    small_object: 24.0,
    large_object: 120.0,
    min_steps: 800,
    ..CENTERNET
};

const DETR: Detector = Detector {
    model: "DETR",
    fine_tuning_recipe: "detr_r50",
    usual_area: 416.0 * 320.0,
    // One of its tokens.
    small_object: 32.0,
    // Attention sees the whole picture.
    large_object: f64::INFINITY,
    batch_size: 4,
    batch_area: 4.0 * 800.0 * 800.0,
    min_steps: 600,
    min_epochs: 10,
    derived: &[],
};

const RTDETR: Detector = Detector {
    model: "RTDETR",
    fine_tuning_recipe: "include/rtdetr",
    // That of the published weights.
    usual_area: 640.0 * 640.0,
    // Two cells of the finest level.
    small_object: 16.0,
    large_object: f64::INFINITY,
    batch_size: 8,
    batch_area: 8.0 * 672.0 * 672.0,
    min_steps: 1500,
    min_epochs: 12,
    derived: &[],
};

/// Whether the config's model is RT-DETR or one of its descendants.
pub fn is_rtdetr(config: &Value) -> bool {
    Detector::of(config).is_some_and(|it| it.fine_tuning_recipe == RTDETR.fine_tuning_recipe)
}

fn median_object_side(objects: ObjectSides) -> u64 {
    (objects.median.round() as u64).max(1)
}

/// Coarser cells learn large objects sooner, but place small ones worse.
fn centernet_stride(objects: ObjectSides) -> u64 {
    if objects.small >= 48.0 { 8 } else { 4 }
}

impl Detector {
    /// The entry of the config's `model`, if it has one.
    pub fn of(config: &Value) -> Option<&'static Self> {
        let model = &config["model"];
        // The key holds a component's name, the name of a block, or a block.
        let block = model.as_str().map_or(model, |name| &config[name]);
        let names = [model, &block["!"], &block["type"], &block["name"]];
        let is_named =
            |name: &str| names.iter().any(|own| *own == name) || model.get(name).is_some();
        if is_named(CENTERNET.model) && trains_with(config, "RandomWindow") {
            return Some(&CENTERNET_ON_WINDOWS);
        }
        DETECTORS.iter().find(|detector| is_named(detector.model))
    }
}
