//! Weights files: what they say of their model, and loading them into one.

mod classes;
mod file;
mod flags;
mod hub_layout;
mod initial;
mod key_mapping;
mod metadata;
mod missing_keys;
mod saved_model;
mod shareable;

pub use self::classes::with_rows;
pub use self::file::WeightsFile;
pub use self::initial::{InitialSettings, InitialWeights, Pretrained};
pub use self::metadata::{CATEGORIES, CONFIG, THRESHOLD, TILING, TRAINED_ON};
pub use self::saved_model::SavedModel;
pub use self::shareable::{make_shareable, shareable};
