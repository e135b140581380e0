//! The originals' own config files, and the built-in recipes of the same models.

use std::path::Path;

use railkit_config::Loader;
use serde_json::Value;

use super::case::{files_below, untrained};
use crate::{railkit, shared};

#[test]
#[ignore = "needs the shared corpus"]
fn every_model_config_passes_the_check_unchanged() {
    let folders = ["corpus/config/rtdetr/configs", "corpus/config/dfine/configs", "corpus/detr"];
    let files = folders.into_iter().flat_map(|folder| files_below(&shared(folder), "yml"));
    let is_whole = |file: &std::path::PathBuf| {
        let config = Loader::new().load(file).unwrap().to_value();
        ["model", "train_dataloader", "optimizer"].iter().all(|key| !config[key].is_null())
    };
    let configs = Vec::from_iter(files.filter(is_whole));
    assert!(configs.len() >= 57, "only {} configs", configs.len());
    for file in &configs {
        railkit(Path::new("."), "config check", file);
    }
}

#[test]
#[ignore = "needs the shared corpus"]
fn the_recipes_have_the_published_models_tensors() {
    let dfine = ["n", "s", "m", "l", "x"]
        .map(|it| (format!("dfine_{it}"), format!("dfine/configs/dfine/dfine_hgnetv2_{it}")));
    let rtdetr = [(18, "120e"), (34, "120e"), (50, "6x"), (101, "6x")].map(|(depth, length)| {
        (
            format!("rtdetrv2_r{depth}"),
            format!("rtdetr/configs/rtdetrv2/rtdetrv2_r{depth}vd_{length}"),
        )
    });
    for (recipe, original) in dfine.into_iter().chain(rtdetr) {
        let ours = railkit(
            Path::new("."),
            &format!("config show {recipe} --json -u num_classes=80"),
            "eval_spatial_size=[640,640]".as_ref(),
        );
        let theirs = Loader::new()
            .load(shared(&format!("corpus/config/{original}_coco.yml")))
            .unwrap()
            .to_value();
        let [ours, theirs] = [serde_json::from_slice::<Value>(&ours).unwrap(), theirs]
            .map(|it| untrained(&it).state_dict().unwrap().tensors);
        // Their first values are the same too, and so are the constants, such as the bins' scale.
        let differs = theirs.iter().find(|(name, it)| {
            ours.get(*name).is_none_or(|own| (own.shape(), own.bytes()) != (it.shape(), it.bytes()))
        });
        assert_eq!((ours.len(), differs.map(|it| it.0)), (theirs.len(), None), "{recipe}");
    }
}
