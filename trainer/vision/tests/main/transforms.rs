//! Every geometric transform keeps each box on its object, whatever it draws.

use railkit_sampler::{BatchSize, Settings};
use railkit_vision::dataset::{Annotation, Record};
use railkit_vision::transform::*;
use railkit_vision::{
    BBox, Batch, Category, Dataset, Image, Loading, Pipeline, Sample, Size, Target,
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::folder::Folder;
use crate::images::pixel;

pub fn from<T: DeserializeOwned>(settings: Value) -> T {
    serde_json::from_value(settings).unwrap()
}

/// Black images, each with one rectangle of red, green or blue: the channel is its class.
pub fn marked(folder: &Folder) -> Dataset {
    let places =
        [([96, 64], [10, 8, 40, 30]), ([64, 80], [30, 40, 34, 28]), ([96, 64], [50, 20, 30, 36])];
    let records = places.into_iter().enumerate().map(|(class, ([width, height], bbox))| {
        let mut image = Image::filled(Size::new(width, height), [0; 3]).unwrap();
        let color = std::array::from_fn(|channel| if channel == class { 255 } else { 0 });
        image.paste(
            &Image::filled(Size::new(bbox[2], bbox[3]), color).unwrap(),
            [bbox[0].into(), bbox[1].into()],
        );
        let mut record = Record::new(class as i64 * 10, folder.path(&format!("{class}.png")));
        image.save(&record.path).unwrap();
        let mut annotation = Annotation::new(bbox.map(f64::from), class);
        let BBox { x0, y0, x1, y1 } = BBox::from_xywh(annotation.bbox);
        annotation.polygons = vec![vec![[x0, y0], [x1, y0], [x1, y1], [x0, y1]]];
        record.annotations.push(annotation);
        record
    });
    let categories = (0..3).map(|id| Category { id, name: id.to_string() }).collect();
    Dataset::new("marked", categories, records.collect()).unwrap()
}

fn batches(dataset: &Dataset, pipeline: &Pipeline) -> Vec<Batch> {
    let mut settings = Settings::new(BatchSize::Total(3));
    (settings.mixup_epoch, settings.cutmix_epoch) = (u64::MAX, u64::MAX);
    let reader = pipeline.reader(dataset.clone(), Loading::default(), &settings).unwrap();
    reader.steps(0..12).map(|batch| batch.unwrap().data).collect()
}

fn enclosing(points: impl IntoIterator<Item = [f32; 2]>) -> BBox {
    let nothing = BBox::new(f32::MAX, f32::MAX, f32::MIN, f32::MIN);
    points
        .into_iter()
        .fold(nothing, |b, [x, y]| BBox::new(b.x0.min(x), b.y0.min(y), b.x1.max(x), b.y1.max(y)))
}

/// The box around the pixels whose `channel` is at least `level`.
fn painted(image: &Image, channel: usize, level: u8) -> BBox {
    let Size { width, height } = image.size();
    let all = (0..height).flat_map(|y| (0..width).map(move |x| (x, y)));
    let lit = all.filter(|&(x, y)| pixel(image, x, y)[channel] >= level);
    enclosing(lit.flat_map(|(x, y)| [[x as f32, y as f32], [x as f32 + 1.0, y as f32 + 1.0]]))
}

fn distance(a: BBox, b: BBox) -> f32 {
    [a.x0 - b.x0, a.y0 - b.y0, a.x1 - b.x1, a.y1 - b.y1]
        .into_iter()
        .map(f32::abs)
        .fold(0.0, f32::max)
}

#[test]
fn boxes_polygons_and_the_way_back_follow_the_pixels() {
    let folder = Folder::new();
    let (dataset, start) = (marked(&folder), Pipeline::default);
    let zoom: RandomZoom = from(json!({"scale": [0.5, 2], "shift": 0.2, "fill": 0}));
    let letterbox: Letterbox = from(json!({"size": [50, 90], "fill": 0, "center": true}));
    let pipelines = [
        start().then(RandomHorizontalFlip::default()).then(RandomVerticalFlip::default()),
        start().then(RandomFlipImage::default()).then(Resize::new(Size::new(50, 70))),
        start().then(from::<Resize>(json!({"size": 48, "max_size": 60}))),
        start().then(letterbox.clone()).then(zoom).then(RandomHorizontalFlip::default()),
        start().then(RandomHorizontalFlip::default()).then(letterbox),
        start().then(RandomZoomOut::default()).then(RandomIoUCrop::default()),
        start().then(from::<RandomExpand>(json!({"fill_value": 0}))).then(RandomCrop::default()),
        start().then(from::<RandomCrop>(json!({"aspect_ratio": null, "allow_no_crop": false}))),
        start().then(from::<RandomResizedCrop>(json!({"size": 48, "scale": [0.4, 1]}))),
        start().then(CenterCrop::new(Size::new(71, 71))),
        start().then(from::<ResizeImage>(
            json!({"target_size": [40, 70], "max_size": 90, "interp": 2}),
        )),
        start().then_batch(from::<RandomShape>(json!({"sizes": [32, 64], "random_inter": true}))),
        start().then_batch(from::<BatchImageCollateFunction>(json!({"scales": [48, [32, 64]]}))),
        start().then_batch(from::<PadBatch>(json!({"pad_to_stride": 64}))),
    ];
    for (number, pipeline) in pipelines.iter().enumerate() {
        let (mut kept, mut moved) = (0, 0);
        for batch in batches(&dataset, pipeline) {
            for (slot, (info, target)) in batch.images.iter().zip(&batch.targets).enumerate() {
                let original = BBox::from_xywh(dataset.records()[info.index].annotations[0].bbox);
                for object in &target.objects {
                    let seen = painted(&batch.image(slot).unwrap(), object.class, 128);
                    assert!(distance(seen, object.bbox) <= 1.0, "{number}: {seen:?}, {object:?}");
                    assert!(
                        distance(enclosing(object.polygons.concat()), object.bbox) < 0.01,
                        "{number}"
                    );
                    let visible = info.to_original(batch.size.into());
                    let back = info.to_original(object.bbox);
                    assert!(
                        distance(back, back.clamp_to(original)) < 0.01
                            && distance(back, back.clamp_to(visible)) < 0.01,
                        "{number}"
                    );
                    assert!(back.iou(original) > 0.2, "{number}: {back:?}");
                    kept += 1;
                    moved += usize::from(object.bbox != original || batch.size.width == 128);
                }
            }
        }
        assert!(kept >= 24 && moved >= 12, "{number}: {kept} kept, {moved} moved");
    }
}

#[test]
fn mixup_weights_each_box_as_its_pixels() {
    let folder = Folder::new();
    for batch in batches(&marked(&folder), &Pipeline::default().then(MixupImage::default())) {
        for (slot, target) in batch.targets.iter().enumerate() {
            let [own, other] = &target.objects[..] else { panic!("{target:?}") };
            assert!(
                own.class == slot
                    && other.class != slot
                    && (own.weight + other.weight - 1.0).abs() < 1e-6
            );
            for object in [own, other] {
                let [x, y] = object.bbox.center();
                let level = pixel(&batch.image(slot).unwrap(), x as u32, y as u32)[object.class];
                assert_eq!(level, (255.0 * object.weight).round() as u8);
            }
        }
    }
}

#[test]
fn cutmix_and_mosaic_label_what_stays_in_view() {
    let folder = Folder::new();
    let mosaic: Mosaic = from(json!({"fill": 0}));
    for pipeline in
        [Pipeline::default().then(CutmixImage::default()), Pipeline::default().then(mosaic)]
    {
        let mut borrowed = 0;
        for batch in batches(&marked(&folder), &pipeline) {
            for (slot, target) in batch.targets.iter().enumerate() {
                let image = batch.image(slot).unwrap();
                for object in &target.objects {
                    let BBox { x0, y0, x1, y1 } = object.bbox;
                    let inside = (y0 as u32..y1 as u32)
                        .flat_map(|y| (x0 as u32..x1 as u32).map(move |x| (x, y)));
                    let lit =
                        inside.filter(|&(x, y)| pixel(&image, x, y)[object.class] == 255).count();
                    assert!(
                        (lit as f32 / object.bbox.area() - object.weight).abs() < 1e-4,
                        "{object:?}"
                    );
                    borrowed += usize::from(object.class != slot);
                }
            }
        }
        assert!(borrowed >= 12, "{borrowed}");
    }
}

#[test]
fn mixed_class_weights_add_up_to_one() {
    let folder = Folder::new();
    let dataset = marked(&folder);
    let mut records = dataset.records().to_vec();
    records.iter_mut().enumerate().for_each(|(class, record)| record.class = Some(class));
    let dataset = Dataset::new("classes", dataset.categories().to_vec(), records).unwrap();
    let pipeline = Pipeline::default()
        .then(Mosaic::default())
        .then(CutmixImage::default())
        .then(MixupImage::default());
    for target in batches(&dataset, &pipeline).iter().flat_map(|batch| &batch.targets) {
        assert_eq!(target.classes.len(), 6);
        assert!((target.classes.iter().map(|(_, weight)| weight).sum::<f32>() - 1.0).abs() < 1e-5);
    }
}

#[test]
fn colours_change_by_the_set_amounts() {
    let image = Image::from_rgb(Size::new(2, 1), vec![200, 100, 0, 0, 0, 0]).unwrap();
    let after = |pipeline: Pipeline| {
        pixel(&pipeline.apply_to([image.clone()]).unwrap().image(0).unwrap(), 0, 0)
    };
    for (settings, wanted) in [
        (json!({}), [200, 100, 0]),
        (json!({"brightness": [1.5, 1.5]}), [255, 150, 0]),
        (json!({"contrast": [0, 0]}), [59; 3]),
        (json!({"saturation": [0, 0]}), [118; 3]),
        (json!({"hue": [0.5, 0.5]}), [0, 100, 200]),
    ] {
        assert_eq!(after(Pipeline::default().then(from::<ColorJitter>(settings))), wanted);
    }
    let off = [1, 1, 0];
    let turn: ColorDistort =
        from(json!({"hue": [120, 120, 1], "saturation": off, "contrast": off, "brightness": off}));
    assert_eq!(after(Pipeline::default().then(turn)), [0, 200, 100]);
    assert_eq!(after(Pipeline::default().then(Permute::default())), [0, 100, 200]);
}

#[test]
fn a_single_pixel_passes_through_everything() {
    let pipeline = Pipeline::default()
        .then(Mosaic::default())
        .then(RandomPhotometricDistort::default())
        .then(RandomCrop::default())
        .then(RandomZoom::default())
        .then(RandomResizedCrop::new(Size::new(3, 2)));
    for (seed, size) in (0..).zip([(1, 1), (1, 500), (500, 1)].repeat(8)) {
        let image = Image::filled(Size::new(size.0, size.1), [9; 3]).unwrap();
        let mut samples = [Sample::new(image, 0, 0, Target::default())];
        pipeline.transform(&mut samples, seed).unwrap();
        assert_eq!(samples[0].size(), Size::new(3, 2));
    }
}

#[test]
fn impossible_settings_are_refused_by_name() {
    let start = Pipeline::default;
    for (pipeline, words) in [
        (start().then(from::<Resize>(json!({"size": [0, 9]}))), "Resize: `size`"),
        (start().then(from::<Letterbox>(json!({"size": 1_000_000}))), "Letterbox: `size`"),
        (
            start().then(from::<RandomHorizontalFlip>(json!({"p": 50}))),
            "`p` must be between 0 and 1",
        ),
        (start().then(from::<RandomZoom>(json!({"scale": [2, 1]}))), "`scale` must be a rising"),
        (start().then(from::<Normalize>(json!({"std": [1, 0, 1]}))), "`std`"),
        (start().then(Normalize::default()), "put `ConvertPILImage` before it"),
        (start().then(from::<MixupImage>(json!({"alpha": 0}))), "`alpha`"),
        (start().then_batch(from::<RandomShape>(json!({"sizes": []}))), "`sizes`"),
    ] {
        let image = Image::filled(Size::new(4, 4), [0; 3]).unwrap();
        let message = pipeline.apply_to([image]).unwrap_err().to_string();
        assert!(message.contains(words), "{message}");
    }
}

#[test]
fn a_batch_knows_each_images_size_before_padding() {
    let sizes = [Size::new(40, 10), Size::new(20, 33)];
    let images = || sizes.map(|size| Image::filled(size, [255; 3]).unwrap());
    let padding = Pipeline::default().then_batch(from::<PadBatch>(json!({"pad_to_stride": 32})));
    for (pipeline, padded) in [(Pipeline::default(), [40, 33]), (padding, [64, 64])] {
        let batch = pipeline.apply_to(images()).unwrap();
        assert_eq!(batch.size, Size::new(padded[0], padded[1]));
        assert_eq!(batch.unpadded_sizes, sizes);
    }
    let side = Size::new(16, 16);
    let letterboxed = Pipeline::default().then(Letterbox::new(side)).apply_to(images()).unwrap();
    assert_eq!(letterboxed.unpadded_sizes, [side; 2]);
    let made = Batch::new(side, letterboxed.pixels, letterboxed.targets);
    assert_eq!(made.unpadded_sizes, [side; 2]);
}

#[test]
fn turned_pictures_and_mosaics_keep_each_box_around_its_object() {
    let folder = Folder::new();
    let affine = |interpolation| {
        let settings = json!({
            "degrees": 40, "scale": [0.4, 0.55], "translate": [0.02, 0.02], "interpolation": interpolation,
        });
        Pipeline::default().then(from::<RandomAffine>(settings))
    };
    let turns = Pipeline::default().then(RandomQuarterTurn::default());
    let pipelines = [affine("nearest"), affine("bilinear"), turns];
    for batch in pipelines.iter().flat_map(|pipeline| batches(&marked(&folder), pipeline)) {
        for (class, target) in batch.targets.iter().enumerate() {
            let around = painted(&batch.image(class).unwrap(), class, 128);
            assert!(distance(target.objects[0].bbox, around) <= 1.5, "{target:?}, not {around:?}");
        }
    }
    let mosaic: AffineMosaic = from(
        json!({"output_size": 48, "rotation_range": 10, "scaling_range": [0.6, 0.7], "fill_value": 0}),
    );
    for batch in batches(&marked(&folder), &Pipeline::default().then(mosaic)) {
        for (index, target) in batch.targets.iter().enumerate() {
            let image = batch.image(index).unwrap();
            let is_on_it = |object: &railkit_vision::Object| {
                let [x, y] = object.bbox.center();
                pixel(&image, x as u32, y as u32)[object.class] == 255
            };
            assert!(target.objects.len() == 4 && target.objects.iter().all(is_on_it), "{target:?}");
        }
    }
}

#[test]
fn quarter_turns_give_all_four_orientations_and_no_mirror_image() {
    let grey =
        |levels: [u8; 4]| levels.into_iter().flat_map(|level| [level; 3]).collect::<Vec<_>>();
    let image = Image::from_rgb(Size::new(2, 2), grey([1, 2, 4, 3])).unwrap();
    let turned =
        Pipeline::default().then(RandomQuarterTurn::default()).apply_to(vec![image; 40]).unwrap();
    let seen: std::collections::BTreeSet<_> =
        (0..40).map(|at| turned.image(at).unwrap().pixels().to_vec()).collect();
    assert_eq!(seen, [[1, 2, 4, 3], [4, 1, 3, 2], [3, 4, 2, 1], [2, 3, 1, 4]].map(grey).into());
}

#[test]
fn a_window_shows_its_object_whole_and_none_of_a_letterboxs_border() {
    let folder = Folder::new();
    // At the greater zooms, the objects are too large for the window.
    let window: RandomWindow =
        from(json!({"size": 40, "scale": [0.8, 3], "stretch": 1.2, "around_object": 1}));
    let pipeline = Pipeline::default().then(Letterbox::new(Size::new(96, 96))).then(window);
    for batch in batches(&marked(&folder), &pipeline) {
        assert_eq!(batch.size, Size::new(40, 40));
        for (class, target) in batch.targets.iter().enumerate() {
            let (image, bbox) = (batch.image(class).unwrap(), target.objects[0].bbox);
            assert!(distance(bbox, painted(&image, class, 128)) <= 1.0, "{target:?}");
            let labelled = BBox::from_xywh(marked(&folder).records()[class].annotations[0].bbox);
            assert!(distance(batch.images[class].to_original(bbox), labelled) < 0.01, "{target:?}");
            assert!(image.pixels().chunks(3).all(|pixel| pixel[(class + 1) % 3] == 0));
        }
    }
}

#[test]
fn a_window_reaches_every_tile_of_a_mosaic() {
    let mosaic: AffineMosaic =
        from(json!({"output_size": 64, "scaling_range": [1, 1], "translation_range": [0, 0]}));
    let window: RandomWindow = from(json!({"size": 64, "around_object": 1, "min_visible": 1}));
    let (folder, pipeline) = (Folder::new(), Pipeline::default().then(mosaic).then(window));
    let shows_only_others = |(own, target): (usize, &railkit_vision::Target)| {
        !target.objects.is_empty() && target.objects.iter().all(|object| object.class != own)
    };
    let all = batches(&marked(&folder), &pipeline);
    assert!(all.iter().any(|batch| batch.targets.iter().enumerate().any(shows_only_others)));
}

#[test]
fn deims_stages_choose_between_mosaic_zoom_and_neither_and_blend_in_their_epochs() {
    let mosaic: AffineMosaic =
        from(json!({"output_size": 32, "scaling_range": [1, 1], "translation_range": [0, 0]}));
    let zoom: RandomZoomOut = from(json!({"p": 1, "side_range": [2, 2]}));
    let policy = MosaicPolicy::new(
        vec![(std::sync::Arc::new(mosaic), true), (std::sync::Arc::new(zoom), true)],
        [2, 5, 8],
        1.0,
    );
    let collate: BatchImageCollateFunction =
        from(json!({"mixup_prob": 1, "mixup_epochs": [10, 11]}));
    let folder = Folder::new();
    // Each batch is one epoch.
    let all = batches(&marked(&folder), &Pipeline::default().then(policy).then_batch(collate));
    let counts = Vec::from_iter(all.iter().map(|batch| batch.targets[0].objects.len()));
    assert_eq!(counts, [1, 1, 4, 4, 4, 1, 1, 1, 1, 1, 2, 1]);
    let widths = Vec::from_iter(all.iter().map(|batch| batch.unpadded_sizes[0].width));
    assert_eq!(widths, [96, 96, 96, 96, 96, 192, 192, 192, 96, 96, 96, 96]);
    let blended = pixel(&all[10].image(0).unwrap(), 20, 20)[0];
    assert!(
        (114..=141).contains(&blended)
            && all[10].targets[0].objects.iter().all(|it| it.weight == 1.0)
    );
}
