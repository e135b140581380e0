//! The arrays that other frameworks' networks take.

use railkit_sampler::{Collate, Fields, Value};
use railkit_vision::transform::*;
use railkit_vision::{BBox, Image, Object, Pipeline, Pixels, Sample, Size, Target};
use serde_json::json;

use crate::transforms::from;

/// The fields of a 64x32 image with one box of class 1.
fn row(pipeline: &Pipeline, fields: Fields) -> Vec<Value> {
    let mut object = Object::new(BBox::new(16.0, 8.0, 48.0, 16.0), 1);
    object.polygons = vec![vec![[16.0, 8.0], [48.0, 8.0], [48.0, 16.0]]];
    let image = Image::filled(Size::new(64, 32), [255, 0, 51]).unwrap();
    let mut samples = vec![Sample::new(image, 7, 0, Target::new(vec![object], Vec::new()))];
    pipeline.transform(&mut samples, 0).unwrap();
    fields.collate(samples).unwrap().remove(0)
}

#[test]
fn formats_apply_at_the_end_wherever_they_stand() {
    let pipeline = Pipeline::default()
        .then(NormalizeBox::default())
        .then(from::<PadBox>(json!({"num_max_boxes": 2})))
        .then(BboxXYXY2XYWH::default())
        .then(from::<RandomFlipImage>(json!({"prob": 1})))
        .then(Resize::new(Size::new(2, 1)))
        .then(from::<NormalizeImage>(json!({"mean": [0, 0.5, 0], "std": [1, 0.25, 1]})))
        .then(Permute::default());
    let names = ["gt_bbox", "gt_class", "gt_score", "im_size", "im_id", "gt_mask", "image"];
    assert_eq!(
        row(&pipeline, Fields::new(names)),
        [
            Value::F32(vec![2, 4], vec![0.5, 0.375, 0.5, 0.25, 0.0, 0.0, 0.0, 0.0]),
            Value::I32(vec![2], vec![1, 0]),
            Value::F32(vec![2], vec![1.0, 0.0]),
            Value::I32(vec![2], vec![32, 64]),
            Value::I64(vec![1], vec![7]),
            Value::Polygons(vec![vec![vec![[1.5, 0.25], [0.5, 0.25], [0.5, 0.5]]]]),
            Value::F32(
                vec![3, 1, 2],
                [51.0 * (1.0 / 255.0), -2.0, 1.0].map(|value| [value; 2]).concat()
            ),
        ]
    );
}

#[test]
fn a_yolo_target_marks_the_best_anchors_cell() {
    let target = |iou_thresh: f32| {
        let settings = json!({
            "anchors": [[4, 4], [16, 8], [64, 64], [16, 6]], "anchor_masks": [[2], [0, 1, 3]],
            "downsample_ratios": [32, 16], "num_classes": 2, "iou_thresh": iou_thresh,
        });
        row(
            &Pipeline::default().then_batch(from::<Gt2YoloTarget>(settings)),
            Fields::new(["target0", "target1"]),
        )
    };
    let mut fine = vec![0.0; 3 * 8 * 8];
    let mut mark = |anchor: usize, height: f32| {
        let values = [0.0, 0.75, 2f32.ln(), height.ln(), 1.875, 1.0, 0.0, 1.0];
        (0..8).for_each(|channel| fine[(anchor * 8 + channel) * 8 + 2] = values[channel]);
        [Value::F32(vec![1, 8, 1, 2], vec![0.0; 16]), Value::F32(vec![3, 8, 2, 4], fine.clone())]
    };
    assert_eq!(target(1.0), mark(1, 1.0));
    assert_eq!(target(0.3), mark(2, 8.0 / 6.0));
}

#[test]
fn multi_scale_testing_gives_each_scale_and_its_mirror_image() {
    let scales: MultiscaleTestResize =
        from(json!({"origin_target_size": 16, "target_size": [40], "max_size": 72}));
    let padding: PadMultiScaleTest = from(json!({"pad_to_stride": 32}));
    let pipeline =
        Pipeline::default().then(scales).then(ConvertPILImage::default()).then_batch(padding);
    let row = row(&pipeline, Fields::new(["image", "im_info"]).multi_scale(4, true));
    let outline = |value: &Value| match value {
        Value::F32(shape, values) if shape.len() == 3 => (shape.clone(), values[0]),
        Value::F32(_, values) => (vec![values[0] as usize, values[1] as usize], values[2]),
        other => panic!("{other:?}"),
    };
    let (small, large) = (
        [(vec![3, 32, 32], 1.0), (vec![32, 32], 0.5)],
        [(vec![3, 64, 96], 1.0), (vec![64, 96], 1.125)],
    );
    assert_eq!(
        row.iter().map(outline).collect::<Vec<_>>(),
        [&small[..], &small, &large, &large].concat()
    );
}

#[test]
fn padding_is_zero_after_normalising_and_only_then_needs_floats() {
    let pipeline = Pipeline::default().then(from::<NormalizeImage>(
        json!({"mean": [4, 4, 4], "std": [2, 2, 2], "is_scale": false}),
    ));
    let image = |width, height| Image::filled(Size::new(width, height), [10; 3]).unwrap();
    let even = pipeline.apply_to([image(17, 1), image(17, 1)]).unwrap();
    assert!(matches!(even.pixels, Pixels::U8(..)));
    assert_eq!(even.pixels.to_f32(), [3.0; 102]);
    let padded = pipeline.apply_to([image(2, 1), image(1, 2)]).unwrap();
    let wanted = [3.0, 3.0, 0.0, 0.0, 3.0, 0.0, 3.0, 0.0].map(|value| [value; 3]).concat();
    assert_eq!((padded.size, padded.pixels), (Size::new(2, 2), Pixels::F32(wanted)));
}
