//! The keys under which a run's weights describe themselves.

/// The metadata key of the resolved config, as JSON.
pub const CONFIG: &str = "config";
/// The metadata key of the classes, as JSON.
pub const CATEGORIES: &str = "categories";
/// The metadata key of the score threshold with the best F1 on the validation images.
pub const THRESHOLD: &str = "threshold";
/// The metadata key of short hashes of the images that the weights were trained on.
pub const TRAINED_ON: &str = "trained_on";
/// The metadata key of the scale at which a detector has seen its objects, as JSON.
pub const TILING: &str = "tiling";
