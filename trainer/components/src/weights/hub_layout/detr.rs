//! transformers' `DetrConfig`.

use railkit_checkpoint::Rule;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::resnet::ResNet;
use super::{JsonFile, Model};
use crate::error::Result;

/// The keys that have the same names and defaults in `DETR` and in `DETRCriterion`.
const OF_MODEL: [&str; 12] = [
    "num_queries",
    "d_model",
    "encoder_layers",
    "encoder_attention_heads",
    "encoder_ffn_dim",
    "decoder_layers",
    "decoder_attention_heads",
    "decoder_ffn_dim",
    "activation_function",
    "dropout",
    "attention_dropout",
    "activation_dropout",
];
const OF_CRITERION: [&str; 6] = [
    "class_cost",
    "bbox_cost",
    "giou_cost",
    "bbox_loss_coefficient",
    "giou_loss_coefficient",
    "eos_coefficient",
];

#[derive(Deserialize)]
struct Config {
    backbone: Option<String>,
    backbone_config: Option<Backbone>,
    dilation: Option<bool>,
    position_embedding_type: Option<String>,
    num_channels: Option<usize>,
    auxiliary_loss: Option<bool>,
}

/// A `TimmBackboneConfig` or a `ResNetConfig`.
#[derive(Deserialize)]
struct Backbone {
    model_type: String,
    backbone: Option<String>,
    output_stride: Option<usize>,
    #[serde(flatten)]
    resnet: ResNet,
    hidden_act: Option<String>,
}

pub(super) fn translate(file: &JsonFile) -> Result<Model> {
    let (config, all) = (file.parse::<Config>()?, file.parse::<Map<String, Value>>()?);
    let output_stride = config.backbone_config.as_ref().and_then(|backbone| backbone.output_stride);
    let is_dilated =
        config.dilation == Some(true) || output_stride.is_some_and(|stride| stride != 32);
    file.require(!is_dilated, "DETR's dilated backbone (DC5)")?;
    let has_sines = config.position_embedding_type.as_ref().is_none_or(|kind| kind == "sine");
    file.require(has_sines, "DETR with learned positions")?;
    file.require(
        config.num_channels.is_none_or(|count| count == 3),
        "other `num_channels` than 3",
    )?;

    let taken = |keys: &[&str]| {
        Value::from_iter(keys.iter().filter_map(|&key| Some((key, all.get(key)?.clone()))))
    };
    let mut model = taken(&OF_MODEL);
    model["backbone"] = "ResNet".into();
    if config.auxiliary_loss == Some(true) {
        (model["auxiliary_loss"], model["norm_between_layers"]) = (true.into(), true.into());
    }
    let config = json!({
        "task": "detection",
        "model": "DETR",
        "criterion": "DETRCriterion",
        "postprocessor": "DETRPostprocessor",
        "DETR": model,
        "DETRCriterion": taken(&OF_CRITERION),
        "ResNet": {"depth": config.depth(file)?, "freeze_at": 1, "freeze_norm": true},
    });
    Ok(Model { config, renames: renames()?, restack: None, threshold: 0.5 })
}

impl Config {
    fn depth(&self, file: &JsonFile) -> Result<usize> {
        let timm_name = match &self.backbone_config {
            Some(backbone) if backbone.model_type == "resnet" => {
                let has_relu = backbone.hidden_act.as_ref().is_none_or(|it| it == "relu");
                file.require(has_relu, "a ResNet with another `hidden_act` than relu")?;
                return backbone.resnet.depth(file);
            }
            Some(backbone) => backbone.backbone.as_ref().unwrap_or(&backbone.model_type),
            None => self.backbone.as_deref().unwrap_or("resnet50"),
        };
        // `resnet50.a1_in1k` names its weights too, and `microsoft/resnet-50` its maker.
        let name =
            timm_name.trim_start_matches("timm/").trim_start_matches("microsoft/").replace('-', "");
        let is_named = |depth: &usize| name.split('.').next() == Some(&format!("resnet{depth}"));
        let lacking =
            || file.lacks(&format!("the backbone `{timm_name}`, only resnet18, 34, 50 and 101"));
        [18, 34, 50, 101].into_iter().find(is_named).ok_or_else(lacking)
    }
}

/// From the names of transformers 5, and of transformers' own ResNet, to those of the published files.
fn renames() -> Result<Vec<Rule>> {
    let mut pairs = [
        (r"^model\.backbone\.model\.", "model.backbone.conv_encoder.model."),
        (r"\.o_proj\.", ".out_proj."),
        (r"\.mlp\.(fc[12])\.", ".${1}."),
        (r"\.embedder\.embedder\.convolution\.", ".conv1."),
        (r"\.embedder\.embedder\.normalization\.", ".bn1."),
        (r"\.shortcut\.convolution\.", ".downsample.0."),
        (r"\.shortcut\.normalization\.", ".downsample.1."),
    ]
    .map(|(from, to)| (from.to_owned(), to.to_owned()))
    .to_vec();
    for (theirs, ours) in (0..4).zip(1..) {
        pairs.push((format!(r"\.encoder\.stages\.{theirs}\.layers\."), format!(".layer{ours}.")));
        pairs.push((format!(r"\.layer\.{theirs}\.convolution\."), format!(".conv{ours}.")));
        pairs.push((format!(r"\.layer\.{theirs}\.normalization\."), format!(".bn{ours}.")));
    }
    Ok(pairs.iter().map(|(from, to)| Rule::regex(from, to)).collect::<Result<_, _>>()?)
}
