//! Settling what a config leaves to the data: every `auto`, and `image_size`.

use railkit_config::{Config, KeyPath};
use railkit_vision::Size;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{LOADERS, Profile, TRAIN_LOADER, shortcuts::origin, sizing::round_side};

pub(super) const AUTO: &str = "auto";
const DERIVED: &str = "derived from the data";
/// The transforms whose `size` is the input size.
const RESIZERS: [&str; 4] = ["Resize", "Letterbox", "RandomResizedCrop", "CenterCrop"];
/// Evaluations and checkpoints in a run whose epochs are short.
const MILESTONES: u64 = 12;
/// The most steps that may pass between them before every epoch gets one.
const LONG_EPOCH: u64 = 100;
/// The longest side that `image_size` may ask for.
const MAX_SIDE: u32 = 16_384;

/// What is known of a run when its config is settled.
pub struct Known<'a> {
    pub profile: &'a Profile,
    pub ranks: usize,
    /// The number of classes, which beats the config's.
    pub classes: Option<usize>,
    /// The input size at which given weights were trained, which beats a derived one.
    pub trained_at: Option<Size>,
}

/// Settles a config with stand-in values, to check or show it before any data is read.
pub fn settle_nominally(config: &mut Config) -> anyhow::Result<()> {
    let known = Known { profile: &Profile::NOMINAL, ranks: 1, classes: None, trained_at: None };
    settle(config, &known).map(drop)
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected the longer side, or [height, width]")]
enum ImageSize {
    Longer(u32),
    HeightWidth([u32; 2]),
}

/// Replaces every `auto`, and returns the input size if the config fixes one.
pub fn settle(config: &mut Config, known: &Known) -> anyhow::Result<Option<Size>> {
    let input = settle_sizes(config, known)?;
    let fill = |config: &mut Config, key: &str, value: u64| -> anyhow::Result<Option<u64>> {
        if config.get::<String>(key).is_ok_and(|text| text == AUTO) {
            config.set(key, value, DERIVED)?;
        }
        // A value of the wrong type is reported by the check.
        Ok(config.get(key).ok())
    };
    match known.classes {
        Some(classes) => config.set("num_classes", classes, DERIVED)?,
        None => drop(fill(config, "num_classes", 80)?),
    }
    let size = input.unwrap_or_else(|| known.profile.input_size());
    fill(config, "CenterNet.box_size", known.profile.box_size(size))?;
    let batch = known.profile.batch_size(size, known.ranks) as u64;
    let batch = match fill(config, &format!("{TRAIN_LOADER}.total_batch_size"), batch)? {
        Some(total) => total,
        None => (config.get::<u64>(format!("{TRAIN_LOADER}.batch_size").as_str()))
            .map_or(batch, |each| each.saturating_mul(known.ranks as u64)),
    };
    for (_, loader) in &LOADERS[1..] {
        let each = known.profile.batch_size(size, 1) as u64;
        fill(config, &format!("{loader}.batch_size"), each)?;
    }
    let max_iters = config.get::<u64>("max_iters").ok();
    // A recipe's own length gives way to the user's count of batches.
    let is_recipes =
        |at: railkit_config::Location| at.file().is_some_and(|file| file.starts_with("builtin:"));
    if max_iters.is_some() && config.location("epochs").is_some_and(is_recipes) {
        config.remove("epochs");
    }
    let per_epoch = (config.get::<u64>("iters_per_inner_epoch"))
        .unwrap_or_else(|_| known.profile.batches_per_epoch(batch as usize))
        .max(1);
    let epochs = fill(config, "epochs", known.profile.epochs(batch as usize))?;
    let steps = max_iters.unwrap_or(epochs.unwrap_or(1).saturating_mul(per_epoch));
    let between = (steps / per_epoch / MILESTONES).min(LONG_EPOCH / per_epoch).max(1);
    fill(config, "eval_freq", between)?;
    fill(config, "checkpoint_freq", between)?;
    fill(config, "lr_warmup_scheduler.warmup_duration", (steps / 12).clamp(1, 500))?;
    Ok(input)
}

fn settle_sizes(config: &mut Config, known: &Known) -> anyhow::Result<Option<Size>> {
    let profile = known.profile;
    let tree = config.to_value();
    let mut sizes = Vec::new();
    for (_, loader) in LOADERS {
        find_sizes(&tree[loader], &mut vec![loader.to_owned()], &mut sizes);
    }
    let written = sizes.iter().rev().find_map(|(_, size)| <[u32; 2]>::deserialize(*size).ok());
    let written = written.map(|[height, width]| Size::new(width, height));
    let asked = if tree["image_size"] == AUTO { None } else { config.get("image_size")? };
    let has_auto = sizes.iter().any(|(_, size)| *size == AUTO);
    let input = match (&asked, written) {
        (Some(ImageSize::HeightWidth([height, width])), _) => Size::new(*width, *height),
        (Some(ImageSize::Longer(longer)), Some(shape)) => within(shape, *longer),
        (Some(ImageSize::Longer(longer)), None) => profile.input_size_within(*longer),
        (None, None) if has_auto => known.trained_at.unwrap_or_else(|| profile.input_size()),
        (None, Some(written)) => written,
        (None, None) => return Ok(None),
    };
    let is_sound = |side| (1..=MAX_SIDE).contains(&side);
    let fault = match asked {
        Some(_) if sizes.is_empty() => Some("no loader has a `Resize` to take `image_size`".into()),
        Some(ImageSize::Longer(0)) => Some("`image_size` must be above 0".to_owned()),
        Some(_) if !is_sound(input.width) || !is_sound(input.height) => {
            Some(format!("each side of `image_size` must be from 1 to {MAX_SIDE}"))
        }
        _ => None,
    };
    if let Some(fault) = fault {
        anyhow::bail!("{}", config.report("image_size", fault));
    }
    let from = if asked.is_some() { origin(config, "image_size") } else { DERIVED.to_owned() };
    let value = json!([input.height, input.width]);
    for (path, _) in sizes.iter().filter(|(_, size)| asked.is_some() || *size == AUTO) {
        config.set(KeyPath::from_iter(path), value.clone(), &from)?;
    }
    if asked.is_some() || has_auto {
        config.set("eval_spatial_size", value, &from)?;
    }
    // Multi-scale training keeps its spread around the new size.
    let scales = format!("{TRAIN_LOADER}.collate_fn.scales");
    if let (Some(_), Some(old), Ok(sides)) = (asked, written, config.get::<Vec<u32>>(&*scales)) {
        let factor = (input.area() as f64 / old.area().max(1) as f64).sqrt();
        let sides = sides.into_iter().map(|side| round_side(f64::from(side) * factor));
        config.set(&*scales, sides.collect::<Value>(), &from)?;
    }
    config.remove("image_size");
    Ok(Some(input))
}

fn within(shape: Size, longer: u32) -> Size {
    let factor = f64::from(longer) / f64::from(shape.width.max(shape.height).max(1));
    let [width, height] =
        [shape.width, shape.height].map(|side| round_side(f64::from(side) * factor));
    Size::new(width, height)
}

fn find_sizes<'a>(
    node: &'a Value,
    path: &mut Vec<String>,
    found: &mut Vec<(Vec<String>, &'a Value)>,
) {
    if RESIZERS.iter().any(|name| node["type"] == *name) {
        return found.push(([&path[..], &["size".to_owned()]].concat(), &node["size"]));
    }
    let items =
        node.as_array().into_iter().flatten().enumerate().map(|(i, item)| (i.to_string(), item));
    let entries = node.as_object().into_iter().flatten().map(|(key, value)| (key.clone(), value));
    for (key, inner) in items.chain(entries) {
        path.push(key);
        find_sizes(inner, path, found);
        path.pop();
    }
}
