//! DETR against transformers and ONNX Runtime. The published weights come from the hub or its cache.

use std::path::Path;
use std::process::Command;

use railkit::components::weights::SavedModel;
use railkit::kernels::Device;
use railkit::kernels::ops::Dims;
use railkit::models::{IMAGE_SIZES, Runtime};
use railkit::nn::{Feed, Input, Mode};
use railkit::predictor::Predictor;
use railkit::vision::{BBox, Batch, Image, Interpolation, Object, Pixels, Size, Target};
use railkit_checkpoint::{Tensor, Weights};
use serde_json::Value;

use crate::{output, railkit, shared};

const PUBLISHED: &str = "facebook/detr-resnet-50";

/// Runs one of the peer's cases, and returns a look-up of its tensors.
fn peer(case: &str, folder: &Path) -> impl Fn(&str) -> Option<Vec<f32>> + use<> {
    let mut python = Command::new(std::env::var_os("RAILKIT_PYTHON").unwrap());
    python.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/conformance/detr_peer.py"));
    output(python.arg(case).arg(folder).arg(shared("")));
    let tensors = Weights::load(folder.join("peer.safetensors")).unwrap().tensors;
    move |name| Some(tensors.get(name)?.to_f32().unwrap())
}

fn distance(a: &[f32], b: &[f32]) -> f64 {
    assert_eq!(a.len(), b.len());
    a.iter().zip(b).map(|(a, b)| f64::from(a - b).powi(2)).sum::<f64>().sqrt()
}

/// Returns the number of gradients that were compared.
fn compare_with_transformers(case: &str, folder: &Path, model: &Path) -> usize {
    let found = peer(case, folder);
    let theirs = |name: &str| found(name).unwrap();
    let mut saved = SavedModel::open(model).unwrap();
    let config = saved.config.as_mut().unwrap();
    config["DETR"]["dropout"] = 0.into();
    let (registry, runtime) =
        (railkit::components::builtin().unwrap(), Runtime::new(Device::cpu(0).unwrap()));
    let mut task = railkit::components::task(&registry, config, &runtime).unwrap();
    saved.weights.load(&mut task, None).unwrap();

    let (photos, sides) = (theirs("photos"), theirs("sides"));
    let [height, width] = [0, 1].map(|at| sides[at].max(sides[at + 2]) as usize);
    let feed = Feed::new(Dims::new(2, height, width, 3), Input::Values(photos[..].into()));
    let feed = feed.with_input(IMAGE_SIZES, &[2, 2], sides);
    let trace = task.network().trace(feed, Mode::Evaluation).unwrap();
    let outputs = trace.outputs().to_vec();
    let outputs = task.network_mut().run(trace, &outputs).unwrap().read().unwrap();
    for (name, ours) in ["logits", "boxes"].into_iter().zip(outputs) {
        let errors = ours.iter().zip(theirs(name)).map(|(ours, theirs)| (ours - theirs).abs());
        let worst = errors.max_by(f32::total_cmp).unwrap();
        println!("{case}: {name} differ by at most {worst:.1e}");
        assert!(worst < 1e-3);
    }

    let (pixels, sides) = (theirs("pixels"), theirs("sizes"));
    let [width, height] = [sides[0], sides[1]];
    let object = |&[x, y, w, h, class]: &[f32; 5]| {
        let [x, y, w, h] = [x * width, y * height, w * width / 2.0, h * height / 2.0];
        Object::new(BBox::new(x - w, y - h, x + w, y + h), class as usize)
    };
    let objects = theirs("objects").as_chunks().0.iter().map(object).collect();
    let sizes = [0, 2].map(|at| Size::new(sides[at] as u32, sides[at + 1] as u32));
    let mut batch = Batch::new(
        sizes[0],
        Pixels::F32(pixels),
        vec![Target::new(objects, Vec::new()), Target::default()],
    );
    batch.unpadded_sizes = sizes.into();
    let loss = task.gradients(&batch).unwrap().host::<f32>().unwrap()[0];
    let parameters = task.network_mut().lend().unwrap();
    let gradients = parameters
        .iter()
        .filter_map(|it| Some((&*it.declaration.name, it.gradient?.host().unwrap())));
    let mut ratios = Vec::new();
    for (name, ours) in gradients.chain([("loss", &[loss][..])]) {
        let Some(exact) = found(&format!("f64/{name}")) else { continue };
        // transformers may be right to the last digit by chance.
        let last_digit = distance(&exact, &vec![0.0; exact.len()]) * f64::from(f32::EPSILON);
        let (error, theirs) = (
            distance(ours, &exact),
            f64::from(theirs(&format!("error/{name}"))[0]).max(last_digit),
        );
        assert!(
            error <= 10.0 * theirs,
            "{name} is off by {error:.1e}, and in transformers by {theirs:.1e}"
        );
        ratios.push(if error == 0.0 { 0.0 } else { error / theirs });
    }
    ratios.sort_by(f64::total_cmp);
    let (median, worst) = (ratios[ratios.len() / 2], ratios[ratios.len() - 1]);
    println!(
        "{case}: errors are {median:.1} times those of transformers in the median, and at most {worst:.1}"
    );
    ratios.len() - 1
}

#[test]
#[ignore = "needs transformers"]
fn the_published_detr_has_transformers_outputs_loss_and_gradients() {
    let folder = tempfile::tempdir().unwrap();
    assert_eq!(compare_with_transformers("published", folder.path(), PUBLISHED.as_ref()), 307);
}

#[test]
#[ignore = "needs transformers"]
fn so_has_a_detr_with_other_settings_that_transformers_has_just_saved() {
    let folder = tempfile::tempdir().unwrap();
    // transformers does not train its own ResNet.
    assert_eq!(compare_with_transformers("small", folder.path(), folder.path()), 107);
}

#[test]
#[ignore = "needs the shared folder"]
fn the_published_detr_scores_as_in_transformers_under_cocos_ids() {
    let (folder, photos) = (tempfile::tempdir().unwrap(), shared("data/coco-photos"));
    let line = format!("predict {PUBLISHED} --output-dir . --threshold 0.001 --no-pictures");
    railkit(folder.path(), &line, &photos.join("images"));
    let line = "eval --json --class-ids labels --results detections.json --gt";
    let scores: Value =
        serde_json::from_slice(&railkit(folder.path(), line, &photos.join("val.json"))).unwrap();
    assert!((scores["stats"]["AP"].as_f64().unwrap() - 0.523).abs() < 0.01, "{scores}");
}

#[test]
#[ignore = "needs ONNX Runtime"]
fn the_exported_detr_finds_the_same_at_any_batch_size() {
    let (folder, size) = (tempfile::tempdir().unwrap(), Size::new(320, 256));
    railkit(
        folder.path(),
        &format!("export --image-size 256 320 {PUBLISHED}"),
        "model.onnx".as_ref(),
    );
    let mut files = Vec::from_iter(
        shared("data/coco-photos/images").read_dir().unwrap().map(|it| it.unwrap().path()),
    );
    files.sort();
    let open = |file| Image::open(file).unwrap().resized(size, Interpolation::default()).unwrap();
    let pictures = Vec::from_iter(files[..5].iter().map(open));
    let levels =
        Vec::from_iter(pictures.iter().flat_map(Image::pixels).map(|&level| f32::from(level)));
    let mut inputs = Weights::default();
    inputs.tensors.insert("images".into(), Tensor::from_f32([5, 256, 320, 3], &levels).unwrap());
    inputs.save(folder.path().join("inputs.safetensors")).unwrap();

    let mut model = SavedModel::open(PUBLISHED).unwrap();
    model.config.as_mut().unwrap()["val_dataloader"]["dataset"]["transforms"]["ops"][0]["size"] =
        256.into();
    let (registry, device) = (railkit::components::builtin().unwrap(), Device::cpu(0).unwrap());
    let ours = Predictor::from_models(&registry, &[model], &device)
        .unwrap()
        .detect_batch(&pictures, 0.3)
        .unwrap();
    let theirs = peer("onnx", folder.path());
    for count in ["1", "5"] {
        for (ours, rows) in ours.iter().zip(theirs(count).unwrap().as_chunks::<6>().0.chunks(100)) {
            assert!(
                !ours.is_empty() && rows.iter().filter(|row| row[4] >= 0.3).count() == ours.len()
            );
            for found in ours {
                let is_same = |&[x0, y0, x1, y1, score, class]: &[f32; 6]| {
                    let is_close = (score - found.score).abs() < 1e-3;
                    is_close
                        && class as usize == found.class
                        && found.bbox.iou(BBox::new(x0, y0, x1, y1)) > 0.999
                };
                assert!(rows.iter().any(is_same), "{found:?}");
            }
        }
    }
}
