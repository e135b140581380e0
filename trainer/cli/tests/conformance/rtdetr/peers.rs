//! Weights and models that go to transformers, PyTorch and ONNX Runtime, or come from them.

use std::path::Path;
use std::process::Command;

use railkit::components::weights::SavedModel;
use railkit::vision::dataset::Shapes;
use railkit::vision::{BBox, Batch, Image, Interpolation, Pixels, Size, Target};
use railkit_checkpoint::{Tensor, Weights};
use serde_json::Value;

use super::case::{Case, largest_gap, untrained};
use super::inference::{gaps, outputs};
use crate::{output, railkit, shared};

fn peer(task: &str, folder: &Path, others: &[&Path]) {
    let mut python = Command::new(std::env::var_os("RAILKIT_PYTHON").unwrap());
    python.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/conformance/rtdetr/rtdetr_peer.py"));
    output(python.arg(task).arg(folder).args(others));
}

fn floats(file: &Path) -> impl Fn(&str) -> Vec<f32> + use<> {
    let tensors = Weights::load(file).unwrap().tensors;
    move |name| tensors[name].to_f32().unwrap()
}

#[test]
#[ignore = "needs transformers"]
fn folders_that_transformers_has_just_saved_give_its_outputs() {
    let folder = tempfile::tempdir().unwrap();
    peer("save", folder.path(), &[]);
    for name in ["rt_detr", "rt_detr_v2", "d_fine"] {
        let (folder, size) = (folder.path().join(name), Size::new(160, 96));
        let (model, theirs) =
            (SavedModel::open(&folder).unwrap(), floats(&folder.join("peer.safetensors")));
        let mut task = untrained(model.config.as_ref().unwrap());
        model.weights.load(&mut task, None).unwrap();
        let batch = Batch::new(size, Pixels::F32(theirs("pixels")), vec![Target::default(); 2]);
        let [logits, boxes] =
            gaps(&outputs(&mut task, &batch), [&theirs("logits"), &theirs("boxes")], 2);
        println!("{name}: logits differ by at most {logits:.1e}, and boxes by {boxes:.1e}");
        assert!(logits < 1e-3 && boxes < 1e-4);
    }
}

/// `-c CONFIG -u ...` for the case's model.
fn config_flags(case: &Case) -> String {
    format!("-u {} -c", case.overrides().join(" "))
}

#[test]
#[ignore = "needs ONNX Runtime"]
fn exports_with_the_originals_interface_agree_with_predict_at_any_batch_size() {
    for model in ["rtdetrv2", "dfine"] {
        let (case, temporary) = (
            Case::open(shared(&format!("corpus/detr/training/{model}.json"))),
            tempfile::tempdir().unwrap(),
        );
        let (folder, mut state) = (temporary.path(), Weights::default());
        state.tensors.extend(
            case.weights().tensors.into_iter().map(|(name, it)| (format!("ema.module.{name}"), it)),
        );
        state.save_pth_nested(folder.join("best.pth"), &["ema.module"]).unwrap();
        // Another size than the weights' own, and pictures that need no resizing.
        let (size, flags) =
            (Size::new(192, 96), format!("--image-size 96x192 {}", config_flags(&case)));
        let mut pixels = Vec::new();
        for (number, file) in super::case::files_below(&shared("data/coco-photos/images"), "jpg")
            [..5]
            .iter()
            .enumerate()
        {
            let picture =
                Image::open(file).unwrap().resized(size, Interpolation::default()).unwrap();
            picture.save(folder.join(format!("{number}.png"))).unwrap();
            pixels.extend(picture.pixels().iter().map(|&level| f32::from(level) / 255.0));
        }
        let mut inputs = Weights::default();
        inputs.tensors.insert("images".into(), Tensor::from_f32([5, 96, 192, 3], &pixels).unwrap());
        inputs.save(folder.join("inputs.safetensors")).unwrap();
        railkit(
            folder,
            &format!("predict best.pth . --output-dir found --threshold 0 --no-pictures {flags}"),
            &case.entry(),
        );
        railkit(
            folder,
            &format!("export best.pth grid.onnx --original-sizes {flags}"),
            &case.entry(),
        );
        railkit(
            folder,
            &format!("export best.pth plain.onnx --original-sizes --no-grid-sample {flags}"),
            &case.entry(),
        );
        peer("onnx", folder, &[]);

        let ours: Vec<Value> =
            serde_json::from_slice(&std::fs::read(folder.join("found/detections.json")).unwrap())
                .unwrap();
        assert!(ours.len() > 50);
        let theirs = floats(&folder.join("peer.safetensors"));
        for (file, images) in
            ["grid", "plain"].into_iter().flat_map(|file| [1, 2, 5].map(|images| (file, images)))
        {
            let rows = theirs(&format!("{file}{images}"));
            for (image, rows) in rows.as_chunks::<6>().0.chunks(20).enumerate() {
                let own = Vec::from_iter(
                    ours.iter().filter(|row| row["file_name"] == format!("{image}.png")),
                );
                assert_eq!(
                    own.len(),
                    rows.iter().filter(|row| row[4] > 0.0).count(),
                    "{model} {file} {images}"
                );
                for row in own {
                    // The peer says that each picture is twice as wide and three times as high.
                    let BBox { x0, y0, x1, y1 } =
                        BBox::from_xywh(serde_json::from_value(row["bbox"].clone()).unwrap());
                    let is_same = |theirs: &[f32; 6]| {
                        largest_gap(&theirs[..4], &[2.0 * x0, 3.0 * y0, 2.0 * x1, 3.0 * y1]) < 0.05
                            && (f64::from(theirs[4]) - row["score"].as_f64().unwrap()).abs() < 1e-4
                            && row["category_id"] == theirs[5] as u32
                    };
                    assert!(rows.iter().any(is_same), "{model} {file} {images}: {row}");
                }
            }
        }
    }
}

#[test]
#[ignore = "needs PyTorch"]
fn a_run_goes_on_from_a_last_pth_to_the_bit() {
    let (case, temporary) =
        (Case::open(shared("corpus/detr/training/dfine.json")), tempfile::tempdir().unwrap());
    let (folder, mut shapes) = (temporary.path(), Shapes::default());
    (shapes.images, shapes.width, shapes.height) = (4, 64, 64);
    shapes.write(&folder.join("data"), "train").unwrap();
    let keys = ["train", "val"].map(|split| format!("{split}_dataloader.dataset"));
    let data = keys
        .map(|key| format!("{key}.img_folder=data/train {key}.ann_file=data/train.json"))
        .join(" ");
    let line = format!(
        "train -d cpu --batch-size 2 --image-size 64 --allow-overlap -u {data} epochs=2 checkpoint_freq=1 use_amp=false \
         HGNetv2.pretrained=false ema.warmups=4 lr_warmup_scheduler.warmup_duration=3 {}",
        case.overrides().join(" ")
    );
    railkit(folder, &format!("{line} --output-dir whole -c"), &case.entry());
    peer("last", folder, &[&case.path, &case.entry()]);
    railkit(folder, &format!("{line} --output-dir resumed -r last.pth -c"), &case.entry());
    for file in ["model", "ema", "optimizer"] {
        let [whole, resumed] = ["whole", "resumed"].map(|run| {
            Weights::load(
                folder.join(format!("{run}/checkpoints/step-00000004/{file}.safetensors")),
            )
            .unwrap()
            .tensors
        });
        let differs = whole.iter().find(|(name, it)| resumed[*name].bytes() != it.bytes());
        assert_eq!(differs.map(|it| it.0), None, "{file}");
    }
}
