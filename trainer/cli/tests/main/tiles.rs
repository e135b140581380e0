//! Large pictures, which training, evaluation and `predict` cut into tiles.

use railkit::predictor::{Image, Predictor, SavedModel, Size, Tiles, Tiling};
use railkit_vision::dataset::Shapes;
use serde_json::{Value, json};

use crate::binary::succeeds;
use crate::project::Project;

fn tiling(project: &Project, run: &str) -> Tiling {
    Tiling::of_weights(&SavedModel::open(project.path(run)).unwrap().weights).unwrap()
}

#[test]
fn weights_know_their_scale_and_cut_only_much_larger_pictures() {
    let project = Project::new();
    project.write("set", "train", 1..9);
    project.train("-c tiny.yml --data set --output-dir run");
    assert_eq!(project.config("run")["train_dataloader"]["tile_size"], Value::Null);
    let Tiling { tile, whole_up_to, nested, .. } = tiling(&project, "run");
    assert_eq!((tile, whole_up_to, nested), ([32, 32], 64, false));

    let load = |tiles| Predictor::load(project.path("run")).unwrap().with_tiles(tiles);
    for (side, is_cut) in [(64, false), (160, true)] {
        let picture = Image::open(project.path("set/train/000001.png")).unwrap();
        let picture = picture.resized(Size::new(side, side), Default::default()).unwrap();
        let [auto, off] =
            [Tiles::Auto, Tiles::Off].map(|it| load(it).detect(&picture, 0.0).unwrap());
        assert_eq!(auto != off, is_cut);
    }
}

#[test]
fn tiny_objects_are_trained_on_tiles_and_scored_as_predict_finds_them() {
    let project = Project::new();
    let mut shapes = Shapes::default();
    (shapes.images, shapes.width, shapes.height) = (2, 1200, 1100);
    shapes.object_size = [0.008, 0.01];
    shapes.write(&project.path("set"), "train").unwrap();
    (shapes.images, shapes.seed) = (1, 1);
    shapes.write(&project.path("set"), "val").unwrap();
    project.train("-c tiny.yml --data set --output-dir run");
    let side = project.config("run")["train_dataloader"]["tile_size"].as_u64().unwrap() as u32;
    assert!((256..=384).contains(&side), "{side}");
    assert_eq!(tiling(&project, "run").tile, [side; 2]);

    let words = "predict run set/val --gt set --threshold 0 --no-pictures --output-dir found";
    succeeds(&project.path(""), &Vec::from_iter(words.split(' ')));
    project.train("--test-only -t run --output-dir scored");
    let [trained, predicted, tested] = ["run", "found", "scored"].map(|folder| {
        let rows = project.json(&format!("{folder}/detections.json"));
        Vec::from_iter(
            rows.as_array().unwrap().iter().map(|row| json!([row["bbox"], row["score"]])),
        )
    });
    assert!(trained.len() > 100, "one view gives at most 100 boxes");
    assert!(trained == tested && trained == predicted);
}
