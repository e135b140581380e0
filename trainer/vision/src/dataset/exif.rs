//! Whether a data set's boxes were drawn on its images as stored, or as EXIF turns them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What becomes of the EXIF orientations of a data set's images.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Exif {
    /// The sizes in the labels decide, once for the whole data set.
    #[default]
    Auto,
    /// Images are turned upright.
    Apply,
    /// Images stay as they are stored.
    Ignore,
}

impl std::str::FromStr for Exif {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "auto" => Ok(Self::Auto),
            "apply" => Ok(Self::Apply),
            "ignore" => Ok(Self::Ignore),
            _ => Err("expected auto, apply or ignore".to_owned()),
        }
    }
}
