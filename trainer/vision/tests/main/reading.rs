//! The reader over a data set: the cache, workers, and files that fail late.

use railkit_sampler::{BatchSize, OnUnreadable, Order, Settings};
use railkit_vision::transform::{Letterbox, MixupImage, RandomPhotometricDistort, RandomZoom};
use railkit_vision::{Loading, Pipeline, Size};

use crate::folder::Folder;
use crate::transforms::marked;

fn cache_of(bytes: usize) -> Loading {
    let mut loading = Loading::default();
    loading.cache_bytes = bytes;
    loading
}

#[test]
fn batches_do_not_depend_on_the_cache_the_workers_or_the_start() {
    let folder = Folder::new();
    let dataset = marked(&folder);
    let pipeline = Pipeline::default()
        .then(Letterbox::new(Size::new(32, 32)))
        .then(RandomPhotometricDistort::default())
        .then(MixupImage::default())
        .then(RandomZoom::default());
    let read = |bytes, workers, first: u64| {
        let mut settings = Settings::new(BatchSize::Total(2));
        (settings.order, settings.workers, settings.mixup_epoch) = (Order::Shuffled, workers, 3);
        let reader = pipeline.reader(dataset.clone(), cache_of(bytes), &settings).unwrap();
        let batches = reader.steps(first..10).map(|batch| batch.unwrap().data);
        batches.map(|batch| (batch.pixels, batch.targets)).collect::<Vec<_>>()
    };
    let plain = read(0, 0, 0);
    assert!(plain[0] != plain[2]);
    assert!(plain == read(1 << 20, 3, 0));
    assert!(plain[5..] == read(4000, 2, 5));
}

#[test]
fn the_cache_holds_what_its_budget_pays_for_after_the_fixed_transforms() {
    let pipeline = Pipeline::default().then(Letterbox::new(Size::new(10, 10)));
    for (bytes, cached) in [(0, 0), (599, 1), (600, 2), (900, 3)] {
        let folder = Folder::new();
        let settings = Settings::new(BatchSize::Total(1));
        let reader = pipeline.reader(marked(&folder), cache_of(bytes), &settings).unwrap();
        assert_eq!(reader.epoch(0).flatten().count(), 3);
        drop(folder);
        assert_eq!(reader.epoch(1).flatten().count(), cached);
    }
}

#[test]
fn a_file_that_fails_late_stops_the_reader_or_is_replaced() {
    let folder = Folder::new();
    let dataset = marked(&folder);
    folder.write("1.png", &std::fs::read(folder.path("1.png")).unwrap()[..80]);
    let mut settings = Settings::new(BatchSize::Total(3));
    let first = |settings: &Settings| {
        let reader = Pipeline::default().reader(dataset.clone(), Loading::default(), settings);
        reader.unwrap().epoch(0).next().unwrap()
    };
    let message = first(&settings).unwrap_err().to_string();
    assert!(message.matches("1.png").count() == 1 && message.contains("truncated"), "{message}");
    settings.on_unreadable = OnUnreadable::Skip;
    let batch = first(&settings).unwrap();
    assert!(batch.data.len() == 3 && !batch.indices.contains(&1), "{:?}", batch.indices);
}
