//! The same models in the hub's layout, and the recipes that fetch them from a stand-in for the hub.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;

use railkit::components::weights::SavedModel;
use railkit::vision::dataset::Shapes;
use railkit_checkpoint::{Tensor, Weights};
use sha2::{Digest, Sha256};

use super::case::{Case, for_each_case, items, untrained};
use super::inference::{compare_detections, compare_outputs};
use crate::shared;

/// Writes the model of a `names.json` into `folder`, and returns its case.
fn write(names: &Case, folder: &Path) -> Case {
    let case = Case::open(names.beside(&names.json["case"]));
    let (upstream, mut hub) = (case.weights(), Weights::default());
    for (number, pair) in items(&names.json["names"]).iter().enumerate() {
        let whole = &upstream.tensors[pair["upstream"].as_str().unwrap()];
        let (mut shape, mut values) = (whole.shape().to_vec(), whole.to_f32().unwrap());
        if let Ok([start, end]) = serde_json::from_value::<[usize; 2]>(pair["rows"].clone()) {
            let row = values.len() / std::mem::replace(&mut shape[0], end - start);
            values = values[start * row..end * row].to_vec();
        }
        // A file may have either name of a shared tensor, or both.
        let keys = pair
            .get("alias")
            .map_or(&["hub"][..], |_| [&["hub"][..], &["alias"], &["hub", "alias"]][number % 3]);
        for key in keys {
            hub.tensors.insert(
                pair[key].as_str().unwrap().into(),
                Tensor::from_f32(&shape, &values).unwrap(),
            );
        }
    }
    hub.save(folder.join("model.safetensors")).unwrap();
    for file in ["config.json", "preprocessor_config.json"] {
        std::fs::copy(names.path.with_file_name(file), folder.join(file)).unwrap();
    }
    case
}

#[test]
#[ignore = "needs the shared corpus"]
fn the_hubs_layout_gives_the_same() {
    for_each_case("names", |names, faults| {
        let folder = tempfile::tempdir().unwrap();
        let case = write(names, folder.path());
        let model = SavedModel::open(folder.path()).unwrap();
        let mut task = untrained(model.config.as_ref().unwrap());
        model.weights.load(&mut task, None).unwrap();
        compare_outputs(&case, &mut task, ["pred_logits", "pred_boxes"], faults);
        compare_detections(&case, &mut task, faults);

        // The original's config takes the folder too, and the rows have COCO's own ids.
        model.weights.load(&mut untrained(&case.config(&[])), None).unwrap();
        let ([labels, ids], categories) = (
            ["post.labels", "post.category_ids"]
                .map(|it| case.data().tensors[it].to_i64().unwrap()),
            model.categories.unwrap(),
        );
        let own = Vec::from_iter(labels.iter().map(|&label| categories[label as usize].id));
        faults.require(own == ids, || "other category ids".into());
    });
}

/// Serves the files of `folder` as `repository` on a loopback port, and returns the address.
fn serve(repository: &str, folder: PathBuf) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, prefix) =
        (format!("http://{}", listener.local_addr().unwrap()), format!("/{repository}/resolve/"));
    std::thread::spawn(move || {
        for mut stream in listener.incoming().map(Result::unwrap) {
            let lines = BufReader::new(&stream).lines().map(Result::unwrap);
            let request = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
            let [method, path, _] = Vec::from_iter(request[0].split(' ')).try_into().unwrap();
            let name = path.strip_prefix(&prefix).and_then(|rest| rest.rsplit('/').next());
            let found = name.and_then(|name| std::fs::read(folder.join(name)).ok());
            let (status, body) = found.map_or((404, Vec::new()), |body| (200, body));
            let etag: String =
                Sha256::digest(&body).iter().map(|byte| format!("{byte:02x}")).collect();
            let headers = format!(
                "content-length: {}\r\netag: \"{etag}\"\r\nx-repo-commit: {:040}",
                body.len(),
                1
            );
            write!(stream, "HTTP/1.1 {status} X\r\nconnection: close\r\n{headers}\r\n\r\n")
                .unwrap();
            stream.write_all(if method == "HEAD" { &[] } else { &body }).unwrap();
        }
    });
    address
}

#[test]
#[ignore = "needs the shared corpus"]
fn recipes_and_hub_names_fine_tune_the_published_layout() {
    for (model, recipe) in [("dfine_n", "dfine_n"), ("rtdetrv2_r18vd", "rtdetrv2_r18")] {
        let (names, temporary) = (
            Case::open(shared(&format!("corpus/detr/hf/{model}/names.json"))),
            tempfile::tempdir().unwrap(),
        );
        let (folder, repository) =
            (temporary.path(), names.json["hub_repository"].as_str().unwrap());
        write(&names, folder);
        let (hub, mut shapes) = (serve(repository, folder.to_owned()), Shapes::default());
        (shapes.images, shapes.width, shapes.height) = (6, 64, 64);
        shapes.write(&folder.join("data"), "train").unwrap();
        let train = |words: &str| {
            let mut command = Command::new(env!("CARGO_BIN_EXE_railkit"));
            command
                .env_clear()
                .env("HF_HOME", folder.join("cache"))
                .env("HF_ENDPOINT", &hub)
                .current_dir(folder);
            let output = command
                .args(format!("train -d cpu --data data --epochs 1 {words}").split(' '))
                .output()
                .unwrap();
            (
                output.status.success(),
                String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
            )
        };
        for words in [format!("-c {recipe}"), format!("-t {repository}")] {
            let (succeeded, said) = train(&words);
            assert!(
                succeeded && said.contains("0 known, 3 new") && !said.contains("missing"),
                "{said}"
            );
        }
        let (succeeded, said) = train("-c dfine_x");
        assert!(
            !succeeded && said.contains("`-t FILE`") && said.contains("`-u tuning=null`"),
            "{said}"
        );
    }
}
