//! Checks against the corpus of real frameworks' files, and against PyTorch and safetensors themselves.

#[path = "../main/expected.rs"]
mod expected;
mod pth;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use expected::{assert_as_expected, describe, describe_all, files_in, read_json};
use railkit_checkpoint::{
    Checkpoint, DType, Error, Mode, Rules, Weights, find_models, latest_run, transfer,
};
use serde_json::{Value, json};

fn corpus(name: &str) -> PathBuf {
    Path::new(&env::var_os("RAILKIT_SHARED").expect("RAILKIT_SHARED is not set"))
        .join("corpus/checkpoints")
        .join(name)
}

#[test]
#[ignore = "needs the shared corpus"]
fn every_corpus_file_gives_its_tensors_and_metadata() {
    let files = files_in(&corpus(""));
    assert!(files.len() >= 27, "{files:?}");
    files.iter().for_each(|file| assert_as_expected(file));
}

#[test]
#[ignore = "needs the shared corpus"]
fn nndetections_runs_are_found_and_read() {
    let root = corpus("nndetection");
    let expected = read_json(&root.join("expected.json"));
    for (file, tensors) in expected["files"].as_object().unwrap() {
        assert_eq!(&describe_all(&Checkpoint::open(root.join(file)).unwrap()), tensors, "{file}");
    }
    for case in expected["latest_run"].as_array().unwrap() {
        match latest_run(
            root.join(case["root"].as_str().unwrap()),
            case["fold"].as_u64().unwrap() as u32,
        ) {
            Ok(run) => assert_eq!(run.file_name().unwrap().to_str(), case["correct"].as_str()),
            Err(error) => {
                assert!(matches!(error, Error::NoFold { .. }) && case["correct"].is_null())
            }
        }
    }
    let found = |run: &str, mode, limit| -> Vec<String> {
        let found = find_models(root.join(run), mode, limit).unwrap();
        found.iter().map(|found| found.path.file_name().unwrap().to_str().unwrap().into()).collect()
    };
    for (run, loaders) in expected["original_loaders"].as_object().unwrap() {
        let mut all = found(run, Mode::All, None);
        all.sort();
        assert_eq!(
            all,
            loaders["all"]
                .as_array()
                .unwrap()
                .iter()
                .map(|model| model["file"].as_str().unwrap())
                .collect::<Vec<_>>()
        );
    }
    assert_eq!(
        found("numbered/fold0__10", Mode::Best, Some(3)),
        ["model_best0.ckpt", "model_best1.ckpt", "model_best2.ckpt"]
    );
    assert_eq!(
        found("numbered/fold0__2", Mode::Best, None),
        ["model_best.ckpt", "model_best-v1.ckpt"]
    );
    assert_eq!(found("numbered/fold0__2", Mode::Final, None), ["model_last-v1.ckpt"]);
    assert_eq!(found("numbered/fold0__2", Mode::Latest, None), ["model_last-v1.ckpt"]);
    assert_eq!(found("plain/fold1", Mode::Latest, None), ["model_last.ckpt"]);
}

#[test]
#[ignore = "needs the shared corpus"]
fn four_rules_reproduce_centerfaces_255_pairs() {
    let stage = |stage: u32, first: u32, last: u32| json!({"renumber": "network.backbone.features.", "range": [first, last], "to": format!("base.need_fp{stage}.")});
    let rules =
        json!({"rename": [stage(1, 0, 3), stage(2, 4, 6), stage(3, 7, 13), stage(4, 14, 17)]});
    let rules: Rules = serde_json::from_value(rules).unwrap();
    let mut model = Weights::load(corpus("centerface/centerface_narrow.ckpt")).unwrap().tensors;
    let backbone = Checkpoint::open(corpus("centerface/mobilenet_v2_narrow.ckpt")).unwrap();
    let (loaded, report) =
        transfer(&backbone, &rules, model.iter().map(|(name, tensor)| (name, tensor.shape())))
            .unwrap();

    let mapping = read_json(&corpus("centerface/mapping.json"));
    let pairs: Vec<(String, String)> = serde_json::from_value(mapping["pairs"].clone()).unwrap();
    assert_eq!(pairs.len(), 255);
    assert_eq!(report.loaded, BTreeMap::from_iter(pairs));
    for (ours, key) in
        [(&report.missing, "model_not_loaded"), (&report.unexpected, "checkpoint_unused")]
    {
        let mut names: Vec<String> = serde_json::from_value(mapping[key].clone()).unwrap();
        names.sort();
        assert_eq!(ours, &names);
    }
    model.extend(loaded.tensors);
    let after: Value =
        model.iter().map(|(name, tensor)| (name.clone(), describe(tensor))).collect();
    assert_eq!(after, read_json(&corpus("centerface/after_load_backbone.json"))["tensors"]);
}

#[test]
#[ignore = "needs the shared corpus and Python"]
fn we_read_what_pytorch_writes_and_python_reads_what_we_write() {
    let folder = tempfile::tempdir().unwrap();
    let (ours, theirs) = (folder.path().join("ours"), folder.path().join("theirs"));
    fs::create_dir(&ours).and_then(|()| fs::create_dir(&theirs)).unwrap();
    let mut weights = Weights::load(corpus("torch/dtypes.pth")).unwrap();
    weights.metadata.insert("note".into(), "café".into());
    for dtype in [DType::F16, DType::BF16] {
        weights
            .tensors
            .insert(format!("cast.{dtype}"), weights.tensors["f32"].cast(dtype).unwrap());
    }
    weights.save(ours.join("dtypes.safetensors")).unwrap();

    let python = env::var_os("RAILKIT_PYTHON").expect("RAILKIT_PYTHON is not set");
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("../xtask/peers/checkpoint_files.py");
    assert!(Command::new(python).arg(script).args([&ours, &theirs]).status().unwrap().success());
    let files = [files_in(&ours), files_in(&theirs)];
    assert_eq!(files.each_ref().map(Vec::len), [1, 38]);
    files.concat().iter().for_each(|file| assert_as_expected(file));
}
