//! Against pycocotools' recorded figures, BCCD's two label formats, and torchvision.

use std::path::{Path, PathBuf};

use railkit_vision::dataset::{Coco, Depth, Layout, ProblemKind, Split, Voc};
use railkit_vision::eval::{BoxScores, ResultRow};
use railkit_vision::transform::*;
use railkit_vision::{Batch, Dataset, Image, MAX_PIXELS, Pipeline, Sample};
use serde_json::{Value, from_value, json};

fn variable(name: &str) -> PathBuf {
    std::env::var_os(name).unwrap_or_else(|| panic!("{name} is not set")).into()
}

fn shared(name: &str) -> PathBuf {
    variable("RAILKIT_SHARED").join(name)
}

fn read_json(path: &Path) -> Value {
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

#[test]
#[ignore = "needs the shared folder"]
fn box_scores_equal_pycocotools() {
    let corpus = shared("corpus/coco-eval");
    let expected = read_json(&corpus.join("expected.json"));
    let cases = expected["cases"].as_array().unwrap();
    assert_eq!(cases.len(), 13);
    for case in cases {
        let (name, file) = (&case["name"], |key: &str| corpus.join(case[key].as_str().unwrap()));
        let results = ResultRow::read_all(&file("results")).unwrap();
        let scores = BoxScores::new(&Coco::new(file("gt")).open().unwrap(), &results).unwrap();
        // pycocotools loses the match to annotation 0; the right figures are those of `perfect`.
        let wanted = if name == "annotation_id_zero" { &cases[0] } else { case };
        let assert_near = |what: &str, found: f64, wanted: &Value| {
            assert!(
                (found - wanted.as_f64().unwrap()).abs() < 1e-12,
                "{name} {what}: {found}, not {wanted}"
            );
        };
        for (stat, value) in scores.stats {
            assert_near(stat, value, &wanted["stats"][stat]);
        }
        assert_eq!(scores.classes.len(), wanted["per_category"].as_object().unwrap().len());
        for class in &scores.classes {
            let wanted = &wanted["per_category"][class.category.id.to_string()];
            assert_near(&class.category.name, class.ap, &wanted["AP"]);
            assert_near(&class.category.name, class.ap50, &wanted["AP50"]);
        }
    }
}

#[test]
#[ignore = "needs the shared folder"]
fn bccd_reads_alike_as_coco_and_as_voc_and_shows_its_known_defects() {
    let bccd = shared("data/bccd");
    let layout = Layout::detect(&bccd).unwrap();
    assert_eq!(
        layout.to_string(),
        "COCO JSON with train in train.json, val in val.json, test in test.json"
    );
    let labels = |dataset: &Dataset| {
        let mut labels: Vec<_> = (dataset.records().iter())
            .map(|record| (record.path.clone(), record.size, record.annotations.clone()))
            .collect();
        labels.sort_by(|a, b| a.0.cmp(&b.0));
        labels
    };
    for (split, images, boxes, empty) in
        [(Split::Train, 205, 2805, "00343"), (Split::Val, 87, 1138, "00338")]
    {
        let mut coco = layout.open(split).unwrap();
        coco.inspect_images(Depth::Pixels, MAX_PIXELS);
        assert_eq!(coco.len(), images);
        assert_eq!(coco.records().iter().map(|r| r.annotations.len()).sum::<usize>(), boxes);
        let [problem] = &coco.problems()[..] else { panic!("{:?}", coco.problems()) };
        assert!(problem.kind == ProblemKind::EmptyBox && problem.to_string().contains(empty));

        let mut voc = Voc::new(&bccd);
        voc.list = Some(bccd.join(format!("ImageSets/Main/{split}.txt")));
        let mut voc = voc.open().unwrap();
        voc.align_classes(coco.categories());
        assert!(labels(&voc) == labels(&coco));
    }
}

fn pipeline(ops: &Value) -> Pipeline {
    ops.as_array().unwrap().iter().fold(Pipeline::default(), |pipeline, op| {
        let mut settings = op.clone();
        let name = settings.as_object_mut().unwrap().remove("type").unwrap();
        macro_rules! one_of {
            ($($kind:ident)*) => {
                match name.as_str().unwrap() {
                    $(stringify!($kind) => pipeline.then(from_value::<$kind>(settings).unwrap()),)*
                    other => panic!("{other}"),
                }
            };
        }
        one_of!(Resize CenterCrop RandomHorizontalFlip RandomVerticalFlip ColorJitter
            SanitizeBoundingBoxes ConvertPILImage Normalize ConvertBoxes)
    })
}

/// Lists of transforms, each with the greatest difference allowed in a value.
fn cases() -> Vec<(Value, f32)> {
    let jitter =
        |key: &str, amount: f32| (json!([{"type": "ColorJitter", key: [amount, amount]}]), 1.0);
    let sanitize = json!({"type": "SanitizeBoundingBoxes", "min_size": 40});
    let normalize =
        json!({"type": "Normalize", "mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]});
    vec![
        (json!([{"type": "RandomHorizontalFlip", "p": 1}]), 0.0),
        (json!([{"type": "RandomVerticalFlip", "p": 1}]), 0.0),
        (json!([{"type": "CenterCrop", "size": [301, 333]}, sanitize]), 0.0),
        // With a border of 3, torchvision moves the image by 1 and its boxes by 2.
        (json!([{"type": "CenterCrop", "size": [484, 645]}]), 0.0),
        (json!([{"type": "ConvertPILImage"}, normalize]), 1e-5),
        (json!([{"type": "ConvertBoxes", "fmt": "cxcywh", "normalize": true}]), 0.0),
        // Both resizers round to bytes after each axis, with weights of their own precision.
        (json!([{"type": "Resize", "size": [320, 320]}]), 1.0),
        (json!([{"type": "Resize", "size": [640, 640]}]), 1.0),
        (json!([{"type": "Resize", "size": 250}, sanitize]), 1.0),
        (json!([{"type": "Resize", "size": 500, "max_size": 555}]), 1.0),
        (json!([{"type": "Resize", "size": [201, 777], "interpolation": "bicubic"}]), 2.0),
        jitter("brightness", 1.2),
        jitter("contrast", 0.6),
        jitter("saturation", 1.5),
        jitter("hue", 0.05),
        jitter("hue", -0.4),
    ]
}

#[test]
#[ignore = "needs the shared folder and Python"]
fn deterministic_transforms_equal_torchvisions() {
    let folder = tempfile::tempdir().unwrap();
    let dataset = Coco::new(shared("data/bccd/train.json")).open().unwrap();
    let record = &dataset.records()[0];
    // Both sides start from the same pixels, which two JPEG decoders would not give.
    let (image, png): (Image, _) = (record.image().unwrap(), folder.path().join("image.png"));
    image.save(&png).unwrap();
    let target = record.target(image.size());
    let start = Sample::new(image, 0, 0, target);
    let boxes = |sample: &Sample| -> Vec<[f32; 4]> {
        sample.target.objects.iter().map(|o| sample.format.bbox(o.bbox, sample.size())).collect()
    };
    let (lists, tolerances): (Vec<_>, Vec<_>) = cases().into_iter().unzip();
    let work = json!({"image": png, "boxes": boxes(&start), "cases": lists});
    std::fs::write(folder.path().join("cases.json"), work.to_string()).unwrap();
    let script =
        Path::new(env!("CARGO_MANIFEST_DIR")).join("../../xtask/peers/reference_transforms.py");
    let status = std::process::Command::new(variable("RAILKIT_PYTHON"))
        .arg(script)
        .arg(folder.path())
        .status();
    assert!(status.unwrap().success());

    let furthest = |a: &[f32], b: &[f32]| {
        assert_eq!(a.len(), b.len());
        a.iter().zip(b).map(|(a, b)| (a - b).abs()).fold(0.0, f32::max)
    };
    for (number, (ops, tolerance)) in lists.iter().zip(tolerances).enumerate() {
        let mut samples = vec![start.clone()];
        pipeline(ops).transform(&mut samples, 0).unwrap();
        let theirs = read_json(&folder.path().join(format!("{number}.json")));
        assert_eq!(
            json!([samples[0].size().width, samples[0].size().height]),
            theirs["size"],
            "{ops}"
        );
        let their_boxes: Vec<[f32; 4]> = from_value(theirs["boxes"].clone()).unwrap();
        assert!(furthest(&boxes(&samples[0]).concat(), &their_boxes.concat()) < 1e-4, "{ops}");
        let bytes = std::fs::read(folder.path().join(format!("{number}.f32"))).unwrap();
        let values: Vec<_> = bytes.as_chunks().0.iter().map(|&b| f32::from_ne_bytes(b)).collect();
        let difference = furthest(&Batch::stack(samples).pixels.to_f32(), &values);
        assert!(difference <= tolerance, "{ops}: {difference}");
    }
}
