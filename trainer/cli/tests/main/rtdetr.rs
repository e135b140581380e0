//! D-FINE on the inputs that its users stumble over.

use std::fs;

use railkit::kernels::Device;
use railkit::models::Runtime;
use railkit_checkpoint::Weights;
use serde_json::{Value, json};

use crate::binary::{fails, railkit, succeeds};
use crate::project::{Project, command};
use crate::resume::signalled;

pub fn project() -> Project {
    let project = Project::new();
    project.write("d", "train", 1..5);
    project.write("d", "val", 5..7);
    fs::write(project.path("dfine.yml"), include_str!("../fixtures/tiny_dfine.yml")).unwrap();
    project
}

/// Saves a model with these settings as `best.pth`, which has only `ema.module`.
fn upstream_weights(project: &Project, words: &[&str]) -> Weights {
    let loader = railkit_config::Loader::new().overrides(words.iter().copied());
    let (config, mut runtime) = (
        loader.load(project.path("dfine.yml")).unwrap().to_value(),
        Runtime::new(Device::cpu(1).unwrap()),
    );
    runtime.seed = 7;
    let task =
        railkit::components::task(&railkit::components::builtin().unwrap(), &config, &runtime);
    let (weights, mut file) = (task.unwrap().state_dict().unwrap(), Weights::default());
    file.tensors.extend(
        weights.tensors.iter().map(|(name, it)| (format!("ema.module.{name}"), it.clone())),
    );
    file.save_pth_nested(project.path("best.pth"), &["ema.module"]).unwrap();
    weights
}

fn last(project: &Project, run: &str) -> Weights {
    Weights::load(project.path(run).join("model_last.safetensors")).unwrap()
}

pub fn rows(project: &Project, run: &str, split: &str) -> Vec<Value> {
    let text = fs::read_to_string(project.path(run).join("metrics.jsonl")).unwrap();
    let rows = text.lines().map(|row| serde_json::from_str::<Value>(row).unwrap());
    rows.filter(|row| row["split"] == split).collect()
}

fn run(project: &Project, line: &str) -> String {
    succeeds(&project.path(""), &Vec::from_iter(line.split(' ')))
}

/// Gives both splits the classes with the ids from 1 to `count`, of which the objects have the last.
fn relabel(project: &Project, count: i64) {
    for split in ["train", "val"] {
        project.edit(&format!("d/{split}.json"), |file| {
            file["categories"] =
                (1..=count).map(|id| json!({"id": id, "name": format!("kind {id}")})).collect();
            file["annotations"]
                .as_array_mut()
                .unwrap()
                .iter_mut()
                .for_each(|it| it["category_id"] = count.into());
        });
    }
}

#[test]
fn weights_of_80_classes_get_heads_for_the_data_and_reload_by_themselves() {
    for classes in [2, 93] {
        let project = project();
        let first = upstream_weights(&project, &["num_classes=80"]);
        relabel(&project, classes as i64);
        project.train(&format!(
            "-c dfine.yml -t best.pth --output-dir run -u num_classes={classes} optimizer.lr=1e-12"
        ));
        let (tuned, prior) = (last(&project, "run").tensors, -(99_f32.ln()));
        for head in ["enc_score_head", "dec_score_head.0", "dec_score_head.1"] {
            let biases = tuned[&format!("decoder.{head}.bias")].to_f32().unwrap();
            assert!(
                biases.len() == classes && biases.iter().all(|bias| (bias - prior).abs() < 1e-4)
            );
        }
        let embedding = tuned["decoder.denoising_class_embed.weight"].to_f32().unwrap();
        assert_eq!(embedding[classes * 16..], [0.0; 16]);
        // The run's weights are the average, which started from the file too.
        let [ours, theirs] = [&tuned, &first.tensors]
            .map(|it| it["backbone.stem.stem1.conv.weight"].to_f32().unwrap());
        assert!(ours.iter().zip(theirs).all(|(a, b)| (a - b).abs() < 1e-6));

        run(&project, "predict run/model_last.safetensors d/val --output-dir found --threshold 0");
        let found = project.json("found/detections.json");
        let ids = found.as_array().unwrap().iter().map(|row| row["category_id"].as_u64().unwrap());
        assert!(found[0].is_object() && { ids }.all(|id| (1..=classes as u64).contains(&id)));
    }
}

#[test]
fn with_a_row_for_each_id_weights_go_both_ways() {
    let project = project();
    relabel(&project, 2);
    let theirs = upstream_weights(&project, &[]).tensors;
    project.train("-c dfine.yml --output-dir run");
    run(&project, "ckpt convert run ours.pth");
    let outline = |tensors: &std::collections::BTreeMap<String, railkit_checkpoint::Tensor>| {
        Vec::from_iter(
            tensors.iter().map(|(name, it)| (name.clone(), it.dtype(), it.shape().to_vec())),
        )
    };
    assert_eq!(
        outline(&Weights::load(project.path("ours.pth")).unwrap().tensors),
        outline(&theirs)
    );

    // Row 2 is the class with the id 2, whether the labels are at hand or not.
    let mut bare = last(&project, "run");
    bare.metadata.clear();
    bare.tensors.insert(
        "decoder.dec_score_head.1.bias".into(),
        railkit_checkpoint::Tensor::from_f32([3], &[-50.0, -50.0, 50.0]).unwrap(),
    );
    bare.save_pth(project.path("bare.pth")).unwrap();
    project.train("-c dfine.yml -t bare.pth --test-only --output-dir scored");
    assert_eq!(project.json("scored/detections.json")[0]["category_id"], 2);
    for name in ["kind 2", "2"] {
        run(&project, "predict bare.pth d/val -c dfine.yml --output-dir found");
        let first = project.json("found/detections.json")[0].take();
        assert_eq!((&first["category_id"], &first["category_name"]), (&json!(2), &json!(name)));
        ["train", "val"]
            .iter()
            .for_each(|split| drop(fs::remove_file(project.path(&format!("d/{split}.json")))));
    }
    let error =
        fails(&project.path(""), &["predict", "bare.pth", "d/val", "--output-dir", "found"]);
    assert!(error.contains("-c CONFIG"), "{error}");
}

#[test]
fn weights_run_at_other_sizes_than_their_anchors() {
    let project = project();
    upstream_weights(&project, &["eval_spatial_size=[640,640]"]);
    let said = project.train("-c dfine.yml -t best.pth --image-size 128x256 --output-dir run -u train_dataloader.collate_fn.base_size_repeat=1");
    assert!(!said.contains("unexpected") && !said.contains("skipped"), "{said}");
    assert_eq!(
        last(&project, "run").tensors["decoder.anchors"].shape(),
        [1, 16 * 32 + 8 * 16 + 4 * 8, 4]
    );
    let scales = project.config("run")["train_dataloader"]["collate_fn"]["scales"].take();
    assert_eq!(scales, json!([[64, 128], [128, 256], [128, 256]]));
    project.train("-t run --test-only --image-size 96 --output-dir scored");
    assert!(
        run(&project, "export run model.onnx --image-size 320").contains("[batch, 3, 320, 320]")
    );
    assert!(
        fails(&project.path(""), &command("-c dfine.yml -r best.pth --output-dir resumed"))
            .contains("train -t")
    );
}

#[test]
fn few_cells_or_classes_give_fewer_queries_and_detections() {
    let project = project();
    relabel(&project, 1);
    for (run, queries, expected) in [("cells", 300, 84), ("classes", 50, 50)] {
        project.train(&format!("-c dfine.yml --output-dir {run} -u num_classes=1 DFINETransformer.num_queries={queries}"));
        let found = project.json(&format!("{run}/detections.json")).as_array().unwrap().len();
        // Those that lie outside the picture go.
        assert!((expected..=2 * expected).contains(&found), "{found}");
    }
}

#[test]
fn a_crowded_image_raises_a_recipes_queries_and_warns_of_a_configs() {
    let project = project();
    project.edit("d/train.json", |file| {
        let object = |at: usize| json!({"id": 1000 + at, "image_id": 1, "category_id": 1, "bbox": [at % 28, at / 28, 3, 3]});
        let objects = file["annotations"].as_array_mut().unwrap();
        objects.retain(|it| it["image_id"] != 1);
        objects.extend((0..700).map(object));
    });
    let said = project.train("-c dfine.yml --output-dir own");
    assert!(said.contains("700 objects, but the model has 20 queries"), "{said}");
    assert!(
        rows(&project, "own", "train")
            .iter()
            .all(|row| row["loss"].is_f64() && row.get("skipped_steps").is_none())
    );

    project.train("-c dfine_n --data d --epochs 1 --output-dir recipe -u tuning=null DFINETransformer.hidden_dim=16 DFINETransformer.num_layers=1 HybridEncoder.hidden_dim=16");
    let config = project.config("recipe");
    assert_eq!(
        (
            &config["DFINETransformer"]["num_queries"],
            &config["DFINEPostProcessor"]["num_top_queries"]
        ),
        (&json!(900), &json!(1400))
    );
}

#[test]
fn a_recipe_fits_its_average_and_its_last_stage_to_the_run() {
    let project = project();
    project.train("-c dfine_n --data d --epochs 6 --output-dir run -u iters_per_inner_epoch=5 tuning=null DFINETransformer.hidden_dim=16 DFINETransformer.num_layers=1 HybridEncoder.hidden_dim=16");
    let config = project.config("run");
    assert_eq!(config["train_dataloader"]["dataset"]["transforms"]["policy"]["epoch"], 5);
    assert_eq!(config["ema"], json!({"type": "ModelEMA", "decay": 0.66667, "warmups": 2}));
}

#[test]
fn without_denoising_only_its_losses_go() {
    let project = project();
    let terms = |run: &str, queries: usize| {
        project.train(&format!(
            "-c dfine.yml --output-dir {run} -u DFINETransformer.num_denoising={queries}"
        ));
        let first = rows(&project, run, "train").swap_remove(0);
        Vec::from_iter(
            first
                .as_object()
                .unwrap()
                .clone()
                .into_iter()
                .filter(|(name, _)| name.starts_with("loss_")),
        )
    };
    let (with, without) = (terms("with", 8), terms("without", 0));
    let ordinary = Vec::from_iter(with.iter().filter(|(name, _)| !name.contains("_dn_")));
    assert!(ordinary.len() == 15 && without.len() == 15 && with.len() == 27, "{with:?}");
    for ((name, ours), (other, theirs)) in without.iter().zip(ordinary) {
        assert!(
            name == other && (ours.as_f64().unwrap() - theirs.as_f64().unwrap()).abs() < 1e-5,
            "{name}"
        );
    }
}

#[test]
#[cfg(unix)]
fn fewer_epochs_move_the_second_stage_and_a_killed_run_crosses_it_to_the_bit() {
    let project = project();
    let text = fs::read_to_string(project.path("dfine.yml")).unwrap();
    fs::write(project.path("dfine.yml"), text.replace("epochs: 1\n", "epochs: 120\n")).unwrap();
    let words =
        |run| format!("-c dfine.yml --epochs 6 -r -u checkpoint_steps=1 --output-dir {run}");
    let said = project.train(&words("whole"));
    assert!(
        said.contains("moves `second_stage_epoch` from 60 to 3")
            && said.contains("policy.epoch` from 60 to 3"),
        "{said}"
    );
    assert!(said.contains("second stage: going on from the first stage's best"), "{said}");
    for steps in [4, 3, 3] {
        signalled(railkit(&project.path(""), &command(&words("broken"))), "KILL", steps);
    }
    project.train("-r --output-dir broken");
    for file in ["model_last.safetensors", "model_best.safetensors", "metrics.jsonl"] {
        let read = |run: &str| fs::read(project.path(run).join(file)).unwrap();
        assert!(read("broken") == read("whole"), "{file} differs");
    }
}
