//! `data`, `val_data` and `test_data`, which stand for the loaders' data sets, and the paths in those.

use std::path::{Path, PathBuf};

use anyhow::{bail, ensure};
use railkit_config::{Config, KeyPath};
use railkit_vision::dataset::{Layout, Split};
use serde_json::{Value, json};

use super::overrides::is_overridden;
use super::{AUTO, LOADERS, TEST_LOADER, TRAIN_LOADER, VAL_LOADER};
use crate::data::identity;

/// For each loader, the key that names its folder alone.
const OWN_KEYS: [&str; 3] = ["data", "val_data", "test_data"];
/// The settings by which the built-in data sets find their files.
const PATH_KEYS: [&str; 9] = [
    "dir",
    "root",
    "data",
    "dataset_dir",
    "ann_file",
    "img_folder",
    "anno_path",
    "image_dir",
    "label_list",
];
/// Those of them that the others are relative to.
const BASES: [&str; 2] = ["root", "dataset_dir"];

/// Puts the folders in place of the loaders' data sets, and keeps their transforms. A run that is
/// `resumed` keeps what it knew of its data, which has only moved.
pub(super) fn expand_data(config: &mut Config, resumed: bool) -> anyhow::Result<()> {
    let mut dirs = Vec::new();
    for key in OWN_KEYS {
        dirs.push(config.get::<Option<PathBuf>>(key)?);
        config.remove(key);
    }
    if dirs[1..].iter().any(Option::is_some) {
        ensure!(
            config.contains(VAL_LOADER),
            "--val-data and --test-data take their transforms from `{VAL_LOADER}`, which the config lacks"
        );
    }
    if dirs[2].is_some() && !config.contains(TEST_LOADER) {
        let mut block = config.to_value()[VAL_LOADER].take();
        block["dataset"] = json!({"transforms": block["dataset"]["transforms"]});
        config.set(TEST_LOADER, block, "--test-data")?;
    }
    let tree = config.to_value();
    let dir_of = |loader: &str| tree[loader]["dataset"]["dir"].as_str().map(PathBuf::from);
    for ((split, loader), own) in LOADERS.into_iter().zip(&dirs) {
        let key = |name: &str| format!("{loader}.dataset.{name}");
        let is_named = |name: &&str| is_overridden(config, &key(name));
        let dir = match (own, &dirs[0]) {
            _ if !tree[loader].is_object() => continue,
            (Some(own), _) => own.clone(),
            (None, None) => continue,
            (None, Some(_)) if is_named(&"dir") => dir_of(loader).unwrap_or_default(),
            (None, Some(_)) if PATH_KEYS.iter().chain(&["type"]).any(is_named) => continue,
            (None, Some(_)) if resumed && dir_of(loader) != dir_of(TRAIN_LOADER) => continue,
            (None, Some(data)) => data.clone(),
        };
        let is_other = dir_of(loader).is_none_or(|earlier| identity(&earlier) != identity(&dir));
        use_folder(config, loader, split, &dir, is_other && !resumed)?;
    }
    if dirs[0].is_some() {
        if !is_overridden(config, "num_classes") {
            config.set("num_classes", AUTO, "--data")?;
        }
        config.remove("remap_mscoco_category");
    }
    share_hold_out(config, dirs[1].is_some())
}

/// Gives the two loaders of one folder the same rule for holding images out, since otherwise some
/// images would be in neither. `names_val` says that the validation folder was named by itself.
fn share_hold_out(config: &mut Config, names_val: bool) -> anyhow::Result<()> {
    let key =
        |name: &str| [TRAIN_LOADER, VAL_LOADER].map(|loader| format!("{loader}.dataset.{name}"));
    let [Ok(train), Ok(val)] = key("dir").map(|key| config.get::<PathBuf>(&key)) else {
        return Ok(());
    };
    let is_shared = identity(&train) == identity(&val);
    if is_shared && names_val && Layout::detect(&val).is_ok_and(|layout| !layout.has(Split::Val)) {
        return Ok(config.set(&key("split")[1], "train", "--val-data")?);
    }
    for mut keys in ["val_fraction", "split_seed", "fold", "folds"].map(key) {
        keys.sort_by_key(|key| (!is_overridden(config, key), !config.contains(key)));
        let [given, other] =
            keys.each_ref().map(|key| config.get::<Value>(key).unwrap_or_default());
        if !is_shared && is_overridden(config, &keys[0]) {
            bail!(
                "{}",
                config.report(
                    &keys[0],
                    "nothing is held out, since validation has a folder of its own"
                )
            );
        }
        if !is_shared || given == other {
            continue;
        }
        if !other.is_null() && is_overridden(config, &keys[0]) == is_overridden(config, &keys[1]) {
            bail!("{}", config.report(&keys[1], format!("this must be the same as `{}`", keys[0])));
        }
        config.set(&keys[1], given, "the other loader")?;
    }
    Ok(())
}

fn use_folder(
    config: &mut Config,
    loader: &str,
    split: &str,
    dir: &Path,
    is_other_data: bool,
) -> anyhow::Result<()> {
    const ORIGIN: &str = "--data";
    let (key, written) = (format!("{loader}.dataset"), config.to_value()[loader]["dataset"].take());
    let key = |name: &str| KeyPath::from(format!("{key}.{name}").as_str());
    if !written.is_object() {
        config.set(&format!("{loader}.dataset"), json!({}), ORIGIN)?;
    }
    let names = written.as_object().into_iter().flat_map(|block| block.keys().map(String::as_str));
    let stale: Vec<&str> = match written["type"] == "DataFolder" {
        // A fold means nothing in other data. Weights that have left their run name no folder.
        true if is_other_data && written["dir"].is_string() => vec!["fold", "label_format"],
        true if is_other_data => vec!["label_format"],
        true => Vec::new(),
        false => names.filter(|name| *name != "transforms").collect(),
    };
    // What was typed stays, for the check to refuse if a data folder has no use for it.
    for name in stale {
        if !is_overridden(config, key(name)) {
            config.remove(key(name));
        }
    }
    // Mixed data sets have their transforms in their parts.
    if let (Some(transforms), true) =
        (written.pointer("/datasets/0/transforms"), written["type"] == "Mixed")
    {
        config.set(key("transforms"), transforms.clone(), ORIGIN)?;
    }
    config.set(key("type"), "DataFolder", ORIGIN)?;
    // An earlier run may have validated on its training images, which says nothing of other data.
    let is_stale =
        is_other_data && written["dir"].is_string() && !is_overridden(config, key("split"));
    if !config.contains(key("split")) || (is_stale && written["split"] == "train") {
        config.set(key("split"), split, ORIGIN)?;
    }
    let dir = std::path::absolute(dir).unwrap_or_else(|_| dir.to_owned());
    Ok(config.set(key("dir"), json!(dir.to_string_lossy()), ORIGIN)?)
}

/// Sets `key` in every loader, or in every loader's data folder if it starts with `dataset.`.
pub fn set_in_loaders(
    config: &mut Config,
    key: &str,
    value: Value,
    flag: &str,
) -> anyhow::Result<()> {
    let tree = config.to_value();
    let mut loaders: Vec<&str> = Vec::new();
    for (_, loader) in LOADERS {
        // A loader may be the name of a block, as PaddleDetection's readers are.
        let block = tree[loader].as_str().unwrap_or(loader);
        let fits = !key.starts_with("dataset.") || tree[block]["dataset"]["type"] == "DataFolder";
        loaders.extend((tree[block].is_object() && fits).then_some(block));
    }
    ensure!(!loaders.is_empty(), "{flag} has no data to apply to: give --data DIR");
    for loader in loaders {
        config.set(&format!("{loader}.{key}"), value.clone(), flag)?;
    }
    Ok(())
}

/// Trains on all but one fold of the training images, and validates on that one. Without a `fold`,
/// only their number is noted.
pub fn hold_out_fold(config: &mut Config, fold: Option<usize>, folds: usize) -> anyhow::Result<()> {
    let tree = config.to_value();
    let dir_of =
        |loader: &str| tree[loader]["dataset"]["dir"].as_str().map(|dir| identity(dir.as_ref()));
    for loader in [TRAIN_LOADER, VAL_LOADER] {
        if tree[loader]["dataset"]["type"] != "DataFolder" {
            bail!("folds are cut from a data folder, and `{loader}` has none: give --data DIR");
        }
        ensure!(
            dir_of(loader) == dir_of(TRAIN_LOADER),
            "each fold is validated on training images, so --folds takes no other validation folder"
        );
        config.set(&format!("{loader}.dataset.folds"), folds, "--folds")?;
        if let Some(fold) = fold {
            config.set(&format!("{loader}.dataset.fold"), fold, "--fold")?;
        }
    }
    Ok(())
}

/// Makes the relative paths of data and weights absolute, so that the config works from any folder.
pub fn make_paths_absolute(config: &mut Config) -> anyhow::Result<()> {
    let (tree, mut found) = (config.to_value(), Vec::new());
    for key in ["pretrained", "tuning"] {
        found.extend(tree[key].as_str().map(|path| (vec![key.to_owned()], path)));
    }
    find_paths(&tree, &mut Vec::new(), &mut found);
    for (keys, path) in found {
        let path = Path::new(if path.is_empty() { "." } else { path });
        if path.is_relative() && path.exists() {
            let absolute = std::path::absolute(path)?;
            // A working folder whose name is not UTF-8 cannot be written into YAML.
            let Some(text) = absolute.to_str() else { continue };
            config.set(KeyPath::from_iter(keys), text, "the working folder")?;
        }
    }
    Ok(())
}

fn find_paths<'a>(
    node: &'a Value,
    keys: &mut Vec<String>,
    found: &mut Vec<(Vec<String>, &'a str)>,
) {
    let has_base = BASES.iter().any(|base| node[base].is_string());
    for (key, inner) in super::children(node) {
        let is_path = if has_base { BASES.contains(&&*key) } else { PATH_KEYS.contains(&&*key) };
        keys.push(key);
        match inner.as_str() {
            Some(path) if is_path => found.push((keys.clone(), path)),
            _ => find_paths(inner, keys, found),
        }
        keys.pop();
    }
}
