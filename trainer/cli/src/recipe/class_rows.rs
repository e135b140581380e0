//! Which class each output of an RT-DETR, D-FINE or DEIM stands for. Their repositories take a
//! category's id as its row, or with `remap_mscoco_category` its place among COCO's 80. Weights only go
//! both ways if the rows here are the same.

use railkit_components::weights::WeightsFile;
use railkit_vision::Category;
use serde_json::Value;

use super::TRAIN_LOADER;
use super::auto::is_rtdetr;

/// The classes of the model that `config` trains on data with the classes `known`.
pub fn rows_of_config(config: &Value, known: &[Category]) -> Vec<Category> {
    let has_ids = is_rtdetr(config) && config[TRAIN_LOADER]["dataset"]["type"] == "CocoDetection";
    let count = config["num_classes"].as_u64().filter(|&count| has_ids && count <= MAX_ROWS);
    let is_remapped = config["remap_mscoco_category"] == true;
    count
        .and_then(|count| rows(count as usize, is_remapped, known))
        .unwrap_or_else(|| known.to_vec())
}

/// The classes of `weights`, which name none. `known` are those of the data, if that is at hand.
pub fn rows_of_weights(config: &Value, weights: &WeightsFile, known: &[Category]) -> Vec<Category> {
    let count = weights.score_rows().map(|rows| rows as u64);
    let count = count.or(config["num_classes"].as_u64().filter(|_| known.is_empty()));
    let is_remapped = is_rtdetr(config) && config["remap_mscoco_category"] != false;
    let count = count.filter(|&count| count <= MAX_ROWS);
    count
        .and_then(|count| rows(count as usize, is_remapped, known))
        .unwrap_or_else(|| known.to_vec())
}

/// Above what any model takes, so that a larger count is refused before it is listed.
const MAX_ROWS: u64 = 1 << 20;

/// `None` if an id of `known` has no row, as with ids from 1 and one row for each.
fn rows(count: usize, is_remapped: bool, known: &[Category]) -> Option<Vec<Category>> {
    let coco = Category::of_coco();
    let is_coco = is_remapped && count == coco.len();
    if is_coco && known.is_empty() {
        return Some(coco);
    }
    let ids = if is_coco {
        coco.iter().map(|it| it.id).collect()
    } else {
        Vec::from_iter(0..count as i64)
    };
    let unnamed = |&id: &i64| match known.is_empty() {
        true => Category { id, name: id.to_string() },
        false => Category::placeholder(id),
    };
    let mut rows = Vec::from_iter(ids.iter().map(unnamed));
    for category in known {
        rows[ids.binary_search(&category.id).ok()?] = category.clone();
    }
    Some(rows)
}
