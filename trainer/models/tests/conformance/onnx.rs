use railkit_checkpoint::{Tensor, Weights};
use railkit_models::{Export, MobileNetV2, Predictions, ResNet, TinyNet, VisionTask};
use railkit_nn::Mode;
use railkit_vision::{BBox, Batch, Detection, Normalization, Pixels, Size, Target};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::exchange::{
    classifier, detector, detector_with, distance, floats, outputs, peer, settle,
};

#[test]
#[ignore = "needs ONNX Runtime"]
fn onnx_runtime_gives_our_outputs() {
    let (folder, mut rng) = (tempfile::tempdir().unwrap(), ChaCha8Rng::seed_from_u64(0));
    let normalization =
        Normalization::IDENTITY.standardized([120.0, 110.0, 100.0], [58.0, 57.0, 56.0]);
    // 90 x 70 gives pyramid levels whose sizes are no whole multiples of each other.
    let cases = [
        ("resnet", detector(ResNet::new(18)), [96, 64]),
        ("odd", detector(TinyNet::default()), [90, 70]),
        ("voting", detector_with(TinyNet::default(), true), [96, 64]),
        ("mobilenet", classifier(MobileNetV2::default()), [64, 64]),
    ];
    let mut inputs = Weights::default();
    let expected = cases.map(|(name, mut task, [width, height])| {
        let (size, shape) = (Size { width, height }, [3, height as usize, width as usize, 3]);
        let bytes: Vec<u8> = (0..shape.iter().product()).map(|_: usize| rng.random()).collect();
        let pixels: Vec<f32> = bytes.iter().map(|&byte| byte.into()).collect();
        let batch = Batch::new(size, Pixels::U8(bytes, normalization), vec![Target::default(); 3]);
        settle(&mut task, &batch);
        let mut whole = Export::new(size);
        (whole.normalization, whole.decode, whole.clip) = (Some(normalization), true, true);
        for (kind, export, input) in
            [("raw", Export::new(size), batch.pixels.to_f32()), ("whole", whole, pixels)]
        {
            std::fs::write(
                folder.path().join(format!("{name}-{kind}.onnx")),
                task.to_onnx(export).unwrap(),
            )
            .unwrap();
            inputs
                .tensors
                .insert(format!("{name}-{kind}"), Tensor::from_f32(shape, &input).unwrap());
        }
        let mut predictions = task.predict(&batch).unwrap();
        if let Predictions::Detections(images) = &mut predictions {
            for (found, image) in images.iter_mut().zip(&batch.images) {
                found.iter_mut().for_each(|one| one.bbox = image.to_original(one.bbox));
            }
        }
        (name, outputs(&mut task, &batch, Mode::Evaluation), predictions)
    });
    inputs.save(folder.path().join("inputs.safetensors")).unwrap();

    let results = peer("onnx", folder.path());
    for (name, raw, predictions) in expected {
        for (output, ours) in ["logits", "sides"].iter().zip(raw) {
            let distance = distance(&floats(&results, &format!("{name}-raw/{output}")), &ours);
            assert!(distance < 1e-4, "{name} {output}: {distance}");
        }
        let whole = |output: &str| floats(&results, &format!("{name}-whole/{output}"));
        match predictions {
            Predictions::Classes(ours) => {
                assert!(distance(&whole("scores"), &ours.concat()) < 1e-4)
            }
            Predictions::Detections(ours) => {
                let (boxes, scores, labels) = (whole("boxes"), whole("scores"), whole("labels"));
                for (image, ours) in ours.iter().enumerate() {
                    let rows: Vec<_> =
                        (100 * image..100 * (image + 1)).filter(|&row| scores[row] > 0.0).collect();
                    assert!(
                        rows.len() == ours.len() && (10..100).contains(&ours.len()),
                        "{name}: {}",
                        ours.len()
                    );
                    // Nearly equal scores may swap places.
                    for found in ours {
                        let same = |&row: &usize| {
                            let [x0, y0, x1, y1] = boxes.as_chunks().0[row];
                            let close = (scores[row] - found.score).abs() < 1e-5;
                            close
                                && labels[row] as usize == found.class
                                && found.bbox.iou(BBox::new(x0, y0, x1, y1)) > 0.999
                        };
                        assert!(rows.iter().any(same), "{name}: {found:?}");
                    }
                }
            }
            other => panic!("{other:?}"),
        }
    }
}

/// Random pictures, as a batch to which `task`'s norms are settled, and as the input `name` of an export.
fn example(task: &mut VisionTask, name: &str, inputs: &mut Weights) -> (Batch, Export) {
    let (size, shape, mut rng) = (Size::new(96, 64), [2, 64, 96, 3], ChaCha8Rng::seed_from_u64(1));
    let normalization = Normalization::IDENTITY.standardized([120.0, 110.0, 100.0], [58.0; 3]);
    let bytes: Vec<u8> = (0..shape.iter().product()).map(|_: usize| rng.random()).collect();
    let pixels: Vec<f32> = bytes.iter().map(|&byte| byte.into()).collect();
    inputs.tensors.insert(name.into(), Tensor::from_f32(shape, &pixels).unwrap());
    let batch = Batch::new(size, Pixels::U8(bytes, normalization), vec![Target::default(); 2]);
    settle(task, &batch);
    let mut export = Export::new(size);
    (export.normalization, export.decode) = (Some(normalization), true);
    (batch, export)
}

#[test]
#[ignore = "needs OpenCV"]
fn opencv_gives_our_detections_and_classes() {
    let (folder, mut inputs) = (tempfile::tempdir().unwrap(), Weights::default());
    let cases = [
        ("detector", detector(ResNet::new(18))),
        ("voting", detector_with(TinyNet::default(), true)),
        ("resnet", classifier(ResNet::new(18))),
        ("mobilenet", classifier(MobileNetV2::default())),
    ];
    let expected = cases.map(|(name, mut task)| {
        let (batch, mut export) = example(&mut task, name, &mut inputs);
        export.candidates = true;
        let file = folder.path().join(format!("{name}.onnx"));
        std::fs::write(file, task.to_onnx(export).unwrap()).unwrap();
        (name, task.predict(&batch).unwrap())
    });
    inputs.save(folder.path().join("inputs.safetensors")).unwrap();

    let results = peer("opencv", folder.path());
    for (name, predictions) in expected {
        let scores = floats(&results, &format!("{name}/scores"));
        let ours = match predictions {
            Predictions::Classes(ours) => {
                assert!(distance(&scores, &ours.concat()) < 1e-4, "{name}");
                continue;
            }
            Predictions::Detections(ours) => ours,
            other => panic!("{other:?}"),
        };
        let boxes = floats(&results, &format!("{name}/boxes"));
        let (boxes, classes) = (boxes.as_chunks::<4>().0, scores.len() * 4 / boxes.len());
        // A peak is the highest of nine cells.
        assert!(scores.iter().filter(|&&score| score > 0.0).count() * 4 <= scores.len());
        for (image, ours) in ours.iter().enumerate() {
            assert!(ours.len() >= 10);
            for found in ours {
                let same = |row: usize| {
                    let [x0, y0, x1, y1] = boxes[row];
                    (scores[row * classes + found.class] - found.score).abs() < 1e-5
                        && found.bbox.iou(BBox::new(x0, y0, x1, y1)) > 0.999
                };
                let rows = boxes.len() / 2;
                assert!((image * rows..(image + 1) * rows).any(same), "{found:?}");
            }
        }
    }
}

#[test]
#[ignore = "needs ONNX Runtime"]
fn suppression_across_classes_keeps_the_best_of_overlapping_boxes() {
    const MAX_IOU: f32 = 0.3;
    let (folder, mut inputs) = (tempfile::tempdir().unwrap(), Weights::default());
    let mut task = detector(TinyNet::default());
    let (batch, mut export) = example(&mut task, "nms", &mut inputs);
    export.nms_iou = Some(MAX_IOU);
    std::fs::write(folder.path().join("nms.onnx"), task.to_onnx(export).unwrap()).unwrap();
    inputs.save(folder.path().join("inputs.safetensors")).unwrap();

    let scores = floats(&peer("onnx", folder.path()), "nms/scores");
    let Predictions::Detections(ours) = task.predict(&batch).unwrap() else { panic!("classes") };
    for (all, scores) in ours.iter().zip(scores.chunks(100)) {
        let mut kept: Vec<&Detection> = Vec::new();
        for one in all {
            if kept.iter().all(|better| better.bbox.iou(one.bbox) <= MAX_IOU) {
                kept.push(one);
            }
        }
        let is_rival =
            |a: &Detection, b: &Detection| a.class != b.class && a.bbox.iou(b.bbox) > MAX_IOU;
        assert!(all.iter().any(|one| kept.iter().any(|better| is_rival(one, better))));
        let theirs = Vec::from_iter(scores.iter().copied().filter(|&score| score > 0.0));
        assert!(distance(&theirs, &Vec::from_iter(kept.iter().map(|one| one.score))) < 1e-4);
    }
}
