//! The tensors of transformers' RT-DETR and D-FINE, as the original repositories name and divide them.

use std::collections::BTreeMap;

use railkit_checkpoint::{Tensor, Weights};
use regex::Regex;
use serde_json::Value;

use crate::error::Result;

/// Patterns and their replacements, which apply in order.
type Renames = &'static [(&'static str, &'static str)];

/// Undoes what version 5 renames, and then moves each part to its module.
const OF_ALL: Renames = &[
    (r"^model\.", ""),
    (r"\.o_proj\.", ".out_proj."),
    (r"\.mlp\.fc", ".fc"),
    (r"\.mlp\.layers\.0\.", ".fc1."),
    (r"\.mlp\.layers\.1\.", ".fc2."),
    (r"^encoder\.aifi\.", "encoder.encoder."),
    (r"\.fc([12])\.", ".linear${1}."),
    (r"\.self_attn_layer_norm\.", ".norm1."),
    (r"\.encoder_attn_layer_norm\.", ".norm2."),
    (r"^(encoder\..*)\.final_layer_norm\.", "${1}.norm2."),
    (r"\.final_layer_norm\.", ".norm3."),
    (r"\.encoder_attn\.", ".cross_attn."),
    (r"\.n_points_scale", ".num_points_scale"),
    (r"^decoder\.(layers|lqe_layers)\.", "decoder.decoder.${1}."),
    (r"^(decoder\.)?class_embed\.", "decoder.dec_score_head."),
    (r"^(decoder\.)?bbox_embed\.", "decoder.dec_bbox_head."),
    (r"^weight_embedding\.", "decoder.tgt_embed."),
    (r"^(enc_|denoising_)", "decoder.${1}"),
    (r"^(en|de)coder_input_proj\.", "${1}coder.input_proj."),
    (r"^(decoder\.input_proj\.\d+)\.0\.", "${1}.conv."),
    (r"^(decoder\.input_proj\.\d+)\.1\.", "${1}.norm."),
    (r"^backbone\.model\.", "backbone."),
    (r"\.convolution\.", ".conv."),
];
const AFTER_V1: Renames = &[
    (r"^(encoder\.input_proj\.\d+)\.0\.", "${1}.conv."),
    (r"^(encoder\.input_proj\.\d+)\.1\.", "${1}.norm."),
    (r"\.enc_output\.0\.", ".enc_output.proj."),
    (r"\.enc_output\.1\.", ".enc_output.norm."),
];
const OF_DFINE: Renames = &[
    (r"(_blocks\.\d+)\.conv1\.", "${1}.cv1."),
    (r"(_blocks\.\d+)\.conv([23])\.", "${1}.cv${2}.1."),
    (r"(_blocks\.\d+)\.conv4\.", "${1}.cv4."),
    (r"\.csp_rep1\.", ".cv2.0."),
    (r"\.csp_rep2\.", ".cv3.0."),
    (r"(downsample_convs\.\d+)\.conv([12])\.", "${1}.0.cv${2}."),
];
const OF_PRESNET: Renames = &[
    (r"\.normalization\.", ".norm."),
    (r"\.embedder\.embedder\.0\.", ".conv1.conv1_1."),
    (r"\.embedder\.embedder\.1\.", ".conv1.conv1_2."),
    (r"\.embedder\.embedder\.2\.", ".conv1.conv1_3."),
    (r"\.encoder\.stages\.(\d+)\.layers\.", ".res_layers.${1}.blocks."),
    (r"\.layer\.0\.", ".branch2a."),
    (r"\.layer\.1\.", ".branch2b."),
    (r"\.layer\.2\.", ".branch2c."),
    (r"\.shortcut\.1\.", ".short.conv."),
    (r"\.shortcut\.", ".short."),
];
const OF_HGNET: Renames = &[
    (r"\.normalization\.", ".bn."),
    (r"\.embedder\.", ".stem."),
    (r"\.encoder\.stages\.", ".stages."),
];

pub(super) fn restack(weights: Weights, config: &Value) -> Result<Weights> {
    let version = &config["HybridEncoder"]["version"];
    let lists = [
        (OF_ALL, true),
        (AFTER_V1, version != "v1"),
        (OF_DFINE, version == "dfine"),
        (OF_PRESNET, config["PResNet"].is_object()),
        (OF_HGNET, config["HGNetv2"].is_object()),
    ];
    let rules = lists.into_iter().filter(|list| list.1).flat_map(|list| list.0);
    let compiled = |&(pattern, to)| (Regex::new(pattern).expect("the patterns are valid"), to);
    let rules: Vec<(Regex, &str)> = rules.map(compiled).collect();
    let rename = |name: String| {
        rules.iter().fold(name, |name, (pattern, to)| pattern.replace(&name, *to).into_owned())
    };
    // The heads may be there under two names, which become one.
    let mut tensors: BTreeMap<_, _> =
        weights.tensors.into_iter().map(|(name, it)| (rename(name), it)).collect();

    let queries = Vec::from_iter(tensors.keys().filter(|name| name.contains(".q_proj.")).cloned());
    for query in queries {
        let parts = ["q", "k", "v"]
            .map(|part| tensors.remove(&query.replace(".q_proj.", &format!(".{part}_proj."))));
        if let [Some(q), Some(k), Some(v)] = parts
            && let [rows, rest @ ..] = q.shape()
        {
            let values = [q.to_f32()?, k.to_f32()?, v.to_f32()?].concat();
            let stacked = Tensor::from_f32([&[3 * rows], rest].concat(), &values)?;
            tensors.insert(query.replace(".q_proj.", ".in_proj_"), stacked);
        }
    }
    for name in ["decoder.up", "decoder.reg_scale"] {
        if let Some(tensor) = tensors.get(name).cloned() {
            tensors.insert(format!("decoder.{name}"), tensor);
        }
    }
    Ok(Weights { tensors, ..Weights::default() })
}
