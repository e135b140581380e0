//! RT-DETR's and PaddleDetection's loader blocks on BCCD, with only their paths changed.

use std::collections::HashSet;

use railkit::data::{Loader, LoaderOptions, LoaderSpec};
use railkit_registry::Arguments;
use railkit_sampler::Value;
use railkit_vision::{BBox, Batch, Dataset, Size};

use crate::shared;

const RTDETR: &str = "rtdetr/configs/rtdetr/rtdetr_r18vd_6x_coco.yml";
const YOLO: &str = "ppdet-static/configs/yolov3_reader.yml";

fn open(file: &str, key: &str, overrides: &[String], training: bool) -> Loader {
    let loader = railkit_config::Loader::new().overrides(overrides);
    let config = loader.load(shared("corpus/config").join(file)).unwrap().to_value();
    let registry = railkit::components::builtin().unwrap();
    let spec: LoaderSpec = registry.scope(&config).unwrap().build(key, &Arguments::new()).unwrap();
    let options = LoaderOptions::new(training);
    Loader::new(&spec, railkit::data::read(&spec).unwrap(), &options).unwrap()
}

fn rtdetr(split: &str) -> Loader {
    let (key, bccd) = (format!("{split}_dataloader"), shared("data/bccd"));
    let paths = [("img_folder", "JPEGImages".to_owned()), ("ann_file", format!("{split}.json"))];
    let paths =
        paths.map(|(name, path)| format!("{key}.dataset.{name}={}", bccd.join(path).display()));
    open(RTDETR, &key, &paths, split == "train")
}

fn paddle(block: &str, split: &str, more: &[&str]) -> Loader {
    let mut overrides = vec![
        format!("loader={block}"),
        format!("{block}.dataset.dataset_dir={}", shared("data/bccd").display()),
        format!("{block}.dataset.image_dir=JPEGImages"),
        format!("{block}.dataset.anno_path={split}.json"),
    ];
    overrides.extend(more.iter().map(|&word| word.to_owned()));
    open(YOLO, "loader", &overrides, split == "train")
}

/// Every box, taken back to its image, must lie within a labelled box of its class.
fn assert_boxes_are_the_labels(batch: &Batch, dataset: &Dataset) {
    for (info, target) in batch.images.iter().zip(&batch.targets) {
        assert!(!target.objects.is_empty());
        for object in &target.objects {
            let back = info.to_original(object.bbox);
            let mut labels = dataset.records()[info.index].annotations.iter();
            let holds = |bbox| back.clamp_to(BBox::from_xywh(bbox)).iou(back) > 0.999;
            assert!(
                labels.any(|label| label.class == object.class && holds(label.bbox)),
                "{back:?}"
            );
        }
    }
}

#[test]
#[ignore = "needs the shared folder"]
fn rtdetr_trains_on_many_scales_and_validates_on_one() {
    let (train, mut sides) = (rtdetr("train"), HashSet::new());
    assert_eq!(train.reader().steps_per_epoch(), 205 / 16);
    for batch in train.reader().steps(0..4) {
        let batch = batch.unwrap().data;
        let side = batch.size.width;
        assert!(
            batch.len() == 16
                && batch.size.height == side
                && side % 32 == 0
                && (480..=800).contains(&side)
        );
        assert_boxes_are_the_labels(&batch, train.dataset());
        sides.insert(side);
    }
    assert!(sides.len() > 1);

    let val = rtdetr("val");
    let batches: Vec<Batch> = val.reader().epoch(0).map(|batch| batch.unwrap().data).collect();
    assert_eq!(batches.iter().map(Batch::len).collect::<Vec<_>>(), [16, 16, 16, 16, 16, 7]);
    assert_eq!(batches[5].size, Size::new(640, 640));
    assert_boxes_are_the_labels(&batches[5], val.dataset());
    let brightest = batches[5].pixels.to_f32().into_iter().fold(0.0, f32::max);
    assert!((0.8..=1.0).contains(&brightest), "{brightest}");
}

#[test]
#[ignore = "needs the shared folder"]
fn yolov3s_targets_decode_to_its_boxes() {
    let plain = paddle("TrainReader", "train", &[]);
    assert_eq!(plain.field_names(), ["image", "gt_bbox", "gt_class", "gt_score"]);
    let past_mixup = plain.reader().epoch(250).next().unwrap().unwrap().data;
    assert_boxes_are_the_labels(&past_mixup, plain.dataset());

    let widths = [[116.0, 156.0, 373.0], [30.0, 62.0, 59.0], [10.0, 16.0, 33.0]];
    let fine = paddle("TrainReader", "train", &["use_fine_grained_loss=true", "num_classes=3"]);
    let rows: Vec<_> =
        fine.field_reader().unwrap().steps(0..2).flat_map(|b| b.unwrap().data).collect();
    assert_eq!(rows.len(), 16);
    for row in rows {
        let [
            Value::F32(image, _),
            Value::F32(_, boxes),
            Value::I32(_, classes),
            Value::F32(_, scores),
            targets @ ..,
        ] = &row[..]
        else {
            panic!("other fields than the config's");
        };
        let side = image[1];
        assert!(*image == [3, side, side] && (320..=608).contains(&side));
        assert_eq!((boxes.len(), classes.len(), scores.len(), targets.len()), (200, 50, 50, 3));
        assert!(0.0 < scores[0] && scores[0] < 1.0, "mixup weights the boxes");
        let mut marked = 0;
        for ((target, stride), widths) in targets.iter().zip([32, 16, 8]).zip(widths) {
            let (Value::F32(shape, values), cells) = (target, side / stride) else { panic!() };
            assert_eq!(*shape, [3, 9, cells, cells]);
            for (anchor, cell) in (0..3).flat_map(|a| (0..cells * cells).map(move |cell| (a, cell)))
            {
                let at = |channel: usize| values[(anchor * 9 + channel) * cells * cells + cell];
                let x = ((cell % cells) as f32 + at(0)) / cells as f32;
                let y = ((cell / cells) as f32 + at(1)) / cells as f32;
                let width = at(2).exp() * widths[anchor] / side as f32;
                let is_this = |i: usize| {
                    let near = [x, y, width]
                        .iter()
                        .zip(&boxes[4 * i..])
                        .all(|(a, b)| (a - b).abs() < 1e-4);
                    near && scores[i] == at(5) && at(6 + classes[i] as usize) == 1.0
                };
                assert!(at(5) == 0.0 || (0..50).any(is_this));
                marked += usize::from(at(5) > 0.0);
            }
        }
        // Two boxes may claim the same anchor of a cell.
        let listed = scores.iter().filter(|&&score| score > 0.0).count();
        assert!(marked <= listed && 2 * marked >= listed, "{marked} of {listed}");
    }
}

#[test]
#[ignore = "needs the shared folder"]
fn yolov3s_evaluation_gives_each_images_size_and_id() {
    let eval = paddle("EvalReader", "val", &[]);
    let last = eval.field_reader().unwrap().steps(10..11).next().unwrap().unwrap();
    assert_eq!((eval.reader().steps_per_epoch(), last.data.len()), (11, 7));
    let id = eval.dataset().records()[86].id;
    assert!(matches!(&last.data[6][0], Value::F32(shape, _) if *shape == [3, 608, 608]));
    assert_eq!(
        last.data[6][1..],
        [Value::I32(vec![2], vec![480, 640]), Value::I64(vec![1], vec![id])]
    );
}
