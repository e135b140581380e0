//! Choosing the input size: `image_size`, and every transform's `size` that says `auto`.

use railkit_config::Config;
use railkit_vision::transform::{BatchImageCollateFunction, Extent};
use railkit_vision::{Size, Transform};
use serde::Deserialize;
use serde_json::{Value, json};

use super::DERIVED;
use super::blocks::{Block, blocks_of, trains_with};
use super::facts::Facts;
use super::sizing::{Sizing, round_side};
use crate::recipe::overrides::{is_of_recipe, is_overridden};
use crate::recipe::{AUTO, LOADERS, SCORED_LOADERS, TRAIN_LOADER, children};

/// The transforms whose `size` is that of their result.
const RESIZERS: [&str; 4] = ["Resize", "Letterbox", "RandomResizedCrop", "CenterCrop"];
/// The longest side that `image_size` may ask for.
const MAX_SIDE: u32 = 16_384;

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected the longer side, or [height, width]")]
enum ImageSize {
    Longer(u32),
    HeightWidth([u32; 2]),
}

/// For one of [`RESIZERS`].
impl Block<'_> {
    /// The size that it is written to give. A `Resize` with one length keeps each image's shape.
    fn written(&self) -> Option<Size> {
        match ImageSize::deserialize(&self.block["size"]).ok()? {
            ImageSize::HeightWidth([height, width]) => Some(Size::new(width, height)),
            ImageSize::Longer(side) => {
                (self.block["type"] != "Resize").then(|| Size::new(side, side))
            }
        }
    }

    /// The keys of the list of transforms that it is in.
    fn list(&self) -> &[String] {
        &self.path[..self.path.len().saturating_sub(1)]
    }

    /// Its size when the last resizer of its list, which gave `old`, gives `new`. A crop that
    /// follows it so keeps its share of the picture.
    fn scaled(&self, old: Size, new: Size) -> Option<Value> {
        let factor = |old: u32, new: u32| f64::from(new) / f64::from(old.max(1));
        let (across, down) = (factor(old.width, new.width), factor(old.height, new.height));
        let scale = |side: u32, factor: f64| (f64::from(side) * factor).round().max(1.0) as u32;
        Some(match ImageSize::deserialize(&self.block["size"]).ok()? {
            ImageSize::Longer(side) => json!(scale(side, across.max(down))),
            ImageSize::HeightWidth([height, width]) => {
                json!([scale(height, down), scale(width, across)])
            }
        })
    }
}

/// Returns the input size, if the config fixes one.
pub(super) fn resolve(
    config: &mut Config,
    sizing: &Sizing,
    facts: &Facts,
) -> anyhow::Result<Option<Size>> {
    let tree = config.to_value();
    let of_loader = |(_, loader): &(&str, &str)| blocks_of(&tree, loader, &RESIZERS);
    let resizers: Vec<Block> = LOADERS.iter().flat_map(of_loader).collect();
    let last_of_list = |one: &Block| resizers.iter().rposition(|other| other.list() == one.list());
    let last: Vec<&Block> =
        resizers.iter().map(|one| &resizers[last_of_list(one).unwrap_or_default()]).collect();
    let written = last.iter().rev().find_map(|resizer| resizer.written());

    // A size that was typed anywhere beats the `image_size` of a file.
    let is_given = config.location("image_size").is_some_and(|at| at.file().is_none());
    let is_own = |resizer: &Block| !is_given && is_overridden(config, resizer.key("size"));
    let own: Vec<bool> = resizers.iter().map(is_own).collect();
    let typed = last.iter().rev().filter(|resizer| is_own(resizer)).find_map(|r| r.written());
    let key = match !is_given && is_overridden(config, "eval_spatial_size") {
        true => "eval_spatial_size",
        false => "image_size",
    };
    let asked = match typed {
        _ if tree[key] == AUTO => None,
        Some(size) if key == "image_size" && config.contains(key) => {
            Some(ImageSize::HeightWidth([size.height, size.width]))
        }
        _ => config.get(key)?,
    };
    let has_auto = resizers.iter().any(|resizer| resizer.block["size"] == AUTO);
    let input = match (&asked, written) {
        (Some(ImageSize::HeightWidth([height, width])), _) => Size::new(*width, *height),
        (Some(ImageSize::Longer(longer)), shape) => match shape.or(facts.resumed_size()) {
            Some(shape) => within(shape, *longer),
            None => sizing.input_size_within(*longer),
        },
        (None, None) if has_auto => {
            facts.resumed_size().or(facts.trained_at).unwrap_or_else(|| sizing.input_size())
        }
        (None, Some(written)) => written,
        (None, None) => {
            config.remove("image_size");
            return Ok(None);
        }
    };
    let is_sound = |side| (1..=MAX_SIDE).contains(&side);
    let fault = match asked {
        Some(_) if resizers.is_empty() => Some(format!("no loader has a `Resize` to take `{key}`")),
        Some(ImageSize::Longer(0)) => Some(format!("`{key}` must be above 0")),
        Some(_) if !is_sound(input.width) || !is_sound(input.height) => {
            Some(format!("each side of `{key}` must be from 1 to {MAX_SIDE}"))
        }
        _ => None,
    };
    if let Some(fault) = fault {
        anyhow::bail!("{}", config.report(key, fault));
    }

    let from = if asked.is_some() { format!("the value of `{key}`") } else { DERIVED.to_owned() };
    let value = json!([input.height, input.width]);
    for ((resizer, last), is_own) in resizers.iter().zip(&last).zip(own) {
        if resizer.block["size"] == AUTO || (asked.is_some() && !is_own) {
            let old = last.written().filter(|_| last.path != resizer.path);
            let size = old.and_then(|old| resizer.scaled(old, input));
            config.set(resizer.key("size"), size.unwrap_or_else(|| value.clone()), &from)?;
        }
    }
    if asked.is_some() || has_auto || typed.is_some() {
        config.set("eval_spatial_size", value, &from)?;
    }
    if let Some(old) = written.filter(|&old| asked.is_some() && old != input) {
        rescale_augmentation(config, old, input, &from)?;
    }
    config.remove("image_size");
    Ok(Some(input))
}

/// Multi-scale training keeps its spread around the new size, and a mosaic's tiles their share of it.
fn rescale_augmentation(
    config: &mut Config,
    old: Size,
    new: Size,
    from: &str,
) -> anyhow::Result<()> {
    let factors = [(new.height, old.height), (new.width, old.width)]
        .map(|(new, old)| f64::from(new) / f64::from(old.max(1)));
    let collate = |key: &str| format!("{TRAIN_LOADER}.collate_fn.{key}");
    let is_typed = ["scales", "base_size"].iter().any(|key| is_overridden(config, &collate(key)));
    let choices = multi_scale_sizes(&config.to_value()[TRAIN_LOADER]);
    if !is_typed && !choices.is_empty() {
        let scaled = |size: Size| match [(size.height, 0), (size.width, 1)]
            .map(|(side, axis)| round_side(f64::from(side) * factors[axis]))
        {
            [height, width] if height == width => json!(height),
            sides => json!(sides),
        };
        config.set(&collate("scales"), choices.into_iter().map(scaled).collect::<Value>(), from)?;
        config.remove(&collate("base_size_repeat"));
    }
    let ops = format!("{TRAIN_LOADER}.dataset.transforms.ops");
    for (index, op) in children(&config.get(&ops).unwrap_or_default()) {
        let key = format!("{ops}.{index}.output_size");
        if let Some(side) = op["output_size"].as_f64().filter(|_| !is_overridden(config, &key)) {
            config.set(&key, (side * factors[0].min(factors[1])).ceil() as u32, from)?;
        }
    }
    Ok(())
}

/// The sizes to which a loader's `collate_fn` may resize a batch.
pub fn multi_scale_sizes(loader: &Value) -> Vec<Size> {
    let sizes = ["scales", "base_size", "base_size_repeat"]
        .map(|key| Some((key, loader["collate_fn"].get(key)?.clone())));
    let collate =
        BatchImageCollateFunction::deserialize(Value::from_iter(sizes.into_iter().flatten()));
    let choices = collate.ok().filter(|it| it.check().is_ok()).map(|it| it.choices());
    choices.into_iter().flatten().map(Extent::size).collect()
}

fn within(shape: Size, longer: u32) -> Size {
    let factor = f64::from(longer) / f64::from(shape.width.max(shape.height).max(1));
    let [width, height] =
        [shape.width, shape.height].map(|side| round_side(f64::from(side) * factor));
    Size::new(width, height)
}

/// Gives each `RandomWindow` that says `auto` this size, and returns the size of the last one.
pub(super) fn resolve_windows(
    config: &mut Config,
    size: Size,
    facts: &Facts,
) -> anyhow::Result<Option<Size>> {
    let (tree, mut last) = (config.to_value(), None);
    for window in blocks_of(&tree, TRAIN_LOADER, &["RandomWindow"]) {
        if window.block["size"] == AUTO {
            let before = facts.resumed_value(&format!("{}.size", window.path.join("."))).cloned();
            config.set(
                window.key("size"),
                before.unwrap_or(json!([size.height, size.width])),
                DERIVED,
            )?;
        }
        last = config.get::<Extent>(window.key("size")).ok().map(Extent::size);
    }
    Ok(last)
}

/// A config that has replaced a recipe's training transforms with stretching ones is validated on
/// stretched images too, rather than on the recipe's letterboxed ones.
pub(super) fn validate_as_trained(config: &mut Config) -> anyhow::Result<()> {
    let tree = config.to_value();
    if !trains_with(&tree, "Resize") || trains_with(&tree, "Letterbox") {
        return Ok(());
    }
    for loader in SCORED_LOADERS {
        for letterbox in blocks_of(&tree, loader, &["Letterbox"]) {
            let key = letterbox.key("type");
            if is_of_recipe(config, &key) {
                config.set(key, "Resize", "the training transforms")?;
            }
        }
    }
    Ok(())
}
