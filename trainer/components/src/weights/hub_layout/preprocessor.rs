//! `preprocessor_config.json` as transforms. The defaults are those of `DetrImageProcessor`.

use serde::Deserialize;
use serde_json::{Value, json};

use super::JsonFile;
use crate::error::Result;

#[derive(Deserialize)]
pub(super) struct Preprocessor {
    do_resize: Option<bool>,
    size: Option<Size>,
    max_size: Option<u32>,
    resample: Option<u8>,
    do_rescale: Option<bool>,
    rescale_factor: Option<f64>,
    do_normalize: Option<bool>,
    image_mean: Option<PerChannel>,
    image_std: Option<PerChannel>,
    do_pad: Option<bool>,
    pad_size: Option<Value>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(
    untagged,
    expecting = "expected a `size` with `shortest_edge`, with `height` and `width`, or with `max_height` and `max_width`"
)]
enum Size {
    Shorter(u32),
    Edges { shortest_edge: u32, longest_edge: Option<u32> },
    Exact { height: u32, width: u32 },
    Within { max_height: u32, max_width: u32 },
}

#[derive(Clone, Copy, Deserialize)]
#[serde(untagged, expecting = "expected a mean or a deviation of one number or of three")]
enum PerChannel {
    Same(f64),
    Each([f64; 3]),
}

impl Preprocessor {
    /// Fills in where the defaults of `RTDetrImageProcessor` differ.
    pub(super) fn take_rtdetr_defaults(&mut self) {
        self.size.get_or_insert(Size::Exact { height: 640, width: 640 });
        self.do_normalize.get_or_insert(false);
        self.do_pad.get_or_insert(false);
    }

    pub(super) fn transforms(&self, file: &JsonFile) -> Result<Vec<Value>> {
        let pads = self.do_pad != Some(false) && self.pad_size.is_some();
        file.require(
            !pads,
            "`pad_size`, with which boxes are learnt as shares of the padded picture",
        )?;
        let resize = (self.do_resize != Some(false)).then(|| self.resize(file)).transpose()?;
        Ok(resize
            .into_iter()
            .chain([json!({"type": "ConvertPILImage"}), self.normalize()])
            .collect())
    }

    fn resize(&self, file: &JsonFile) -> Result<Value> {
        let (size, max_size) = match self.size.unwrap_or(Size::Shorter(800)) {
            Size::Shorter(side) => (json!(side), self.max_size.or(Some(1333))),
            Size::Edges { shortest_edge, longest_edge } => (json!(shortest_edge), longest_edge),
            Size::Exact { height, width } => (json!([height, width]), None),
            Size::Within { max_height, max_width } => {
                file.require(max_height == max_width, "a `max_height` other than `max_width`")?;
                (json!(max_height), Some(max_width))
            }
        };
        // Pillow's numbers.
        let interpolation = match self.resample.unwrap_or(2) {
            0 => "nearest",
            2 => "bilinear",
            3 => "bicubic",
            other => return Err(file.lacks(&format!("`resample` {other}"))),
        };
        Ok(
            json!({"type": "Resize", "size": size, "max_size": max_size, "interpolation": interpolation}),
        )
    }

    /// It follows `ConvertPILImage`, which divides by 255, and so takes in any other factor.
    fn normalize(&self) -> Value {
        let factor = match self.do_rescale {
            Some(false) => 255.0,
            _ => self.rescale_factor.map_or(1.0, |factor| 255.0 * factor),
        };
        let of = |given: Option<PerChannel>, usual: [f64; 3], idle: f64| {
            let values = match given {
                _ if self.do_normalize == Some(false) => [idle; 3],
                Some(PerChannel::Same(value)) => [value; 3],
                Some(PerChannel::Each(values)) => values,
                None => usual,
            };
            values.map(|value| value / factor)
        };
        let mean = of(self.image_mean, [0.485, 0.456, 0.406], 0.0);
        json!({"type": "Normalize", "mean": mean, "std": of(self.image_std, [0.229, 0.224, 0.225], 1.0)})
    }
}
