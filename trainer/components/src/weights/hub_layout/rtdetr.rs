//! transformers' `RTDetrConfig`, `RTDetrV2Config` and `DFineConfig`. A key that a file omits has the
//! same default here as there.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::resnet::ResNet;
use super::{JsonFile, Model, rtdetr_tensors};
use crate::error::Result;

/// Pairs of a key there and a key here.
type Keys = &'static [(&'static str, &'static str)];

const OF_ENCODER: Keys = &[
    ("encoder_hidden_dim", "hidden_dim"),
    ("encode_proj_layers", "use_encoder_idx"),
    ("encoder_layers", "num_encoder_layers"),
    ("encoder_attention_heads", "nhead"),
    ("encoder_ffn_dim", "dim_feedforward"),
    ("dropout", "dropout"),
    ("encoder_activation_function", "enc_act"),
    ("positional_encoding_temperature", "pe_temperature"),
    ("hidden_expansion", "expansion"),
    ("depth_mult", "depth_mult"),
    ("activation_function", "act"),
];
const OF_DECODER: Keys = &[
    ("d_model", "hidden_dim"),
    ("num_queries", "num_queries"),
    ("num_feature_levels", "num_levels"),
    ("decoder_n_points", "num_points"),
    ("decoder_method", "cross_attn_method"),
    ("decoder_attention_heads", "nhead"),
    ("decoder_layers", "num_layers"),
    ("decoder_ffn_dim", "dim_feedforward"),
    ("decoder_activation_function", "activation"),
    ("dropout", "dropout"),
    ("eval_idx", "eval_idx"),
    ("learn_initial_query", "learn_query_content"),
    ("num_denoising", "num_denoising"),
    ("label_noise_ratio", "label_noise_ratio"),
    ("box_noise_scale", "box_noise_scale"),
];
const OF_DFINE_DECODER: Keys =
    &[("max_num_bins", "reg_max"), ("reg_scale", "reg_scale"), ("layer_scale", "layer_scale")];
/// The settings that railkit has in only one form.
const FIXED: [(&str, f64); 6] = [
    ("decoder_offset_scale", 0.5),
    ("layer_norm_eps", 1e-5),
    ("batch_norm_eps", 1e-5),
    ("lqe_hidden_dim", 64.0),
    ("lqe_layers", 2.0),
    ("top_prob_values", 4.0),
];

#[derive(Deserialize)]
struct Config {
    model_type: String,
    transformers_version: Option<String>,
    backbone: Option<String>,
    backbone_config: Option<Backbone>,
    freeze_backbone_batch_norms: Option<bool>,
    normalize_before: Option<bool>,
    use_focal_loss: Option<bool>,
}

/// An `RTDetrResNetConfig` or an `HGNetV2Config`.
#[derive(Default, Deserialize)]
struct Backbone {
    model_type: Option<String>,
    out_indices: Option<Vec<usize>>,
    hidden_act: Option<String>,
    #[serde(flatten)]
    resnet: ResNet,
    stem_channels: Option<[usize; 3]>,
    stage_out_channels: Option<[usize; 4]>,
    use_learnable_affine_block: Option<bool>,
}

pub(super) fn translate(file: &JsonFile) -> Result<Model> {
    let (config, all) = (file.parse::<Config>()?, file.parse::<Map<String, Value>>()?);
    for (key, only) in FIXED {
        let is_usual = all.get(key).and_then(Value::as_f64).is_none_or(|value| value == only);
        file.require(is_usual, &format!("another `{key}` than {only}"))?;
    }
    file.require(config.normalize_before != Some(true), "`normalize_before`")?;
    file.require(
        config.use_focal_loss != Some(false),
        "scores by softmax (`use_focal_loss: false`)",
    )?;
    if let (Some(name), None) = (&config.backbone, &config.backbone_config) {
        return Err(file.lacks(&format!("the backbone `{name}`")));
    }

    let [model, decoder, criterion, postprocessor, version] = match &*config.model_type {
        "rt_detr" => {
            ["RTDETR", "RTDETRTransformer", "RTDETRCriterion", "RTDETRPostProcessor", "v1"]
        }
        "rt_detr_v2" => {
            ["RTDETR", "RTDETRTransformerv2", "RTDETRCriterionv2", "RTDETRPostProcessor", "v2"]
        }
        _ => ["DFINE", "DFINETransformer", "DFINECriterion", "DFINEPostProcessor", "dfine"],
    };
    let is_dfine = model == "DFINE";
    let taken = |keys: &[Keys]| {
        let given = |&(theirs, ours): &(&str, &'static str)| {
            Some((ours, all.get(theirs).filter(|it| !it.is_null())?.clone()))
        };
        Value::from_iter(keys.iter().copied().flatten().filter_map(given))
    };
    let mut encoder = taken(&[OF_ENCODER]);
    encoder["version"] = version.into();
    let major = config
        .transformers_version
        .as_deref()
        .and_then(|it| it.split('.').next()?.parse::<u32>().ok());
    if major >= Some(5) {
        encoder["true_positions"] = true.into();
    }
    let (backbone, mut block) =
        config.backbone_config.unwrap_or_default().translate(is_dfine, file)?;
    block["freeze_norm"] = config.freeze_backbone_batch_norms.unwrap_or(true).into();
    let config = json!({
        "task": "detection",
        "model": model,
        "criterion": criterion,
        "postprocessor": postprocessor,
        model: {"backbone": backbone, "encoder": "HybridEncoder", "decoder": decoder},
        backbone: block,
        "HybridEncoder": encoder,
        decoder: taken(&[OF_DECODER, if is_dfine { OF_DFINE_DECODER } else { &[] }]),
        criterion: losses(&all, is_dfine),
    });
    Ok(Model {
        config,
        renames: Vec::new(),
        restack: Some(rtdetr_tensors::restack),
        threshold: 0.5,
    })
}

fn losses(all: &Map<String, Value>, is_dfine: bool) -> Value {
    let number = |key: &str, usual: f64| all.get(key).and_then(Value::as_f64).unwrap_or(usual);
    let terms = [("vfl", 1.0), ("bbox", 5.0), ("giou", 2.0), ("fgl", 0.15), ("ddf", 1.5)];
    let weights = terms[..if is_dfine { 5 } else { 3 }].iter().map(|&(term, usual)| {
        (format!("loss_{term}"), number(&format!("weight_loss_{term}"), usual))
    });
    let costs = [("class", 2.0), ("bbox", 5.0), ("giou", 2.0)].map(|(cost, usual)| {
        (format!("cost_{cost}"), number(&format!("matcher_{cost}_cost"), usual))
    });
    json!({
        "losses": &["vfl", "boxes", "local"][..if is_dfine { 3 } else { 2 }],
        "weight_dict": Value::from_iter(weights),
        "alpha": number("focal_loss_alpha", 0.75),
        "gamma": number("focal_loss_gamma", 2.0),
        "matcher": {
            "type": "HungarianMatcher",
            "weight_dict": Value::from_iter(costs),
            "alpha": number("matcher_alpha", 0.25),
            "gamma": number("matcher_gamma", 2.0),
        },
    })
}

impl Backbone {
    /// The component and its settings.
    fn translate(&self, is_dfine: bool, file: &JsonFile) -> Result<(&'static str, Value)> {
        let usual = if is_dfine { "hgnet_v2" } else { "rt_detr_resnet" };
        let (name, mut block) = match self.model_type.as_deref().unwrap_or(usual) {
            "rt_detr_resnet" => ("PResNet", json!({"depth": self.resnet.depth(file)?})),
            "hgnet_v2" => {
                let use_lab = self.use_learnable_affine_block == Some(true);
                ("HGNetv2", json!({"name": self.size(file)?, "use_lab": use_lab}))
            }
            other => return Err(file.lacks(&format!("the backbone `{other}`"))),
        };
        file.require(
            self.hidden_act.as_ref().is_none_or(|it| it == "relu"),
            "this backbone with another `hidden_act` than relu",
        )?;
        // There, the stem is stage 0.
        let stages = self.out_indices.as_deref().unwrap_or(&[2, 3, 4]);
        file.require(!stages.contains(&0), "a detector on the stem's maps")?;
        block["return_idx"] = stages.iter().map(|stage| stage - 1).collect();
        (block["freeze_at"], block["pretrained"]) = ((-1).into(), false.into());
        Ok((name, block))
    }

    fn size(&self, file: &JsonFile) -> Result<&'static str> {
        let first_stage = self.stage_out_channels.map_or(128, |channels| channels[0]);
        Ok(match (self.stem_channels.unwrap_or([3, 32, 48]), first_stage) {
            ([3, 16, 16], 64) => "B0",
            ([3, 24, 32], 64) => "B1",
            ([3, 24, 32], 96) => "B2",
            ([3, 24, 32], 128) => "B3",
            ([3, 32, 48], 128) => "B4",
            ([3, 32, 64], 128) => "B5",
            ([3, 48, 96], 192) => "B6",
            _ => return Err(file.lacks("this HGNetv2, only B0 to B6")),
        })
    }
}
