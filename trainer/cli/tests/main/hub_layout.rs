//! A folder in the hub's layout is a model wherever one is taken.

use std::fs;

use railkit::components::{builtin, task};
use railkit::kernels::Device;
use railkit::models::Runtime;
use railkit_checkpoint::Weights;
use serde_json::{Value, json};

use crate::binary::{fails, succeeds};
use crate::project::Project;

const CLASSES: &str = "class_labels_classifier.weight";
const WIDTH: usize = 16;

/// A small DETR in the folder `detr`, and shapes in `data`.
fn project() -> Project {
    let project = Project::new();
    project.write("data", "train", 1..5);
    project.write("data", "val", 5..7);
    let sizes = json!({
        "d_model": WIDTH, "num_queries": 12, "encoder_layers": 1, "decoder_layers": 2,
        "encoder_ffn_dim": 24, "decoder_ffn_dim": 24,
    });
    let own = json!({"model": "DETR", "DETR": sizes, "num_classes": 3, "criterion": "DETRCriterion", "postprocessor": "DETRPostprocessor"});
    let task = task(&builtin().unwrap(), &own, &Runtime::new(Device::cpu(1).unwrap())).unwrap();
    fs::create_dir(project.path("detr")).unwrap();
    task.state_dict().unwrap().save(project.path("detr/model.safetensors")).unwrap();
    fs::write(project.path("detr/config.json"), sizes.to_string()).unwrap();
    project.edit("detr/config.json", |config| {
        (config["model_type"], config["backbone"]) = ("detr".into(), "resnet18".into());
        config["architectures"] = json!(["DetrForObjectDetection"]);
        config["id2label"] = json!({"0": "N/A", "2": "Ellipse", "1": "cat"});
    });
    // As Notepad saves it.
    let preprocessor =
        json!({"size": {"shortest_edge": 64, "longest_edge": 96}, "image_mean": 0.5});
    fs::write(
        project.path("detr/preprocessor_config.json"),
        format!("\u{feff}{preprocessor:#}\r\n"),
    )
    .unwrap();
    project
}

fn run(project: &Project, line: &str) -> String {
    succeeds(&project.path(""), &Vec::from_iter(line.split(' ')))
}

#[test]
fn it_predicts_under_its_own_ids_is_scored_and_exports() {
    let project = project();
    run(&project, "predict detr data/val --output-dir found --threshold 0 --no-pictures");
    let rows = project.json("found/detections.json");
    let is_named = |row: &Value| {
        row["category_name"]
            == ["N/A", "cat", "Ellipse"][row["category_id"].as_u64().unwrap() as usize]
    };
    assert!(
        rows.as_array().is_some_and(|rows| rows.len() == 2 * 12 && rows.iter().all(is_named)),
        "{rows}"
    );
    run(
        &project,
        "predict detr/model.safetensors data/val --output-dir same --threshold 0 --no-pictures",
    );
    assert_eq!(project.json("same/detections.json"), rows);

    let said = project.train("--test-only -t detr --data data --output-dir scored");
    assert!(said.contains("DETR on ResNet-18") && said.contains("AP"), "{said}");
    let said = run(&project, "export detr model.onnx --image-size 64 96");
    assert!(said.contains("[batch, 3, 64, 96]") && said.contains("stretch"), "{said}");
}

#[test]
fn fine_tuning_keeps_the_known_rows_the_background_and_the_normalisation() {
    let project = project();
    let still = "-u optimizer.lr=1e-30 optimizer.params=[]";
    project
        .train(&format!("-t detr --data data --output-dir run --epochs 1 --image-size 64 {still}"));
    let rows = |file: &str| {
        let head = Weights::load(project.path(file)).unwrap().tensors[CLASSES].to_f32().unwrap();
        head.as_chunks::<WIDTH>().0.to_vec()
    };
    // The data has ellipses, rectangles and triangles.
    let (theirs, ours) = (rows("detr/model.safetensors"), rows("run/model_last.safetensors"));
    assert_eq!([ours[0], ours[3]], [theirs[2], theirs[3]]);
    let config = project.config("run");
    assert_eq!(
        [&config["DETR"]["d_model"], &config["DETR"]["auxiliary_loss"]],
        [&json!(WIDTH), &json!(true)]
    );
    for loader in ["train_dataloader", "val_dataloader"] {
        let ops = config[loader]["dataset"]["transforms"]["ops"].as_array().unwrap();
        assert_eq!(
            [&ops[0]["size"], &ops[ops.len() - 1]["mean"]],
            [&json!([64, 64]), &json!([0.5, 0.5, 0.5])]
        );
    }
}

#[test]
fn dropout_repeats_on_other_threads_and_after_a_resume() {
    let project = project();
    let start = "-t detr --data data --epochs 2 --image-size 64 --batch-size 2 -u keep_last=2 checkpoint_freq=1";
    project.train(&format!("{start} --output-dir whole"));
    run(
        &project,
        "train -d cpu --threads 3 -r whole/checkpoints/step-00000002 --output-dir resumed",
    );
    project.train(&format!("{start} DETR.dropout=0 --output-dir plain"));
    let [whole, resumed, plain] = ["whole", "resumed", "plain"].map(|run| {
        Weights::load(project.path(run).join("model_last.safetensors")).unwrap().tensors[CLASSES]
            .to_f32()
            .unwrap()
    });
    assert!(whole == resumed && whole != plain);
}

#[test]
fn what_railkit_lacks_is_refused_by_name() {
    let project = project();
    let cases = [
        (
            "config",
            "architectures",
            json!(["DetrForSegmentation"]),
            "a DetrForSegmentation, which railkit does not have; it has DetrForObjectDetection",
        ),
        ("config", "dilation", json!(true), "dilated"),
        ("config", "backbone", json!("convnext_tiny"), "`convnext_tiny`"),
        ("config", "position_embedding_type", json!("learned"), "learned positions"),
        ("config", "id2label", json!(["cat"]), "expected a map"),
        ("preprocessor_config", "pad_size", json!({"height": 64, "width": 64}), "`pad_size`"),
        ("preprocessor_config", "size", json!("large"), "`shortest_edge`"),
    ];
    fs::write(project.path("detr/preprocessor_config.json"), "{}").unwrap();
    for (file, key, value, words) in cases {
        let name = format!("detr/{file}.json");
        let before = project.json(&name);
        project.edit(&name, |content| content[key] = value);
        let error = fails(&project.path(""), &["export", "detr", "model.onnx"]);
        assert!(error.contains(words) && error.contains(&name), "{error}");
        project.edit(&name, |content| *content = before);
    }
}
