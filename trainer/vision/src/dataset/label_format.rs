//! The formats that labels come in, by the words that users choose them with.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A way of writing labels down.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum LabelFormat {
    /// COCO JSON.
    Coco,
    /// YOLO text, one file for each image.
    Yolo,
    /// Pascal VOC XML, one file for each image.
    Voc,
    /// LabelMe JSON, one file for each image.
    LabelMe,
    /// CVAT's XML for images.
    Cvat,
    /// A CSV table with one box in each row.
    Csv,
    /// One folder of images for each class.
    Classes,
}

impl LabelFormat {
    /// Every format. Of two that say the same, the earlier is read.
    pub const ALL: [Self; 7] =
        [Self::Coco, Self::Yolo, Self::Voc, Self::LabelMe, Self::Cvat, Self::Csv, Self::Classes];

    /// The word that chooses it.
    pub fn word(self) -> &'static str {
        match self {
            Self::Coco => "coco",
            Self::Yolo => "yolo",
            Self::Voc => "voc",
            Self::LabelMe => "labelme",
            Self::Cvat => "cvat",
            Self::Csv => "csv",
            Self::Classes => "classes",
        }
    }

    /// Its name in a sentence.
    pub fn title(self) -> &'static str {
        match self {
            Self::Coco => "COCO JSON",
            Self::Yolo => "YOLO text",
            Self::Voc => "Pascal VOC",
            Self::LabelMe => "LabelMe JSON",
            Self::Cvat => "CVAT XML",
            Self::Csv => "CSV table",
            Self::Classes => "class folders",
        }
    }
}

impl std::fmt::Display for LabelFormat {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(self.word())
    }
}

impl std::str::FromStr for LabelFormat {
    type Err = String;

    fn from_str(word: &str) -> Result<Self, String> {
        let found = Self::ALL.into_iter().find(|format| format.word().eq_ignore_ascii_case(word));
        found.ok_or_else(|| format!("expected one of {}", Self::ALL.map(Self::word).join(", ")))
    }
}
