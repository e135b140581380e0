use railkit_checkpoint::{Tensor, Weights};
use railkit_models::{Export, MobileNetV2, Predictions, ResNet, TinyNet};
use railkit_nn::Mode;
use railkit_vision::{BBox, Batch, Normalization, Pixels, Size, Target};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::exchange::{classifier, detector, distance, floats, outputs, peer, settle};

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
