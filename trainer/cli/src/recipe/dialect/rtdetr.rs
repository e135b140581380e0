//! What the repositories of RT-DETR, D-FINE and DEIM spell in ways of their own.

use railkit_config::Config;
use serde_json::{Value, json};

use crate::recipe::{LOADERS, TRAIN_LOADER};

const ORIGIN: &str = "the dialect";
/// The top-level keys of DEIM's `flatcosine`.
const FLAT_COSINE: [&str; 4] = ["warmup_iter", "flat_epoch", "no_aug_epoch", "lr_gamma"];
/// The collate functions that only stack a batch.
const PLAIN_COLLATION: [&str; 2] = ["default_collate_fn", "batch_image_collate_fn"];

pub(super) fn translate(config: &mut Config) -> anyhow::Result<()> {
    // Where both spellings are given, the later of the two was meant to override.
    if config.is_later("epoches", "epochs") {
        rename(config, "epoches", "epochs")?;
    }
    config.remove("epoches");
    for (_, loader) in LOADERS {
        warn_of_idle_policy(config, loader);
        transforms(config, loader)?;
    }
    first_rtdetr(config)?;
    flat_cosine(config)?;

    let tree = config.to_value();
    let (stage, stop_epoch) =
        ("second_stage_epoch", &tree[TRAIN_LOADER]["collate_fn"]["stop_epoch"]);
    if (tree["model"] == "DFINE" || tree["model"] == "DEIM")
        && stop_epoch.is_u64()
        && tree.get(stage).is_none()
    {
        let before = config.clone();
        config.set_from(
            stage,
            stop_epoch.clone(),
            &before,
            &format!("{TRAIN_LOADER}.collate_fn.stop_epoch"),
        )?;
    }
    if tree["DFINETransformer"]["box_noise_scale"].as_f64().is_some_and(|scale| scale != 1.0) {
        let message = "D-FINE's decoder always takes 1 here, as the original does";
        tracing::warn!("{}", config.report("DFINETransformer.box_noise_scale", message));
    }
    Ok(())
}

/// Moves a value, which goes on knowing the line that it was written in.
fn rename(config: &mut Config, from: &str, to: &str) -> anyhow::Result<()> {
    if config.contains(from) {
        let before = config.clone();
        config.set_from(to, before.get::<Value>(from)?, &before, from)?;
        config.remove(from);
    }
    Ok(())
}

/// The published configs inherit policies that name transforms which they lack, so it is no error.
fn warn_of_idle_policy(config: &Config, loader: &str) {
    let tree = config.to_value();
    let compose = &tree[loader]["dataset"]["transforms"];
    let ops = compose["ops"].as_array().into_iter().flatten();
    let Some(names) = ops.map(|op| op["type"].as_str()).collect::<Option<Vec<_>>>() else { return };
    let ended = compose["policy"]["ops"].as_array().into_iter().flatten().filter_map(Value::as_str);
    // DEIM's policy names its mosaic also in the configs that have none.
    for absent in ended.filter(|name| !names.contains(name) && *name != "Mosaic") {
        let message = format!("the `policy` ends `{absent}`, which is not among the `ops`");
        tracing::warn!(
            "{}",
            config.report(&format!("{loader}.dataset.transforms.policy.ops"), message)
        );
    }
}

/// `rtdetr_pytorch` has the names of torchvision 0.15, and DEIM a `Mosaic` of its own.
fn transforms(config: &mut Config, loader: &str) -> anyhow::Result<()> {
    let tree = config.to_value();
    if PLAIN_COLLATION.iter().any(|name| tree[loader]["collate_fn"] == *name) {
        config.remove(&format!("{loader}.collate_fn"));
    }
    let (list, compose) =
        (format!("{loader}.dataset.transforms"), &tree[loader]["dataset"]["transforms"]);
    for (index, op) in compose["ops"].as_array().into_iter().flatten().enumerate() {
        let key = |name: &str| format!("{list}.ops.{index}.{name}");
        let name = match op["type"].as_str().unwrap_or_default() {
            "SanitizeBoundingBox" => "SanitizeBoundingBoxes",
            "ConvertDtype" | "ConvertImageDtype" | "ToDtype" => "ConvertPILImage",
            "ToImageTensor" | "ToImage" => {
                config.set(&key("scale"), false, ORIGIN)?;
                "ConvertPILImage"
            }
            "ConvertBox" => {
                rename(config, &key("out_fmt"), &key("fmt"))?;
                "ConvertBoxes"
            }
            "Mosaic" if op.get("output_size").is_some() || compose.get("mosaic_prob").is_some() => {
                // The loader has a cache of its own, from which a mosaic's images come too.
                for name in ["use_cache", "max_cached_images", "random_pop"] {
                    config.remove(&key(name));
                }
                if let Some(at) = compose["policy"]["ops"]
                    .as_array()
                    .and_then(|ops| ops.iter().position(|it| it == "Mosaic"))
                {
                    config.set(&format!("{list}.policy.ops.{at}"), "AffineMosaic", ORIGIN)?;
                }
                "AffineMosaic"
            }
            _ => continue,
        };
        config.set(&key("type"), name, ORIGIN)?;
    }
    Ok(())
}

/// `rtdetr_pytorch`, in the words that `rtdetrv2_pytorch` has for the same model.
fn first_rtdetr(config: &mut Config) -> anyhow::Result<()> {
    let tree = config.to_value();
    if tree["criterion"] != "SetCriterion" || tree["model"] != "RTDETR" {
        return Ok(());
    }
    config.set("criterion", "RTDETRCriterion", ORIGIN)?;
    rename(config, "SetCriterion", "RTDETRCriterion")?;
    for (from, to) in [
        ("num_decoder_layers", "num_layers"),
        ("num_decoder_points", "num_points"),
        ("learnt_init_query", "learn_query_content"),
    ] {
        rename(config, &format!("RTDETRTransformer.{from}"), &format!("RTDETRTransformer.{to}"))?;
    }
    if tree["RTDETR"]["multi_scale"].is_array() && tree[TRAIN_LOADER].is_object() {
        let collate = format!("{TRAIN_LOADER}.collate_fn");
        config.set(&collate, json!({"type": "BatchImageCollateFunction"}), ORIGIN)?;
        rename(config, "RTDETR.multi_scale", &format!("{collate}.scales"))?;
    }
    config.remove("RTDETR.multi_scale");
    for (key, value) in
        [("HybridEncoder.version", json!("v1")), ("evaluator", json!({"type": "CocoEvaluator"}))]
    {
        if !config.contains(key) {
            config.set(key, value, ORIGIN)?;
        }
    }
    Ok(())
}

/// DEIM's `lrsheduler`, so spelt, takes the place of both of the other schedulers.
fn flat_cosine(config: &mut Config) -> anyhow::Result<()> {
    let name = config.get::<Option<String>>("lrsheduler")?;
    if let Some(other) = name.as_ref().filter(|name| *name != "flatcosine") {
        anyhow::bail!(
            "{}",
            config.report("lrsheduler", format!("DEIM has only `flatcosine`, not `{other}`"))
        );
    }
    config.remove("lrsheduler");
    if name.is_some() {
        config.remove("lr_warmup_scheduler");
        config.set("lr_scheduler", json!({"type": "FlatCosineLR"}), ORIGIN)?;
        FLAT_COSINE
            .iter()
            .try_for_each(|key| rename(config, key, &format!("lr_scheduler.{key}")))?;
    }
    Ok(())
}
