//! Our side of `cargo xtask bench loader`. `xtask/peers/bench_loader.py` does the same work.
#![allow(missing_docs, reason = "criterion's macros make public items")]

use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use criterion::{Bencher, Criterion, SamplingMode, criterion_group, criterion_main};
use railkit_sampler::{BatchSize, Order, Settings, Tail};
use railkit_vision::dataset::Coco;
use railkit_vision::transform::{
    ColorJitter, ConvertPILImage, Normalize, RandomHorizontalFlip, RandomIoUCrop,
    RandomPhotometricDistort, RandomZoom, RandomZoomOut, Resize, Spread,
};
use railkit_vision::{Loading, Pipeline, Size};

const IMAGES: usize = 118_000;
const BOXES: usize = 860_000;

fn flipping() -> Pipeline {
    Pipeline::default().then(Resize::new(Size::new(320, 320))).then(RandomHorizontalFlip::default())
}

/// As in the default detection recipe.
fn default_augmentation() -> Pipeline {
    let (mut zoom, mut jitter) = (RandomZoom::default(), ColorJitter::default());
    (zoom.scale, zoom.shift, zoom.p) = ([0.8, 1.25], 0.05, 0.7);
    [jitter.brightness, jitter.contrast, jitter.saturation] = [Spread::By(0.15); 3];
    let resized = Pipeline::default().then(Resize::new(Size::new(512, 512)));
    resized.then(zoom).then(jitter).then(RandomHorizontalFlip::default())
}

/// As in D-FINE's own configs.
fn dfine_augmentation() -> Pipeline {
    let mut crop = RandomIoUCrop::default();
    crop.p = 0.8;
    let distorted = Pipeline::default().then(RandomPhotometricDistort::default());
    let cropped = distorted.then(RandomZoomOut::default()).then(crop);
    cropped.then(RandomHorizontalFlip::default()).then(Resize::new(Size::new(512, 512)))
}

/// One epoch of BCCD's training images.
fn epoch(bencher: &mut Bencher, pipeline: Pipeline, cache_bytes: usize) {
    let shared = PathBuf::from(std::env::var_os("RAILKIT_SHARED").expect("RAILKIT_SHARED is set"));
    let dataset = Coco::new(shared.join("data/bccd/train.json")).open().unwrap();
    let pipeline = pipeline.then(ConvertPILImage::default()).then(Normalize::default());
    let mut settings = Settings::new(BatchSize::Total(8));
    (settings.order, settings.tail) = (Order::Shuffled, Tail::Exact);
    settings.workers = std::thread::available_parallelism().unwrap().get();
    let mut loading = Loading::default();
    loading.cache_bytes = cache_bytes;
    let reader = pipeline.reader(dataset, loading, &settings).unwrap();
    // Each epoch starts and ends its workers, so no batch is made outside the measurement.
    let mut values = Vec::new();
    let mut read = |epoch| {
        let mut images = 0;
        for batch in reader.epoch(epoch) {
            let batch = batch.unwrap().data;
            // Training does this on the device, into memory that it reuses too.
            batch.pixels.write_f32(&mut values);
            std::hint::black_box(&values);
            images += batch.len();
        }
        images
    };
    assert_eq!(read(0), 205);
    let mut epochs = 1..;
    bencher.iter(|| epochs.next().map(&mut read));
}

/// As many images and boxes as COCO train2017 has, each box with a polygon of eight corners.
fn write_annotations(path: &Path) -> std::io::Result<()> {
    let mut file = BufWriter::new(std::fs::File::create(path)?);
    let comma = |number: usize| if number > 0 { "," } else { "" };
    write!(file, r#"{{"images":["#)?;
    for id in 0..IMAGES {
        let lead = comma(id);
        write!(file, r#"{lead}{{"id":{id},"file_name":"{id:012}.jpg","width":640,"height":480}}"#)?;
    }
    write!(file, r#"],"annotations":["#)?;
    for id in 0..BOXES {
        let (lead, image, category) = (comma(id), id * 7919 % IMAGES, id % 80);
        let numbers: Vec<_> = (1..=16).map(|n| format!("{}.25", id * n % 200)).collect();
        let (polygon, bbox) = (numbers.join(","), numbers[..4].join(","));
        write!(file, r#"{lead}{{"id":{id},"image_id":{image},"category_id":{category},"#)?;
        write!(
            file,
            r#""segmentation":[[{polygon}]],"bbox":[{bbox}],"area":702.15,"iscrowd":0}}"#
        )?;
    }
    let categories: Vec<_> = (0..80).map(|id| format!(r#"{{"id":{id},"name":"{id}"}}"#)).collect();
    write!(file, r#"],"categories":[{}]}}"#, categories.join(","))?;
    file.flush()
}

fn loader(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("loader");
    group.sampling_mode(SamplingMode::Flat).sample_size(10).warm_up_time(Duration::from_secs(1));
    group.bench_function("bccd", |bencher| epoch(bencher, flipping(), 0));
    group.bench_function("cached", |bencher| epoch(bencher, flipping(), 1 << 30));
    group.bench_function("default-augmentation", |it| epoch(it, default_augmentation(), 0));
    group.bench_function("dfine-augmentation", |it| epoch(it, dfine_augmentation(), 0));
    let file = LazyLock::new(|| {
        let file = tempfile::NamedTempFile::new().unwrap();
        write_annotations(file.path()).unwrap();
        file
    });
    group.bench_function("annotations", |bencher| {
        let coco = Coco::new(file.path());
        bencher.iter(|| assert_eq!(coco.open().unwrap().len(), IMAGES));
    });
}

criterion_group!(benches, loader);
criterion_main!(benches);
