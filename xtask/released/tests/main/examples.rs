//! The released Rust examples, each in a process and a folder of its own.

use std::fs;
use std::path::Path;

use crate::blocks;
use crate::program::{railkit, succeeds};

/// One epoch of two steps on small images.
const BRIEFLY: &str = "--epochs 1 --batch-size 4 --image-size 64 -d cpu --output-dir run \
    -u train_dataloader.dataset.images=8 val_dataloader.dataset.images=4";

/// For an example that is a whole command line, overrides that make it use its own components.
fn own_components(place: &str) -> Option<&'static [&'static str]> {
    Some(match place {
        "docs/training.md:144" => &[
            "CenterNet.backbone=PlainNet",
            "train_dataloader.dataset.transforms.ops+={type: Solarize}",
        ],
        "docs/transforms.md:49" => &["train_dataloader.dataset.transforms.ops+={type: Invert}"],
        "trainer/cli/README.md:15" => &["CenterNet.backbone={type: Stem, width: 8}"],
        "trainer/cli/examples/own_binary.rs" => &[
            "CenterNet.backbone={type: PlainNet, widths: [8, 8]}",
            "train_dataloader.dataset.transforms.ops+={type: Solarize, threshold: 245}",
        ],
        _ => return None,
    })
}

/// The files that the example of `Predictor` opens: a run of the released version, and a picture.
fn add_run_and_picture(folder: &Path) {
    let fixtures = blocks::folder().join("../../trainer/cli/tests/fixtures");
    fs::create_dir_all(folder.join("runs/cells")).unwrap();
    for (from, to) in [
        ("run-v1/model_best.safetensors", "runs/cells/model_best.safetensors"),
        ("shapes.png", "smear.jpg"),
    ] {
        fs::copy(fixtures.join(from), folder.join(to)).unwrap();
    }
}

#[test]
fn every_rust_example_still_runs() {
    for block in blocks::current("rust") {
        let folder = tempfile::tempdir().unwrap();
        let mut example = railkit(folder.path());
        example.env("EXAMPLE", &block.place);
        if let Some(overrides) = own_components(&block.place) {
            example.args(["train", "-c", "shapes"]).args(BRIEFLY.split_whitespace());
            succeeds(example.args(overrides));
            assert!(folder.path().join("run/model_best.safetensors").is_file(), "{}", block.place);
        } else if block.place == "docs/predict.md:63" {
            add_run_and_picture(folder.path());
            assert!(!succeeds(&mut example).is_empty(), "{} found nothing", block.place);
        } else {
            succeeds(&mut example);
        }
    }
}
