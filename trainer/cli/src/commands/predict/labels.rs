//! `--gt`: predicting on a data set's images as its labels know them.

use std::collections::{HashMap, HashSet};

use anyhow::{Result, bail, ensure};
use railkit_vision::dataset::{
    Depth, Exif, ImageIndex, ImageMention, Lookup, ProblemKind, inspect_together, path_as_text,
};
use railkit_vision::{Category, Dataset, MAX_PIXELS};

use super::input::Input;
use crate::commands::ground_truth::{Choice, GroundTruth};
use crate::console::{class_names, counted, printable};

/// Keeps the inputs that `truth` has, each with its record, and returns the `model`'s classes under
/// the labels' ids.
pub(super) fn keep_labelled(
    inputs: &mut Vec<Input>,
    truth: &GroundTruth,
    exif: Exif,
    model: &[Category],
) -> Result<Vec<Category>> {
    let files: Vec<_> = inputs.iter().map(|input| ImageMention::of_file(&input.path)).collect();
    let mut choice = truth.choose(&files, None)?;
    let places = choice.places(&files, "give the data set's own files")?;
    let labelled = truth.describe(&choice);
    let mut kept: Vec<(Input, usize)> = (inputs.drain(..).zip(places))
        .filter_map(|(input, place)| Some((input, place.record()?)))
        .collect();
    ensure!(!kept.is_empty(), "none of these images is in {labelled}");
    let (own, classes) = (choice.dataset.categories(), classes(&choice.dataset, model));
    ensure!(
        Category::join(model, own).iter().any(Option::is_some),
        "the model, with {}, has no class in common with {labelled}, with {}",
        class_names(model),
        class_names(own)
    );
    tracing::info!("{} of the {} given images are in {labelled}", kept.len(), files.len());
    if let absent @ 1.. = choice.dataset.len() - kept.len() {
        tracing::warn!("not given, and so scored as missed: {}", counted(absent, "labelled image"));
    }

    if !names_suffice(&kept, &choice) {
        let names = choice.dataset.file_names();
        kept.iter_mut().for_each(|(input, record)| input.name = path_as_text(&names[*record]));
    }
    for (mut input, record) in kept {
        input.id = choice.dataset.records()[record].id;
        choice.dataset.relocate_image(record, input.path.clone());
        inputs.push(input);
    }
    attach_records(inputs, choice, exif)?;
    Ok(classes)
}

fn classes(dataset: &Dataset, model: &[Category]) -> Vec<Category> {
    let mut aligned = dataset.clone();
    aligned.align_classes(model);
    aligned.categories()[..model.len()].to_vec()
}

/// Whether `railkit eval` would find each image again by the name that it has, and no other.
fn names_suffice(kept: &[(Input, usize)], choice: &Choice) -> bool {
    let leads_back = |dataset: &Dataset, may_lack: bool| {
        let index = ImageIndex::new(dataset);
        kept.iter().all(|(input, own)| match index.find(&ImageMention::of_name(&input.name)) {
            Lookup::Found { record, .. } => {
                dataset.records()[record].path == choice.dataset.records()[*own].path
            }
            Lookup::Several(..) => false,
            Lookup::Nothing => may_lack,
        })
    };
    leads_back(&choice.dataset, false) && choice.others.iter().all(|other| leads_back(other, true))
}

/// Inspects all splits together, as training does, so that EXIF and sizes are settled alike.
fn attach_records(inputs: &mut [Input], choice: Choice, exif: Exif) -> Result<()> {
    let mut splits: Vec<Dataset> = [choice.dataset].into_iter().chain(choice.others).collect();
    inspect_together(&mut splits, Depth::Headers, MAX_PIXELS, exif)?;
    let given: HashSet<_> = inputs.iter().map(|input| &input.path).collect();
    // An unreadable image is reported in its turn, and costs no other.
    let is_unplaced = |kind: ProblemKind| kind.is_fatal() && kind != ProblemKind::BadImage;
    let mut problems = splits[0].problems().into_iter();
    if let Some(problem) = problems.find(|one| is_unplaced(one.kind) && given.contains(&one.path)) {
        bail!("{}", printable(&problem.to_string()));
    }
    let records: HashMap<_, _> = splits[0].records().iter().map(|r| (r.id, r)).collect();
    for input in inputs {
        input.record = records.get(&input.id).copied().cloned();
    }
    Ok(())
}
