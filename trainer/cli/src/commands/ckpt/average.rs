//! `railkit ckpt average`: the mean of one model's weights, class by class.

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use railkit_checkpoint::{Checkpoint, Rules, Weights, average};
use railkit_kernels::Device;
use railkit_models::{Architecture, Runtime};
use railkit_registry::{Registry, Target};
use railkit_vision::Category;
use serde_json::Value;

use crate::console::{printable, shown};
use crate::data::SplitRecord;
use crate::weights::{CATEGORIES, THRESHOLD, TRAINED_ON, WeightsFile, with_rows};

/// Settings of a model that only say how it starts or trains. The classes are compared by name.
const TRAINING_SETTINGS: [&str; 4] = ["box_size", "freeze_at", "freeze_norm", "num_classes"];

/// The classes come in the order of the last file that names them.
pub(super) fn mean(files: Vec<WeightsFile>, rules: &Rules, registry: &Registry) -> Result<Weights> {
    check_models(&files, registry)?;
    let last = files.iter().rev().find_map(|file| Some((file.path.clone(), file.categories()?)));
    let trained_on = SplitRecord::from_metadata(files.iter().filter_map(|f| f.text(TRAINED_ON)));
    let (mut checkpoints, mut copies) = (Vec::new(), Vec::new());
    for file in files {
        let rows = match (&last, file.categories()) {
            (Some((path, classes)), Some(own)) => {
                same_classes((&file.path, &own), (path, classes))?
            }
            _ => Vec::new(),
        };
        if rows.is_sorted() {
            checkpoints.push(file.into_checkpoint());
        } else {
            // On disk, because averaging holds one input in memory at a time.
            let copy = tempfile::NamedTempFile::new()?.into_temp_path();
            reordered(file, &rows, registry)?.save(&copy)?;
            checkpoints.push(Checkpoint::open(&copy)?);
            copies.push(copy);
        }
    }
    let mut mean = average(&checkpoints, rules)?;
    // It was measured for other weights.
    mean.metadata.remove(THRESHOLD);
    if let Some(of_last) = mean.metadata.get_mut(TRAINED_ON) {
        *of_last = trained_on.to_metadata();
    }
    if let Some((_, classes)) = last {
        mean.metadata.insert(CATEGORIES.into(), serde_json::to_string(&classes)?);
    }
    Ok(mean)
}

/// For each class of the second file, its row in the first.
fn same_classes(
    first: (&Path, &[Category]),
    second: (&Path, &[Category]),
) -> Result<Vec<Option<usize>>> {
    for ((path, classes), (other, others)) in [(first, second), (second, first)] {
        let mut taken = HashSet::new();
        let is_unpaired = |row: Option<usize>| row.is_none_or(|row| !taken.insert(row));
        if let Some(index) = Category::join(classes, others).into_iter().position(is_unpaired) {
            bail!(
                "cannot average models of different classes: {} has `{}`, and {} does not",
                shown(path),
                printable(&classes[index].name),
                shown(other)
            );
        }
    }
    Ok(Category::join(second.1, first.1))
}

fn reordered(file: WeightsFile, rows: &[Option<usize>], registry: &Registry) -> Result<Weights> {
    let path = shown(&file.path);
    let cannot = || format!("{path} lists the classes in another order, and its head is not found");
    let config = file.config().with_context(cannot)?;
    let task = crate::components::task(registry, &config, &Runtime::new(Device::cpu(1)?));
    let task = task.with_context(cannot)?;
    let head = task.class_tensors()?;
    ensure!(!head.is_empty(), cannot());
    let mut weights = file.into_checkpoint().load()?;
    for name in head {
        let background = task.architecture().has_background_row(&name);
        let tensor = weights.tensors.get_mut(&name);
        let tensor = tensor.filter(|tensor| {
            tensor.shape().first() == Some(&(rows.len() + usize::from(background)))
        });
        let tensor = tensor.with_context(cannot)?;
        *tensor = with_rows(tensor, tensor, rows)?;
    }
    Ok(weights)
}

/// Networks can differ in more than their tensors' shapes, such as in a stride.
fn check_models(files: &[WeightsFile], registry: &Registry) -> Result<()> {
    let mut described =
        files.iter().filter_map(|file| Some((&file.path, network(&file.config()?, registry)?)));
    let Some((first, model)) = described.next() else { return Ok(()) };
    match described.find(|(_, other)| *other != model) {
        None => Ok(()),
        Some((second, other)) => bail!(
            "cannot average different models:\n  {} is {model}\n  {} is {other}",
            shown(first),
            shown(second)
        ),
    }
}

/// A config's model with all its settings, however they were written.
fn network(config: &Value, registry: &Registry) -> Option<Value> {
    fn plain(node: &Value) -> Value {
        let Some(block) = node.as_object() else { return node.clone() };
        let kept = block.iter().filter(|(key, _)| !TRAINING_SETTINGS.contains(&key.as_str()));
        kept.map(|(key, value)| (key.clone(), plain(value))).collect()
    }
    let scope = railkit_components::scope(registry, config).ok()?;
    let plan = scope.dry_run(&[Target::new::<Box<dyn Architecture>>("model")]);
    plan.calls.first().map(|(_, call)| plain(&call.to_json()))
}
