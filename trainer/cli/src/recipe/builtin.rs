//! The recipes that are compiled into the binary.

use std::path::{Path, PathBuf};

use railkit_config::Loader;

macro_rules! embedded {
    ($($name:literal),* $(,)?) => {
        &[$(($name, include_str!(concat!("../../recipes/", $name, ".yml")))),*]
    };
}

/// The recipes that `--data` picks.
pub const DETECTION: &str = "centernet_r18";
pub const CLASSIFICATION: &str = "classifier_r18";

const RECIPES: &[(&str, &str)] = embedded![
    "shapes",
    "centernet_r18",
    "centernet_r34",
    "centernet_r50",
    "centernet_mobilenetv2",
    "centernet_baseline",
    "detr_r50",
    "dfine_n",
    "dfine_s",
    "dfine_m",
    "dfine_l",
    "dfine_x",
    "rtdetrv2_r18",
    "rtdetrv2_r34",
    "rtdetrv2_r50",
    "rtdetrv2_r101",
    "classifier_r18",
    "classifier_small",
];

const PARTS: &[(&str, &str)] = embedded![
    "include/detection",
    "include/classification",
    "include/optimizer",
    "include/rtdetr",
    "include/rtdetrv2",
    "include/dfine"
];

/// Each recipe's name and what its first line says of it.
pub fn recipes() -> impl Iterator<Item = (&'static str, &'static str)> {
    let summary = |text: &'static str| text.lines().next().unwrap_or("").trim_start_matches("# ");
    RECIPES.iter().map(move |(name, text)| (*name, summary(text)))
}

/// A loader that knows the recipes as `builtin:NAME.yml`.
pub fn loader() -> Loader {
    let embed =
        |loader: Loader, (name, text): &(&str, &str)| loader.embed(format!("{name}.yml"), *text);
    RECIPES.iter().chain(PARTS).fold(Loader::new(), embed)
}

/// The path under which [`loader`] knows a recipe.
pub fn path(recipe: &str) -> PathBuf {
    format!("builtin:{recipe}.yml").into()
}

/// The path to load for a recipe's name, a run folder or a file. A file of that name comes first.
pub fn locate(name: &Path) -> anyhow::Result<PathBuf> {
    let text = name.to_string_lossy();
    let saved = name.join(crate::runs::CONFIG);
    if name.is_file() {
        Ok(name.to_owned())
    } else if recipes().any(|(recipe, _)| recipe == text) {
        Ok(path(&text))
    } else if saved.is_file() {
        Ok(saved)
    } else if name.extension().is_some() || name.components().count() > 1 {
        // The loader says why it cannot be read.
        Ok(name.to_owned())
    } else {
        let message = format!("`{text}` is neither a file nor a recipe");
        let problem = railkit_registry::Problem::new(&[""; 0], message);
        anyhow::bail!("{}", problem.suggest(&text, recipes().map(|(recipe, _)| recipe)))
    }
}
