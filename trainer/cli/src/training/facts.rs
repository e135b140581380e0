//! What a run's data, weights and checkpoint tell about its classes and its config.

use anyhow::{Context, bail};
use railkit_components::weights;
use railkit_predict::Tiling;
use railkit_trainer::RunFolder;
use railkit_vision::Category;
use railkit_vision::eval::detection_cap;

use super::inputs::{Inputs, Weights};
use crate::console::{printable, shown};
use crate::recipe::{
    DataStatistics, Draft, Facts, ResumedRun, rows_of_config, rows_of_weights, symmetry_for,
};

/// The model's classes. Those of a resumed run keep their places, under the ids that the data has now.
pub fn classes(
    inputs: &Inputs,
    draft: &Draft,
    folder: &RunFolder,
) -> anyhow::Result<Vec<Category>> {
    let dataset = inputs.splits[0].data.dataset();
    if let Weights::ToEvaluate(model) = &inputs.weights {
        let by_id = || rows_of_weights(&draft.to_value(), &model.weights, dataset.categories());
        return Ok(model.categories.clone().unwrap_or_else(by_id));
    }
    let Some(stored) = stored(folder, weights::CATEGORIES) else {
        return Ok(rows_of_config(&draft.to_value(), dataset.categories()));
    };
    let stored: Vec<Category> = serde_json::from_str(stored).context("the checkpoint's classes")?;
    let mut dataset = dataset.clone();
    dataset.align_classes(&stored);
    let mut used = dataset.records().iter().flat_map(|record| record.classes());
    if let Some(new) = used.find(|&class| class >= stored.len()) {
        bail!(
            "{} has the class \"{}\", for which the resumed model has no output; fine-tune with \
             -t RUN instead, which keeps the known classes and adds the new ones",
            shown(dataset.source()),
            printable(&dataset.categories()[new].name)
        );
    }
    Ok(dataset.categories()[..stored.len()].to_vec())
}

fn stored<'a>(folder: &'a RunFolder, key: &str) -> Option<&'a str> {
    folder.resumption()?.metadata.get(key).map(String::as_str)
}

pub fn gather(inputs: &Inputs, draft: &Draft, classes: &[Category], folder: &RunFolder) -> Facts {
    let config = stored(folder, weights::CONFIG).and_then(|text| serde_json::from_str(text).ok());
    let dataset = inputs.splits[0].data.dataset();
    let evaluated =
        if let Weights::ToEvaluate(model) = &inputs.weights { Some(model) } else { None };
    Facts {
        statistics: DataStatistics::of(dataset),
        ranks: folder.ranks().world_size,
        classes: Some(classes.len()),
        logit_offsets: crate::data::logit_offsets(dataset, classes),
        detections: inputs.splits.iter().map(|split| detection_cap(split.data.dataset())).max(),
        exif: inputs.exif,
        overlaps: inputs.overlaps,
        trained_at: evaluated.and_then(|model| model.input_size()),
        trained_tiling: evaluated.map(|model| Tiling::of_weights(&model.weights)),
        symmetry: if evaluated.is_some() {
            Default::default()
        } else {
            symmetry_for(draft, dataset)
        },
        resumed: folder.resumption().map(|resumption| ResumedRun {
            config: config.unwrap_or_default(),
            total_batch_size: resumption.total_batch_size,
            ranks: resumption.world_size,
        }),
    }
}
