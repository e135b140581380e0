//! The config with which `predict` and `export` run some weights.

use std::path::Path;

use anyhow::Context;
use railkit_components::data::LoaderSpec;
use railkit_components::weights::SavedModel;
use railkit_registry::{Arguments, Registry};
use railkit_vision::{Category, Size};

use super::auto::is_rtdetr;
use super::{DataStatistics, Draft, Facts, FinalConfig, LOADERS, Purpose, Source, rows_of_weights};
use crate::console::shown;

/// The input size of all published weights of RT-DETR and its descendants.
const PUBLISHED_SIZE: Size = Size { width: 640, height: 640 };

impl Source {
    /// Opens a model with the config of `-c`, or else with its own, at the size of `--image-size`.
    pub fn open_model(&self, path: &Path, registry: &Registry) -> anyhow::Result<SavedModel> {
        let has_config = self.config.is_some();
        let mut model = if has_config {
            SavedModel::open_for_own_config(path)?
        } else {
            SavedModel::open(path)?
        };
        let mut draft = if has_config {
            let draft = self.load(registry)?;
            crate::console::fail_with_all(&draft.check(registry, Purpose::Inspect)?.errors)?;
            draft
        } else {
            let path = shown(&model.weights.path);
            let carried = model.config.as_ref().with_context(|| {
                format!("{path} does not say which model it is for: give the config that it was trained with as -c CONFIG")
            })?;
            if self.image_size.is_none() {
                return Ok(model);
            }
            self.apply(super::from_value(carried, &path)?, false, registry)?
        };
        let tree = draft.to_value();
        let categories = model.categories.take();
        let categories = categories
            .unwrap_or_else(|| rows_of_weights(&tree, &model.weights, &labelled(&draft, registry)));
        anyhow::ensure!(
            !categories.is_empty(),
            "the weights name no classes: give their number as -u num_classes=N"
        );
        draft.config.set("num_classes", categories.len(), "the weights")?;

        let mut facts = Facts::new(DataStatistics::PLACEHOLDER);
        facts.trained_at = model.input_size().or(is_rtdetr(&tree).then_some(PUBLISHED_SIZE));
        model.config = Some(FinalConfig::new(&draft, &facts, registry)?.tree().clone());
        model.categories = Some(categories);
        Ok(model)
    }
}

/// The classes in the config's own labels, if those are on this machine.
fn labelled(draft: &Draft, registry: &Registry) -> Vec<Category> {
    let of_loader = |&(_, key): &(&str, &str)| {
        let loader: LoaderSpec =
            draft.placeholder_scope(registry).ok()?.build(key, &Arguments::new()).ok()?;
        Some(loader.dataset.parts.first()?.open().ok()?.categories().to_vec())
    };
    LOADERS.iter().rev().find_map(of_loader).unwrap_or_default()
}
