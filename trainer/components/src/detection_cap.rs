//! The most detections that a model reports for one image.

use railkit_models::CenterNetPostprocessor;
use railkit_models::rtdetr::TopScores;
use serde_json::Value;

use crate::rtdetr::POSTPROCESSORS;

const SETTING: &str = "num_top_queries";
/// The most that the postprocessors take.
const MAX_DETECTIONS: usize = 10_000;

/// The change to a config that lets its model report more detections.
#[derive(Debug)]
#[non_exhaustive]
pub struct RaisedCap {
    /// The dotted keys that can hold the cap. The first is the one to set.
    pub keys: [String; 2],
    /// The new cap.
    pub value: usize,
}

/// How the model of `config` comes to report `wanted` detections an image. `None` if it does so
/// already, or has no cap that is known here.
pub fn raised_cap(config: &Value, wanted: usize) -> Option<RaisedCap> {
    let centernet = ("CenterNetPostprocessor", CenterNetPostprocessor::default().num_top_queries);
    let others = POSTPROCESSORS.map(|name| (name, TopScores::default().num_top_queries));
    let (blocks, usual) =
        [centernet].into_iter().chain(others).find_map(|(component, usual)| {
            let block = match &config["postprocessor"] {
                name if name == component => component,
                Value::String(name) if config[name]["type"] == component => name,
                block if block["type"] == component => "postprocessor",
                _ => return None,
            };
            Some(([block, component], usual))
        })?;
    let cap = blocks.iter().find_map(|block| config[block][SETTING].as_u64()?.try_into().ok());
    (wanted > usual.max(cap.unwrap_or(usual))).then(|| RaisedCap {
        keys: blocks.map(|block| format!("{block}.{SETTING}")),
        value: wanted.min(MAX_DETECTIONS),
    })
}
