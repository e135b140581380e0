//! In a binary of its own, because it reads the whole process's memory.
#![cfg(target_os = "linux")]

use railkit_sampler::{BatchSize, Order, Settings};
use railkit_vision::dataset::Shapes;
use railkit_vision::transform::{RandomVerticalFlip, RandomZoomOut};
use railkit_vision::{Loading, Pipeline};

fn resident_kilobytes() -> usize {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
    line.trim_end_matches("kB").trim().parse().unwrap()
}

#[test]
fn memory_stays_flat_over_200_epochs() {
    let mut shapes = Shapes::default();
    (shapes.images, shapes.width, shapes.height) = (32, 64, 64);
    let mut zoom = RandomZoomOut::default();
    zoom.side_range = [1.0, 1.5];
    let pipeline = Pipeline::default().then(RandomVerticalFlip::default()).then(zoom);
    let mut settings = Settings::new(BatchSize::Total(8));
    (settings.order, settings.workers) = (Order::Shuffled, 2);
    let reader = pipeline.reader(shapes.open().unwrap(), Loading::default(), &settings).unwrap();
    let mut batches = reader.steps(0..u64::MAX);
    let mut after = |epochs: usize| {
        assert_eq!(batches.by_ref().take(4 * epochs).flatten().count(), 4 * epochs);
        resident_kilobytes()
    };
    let (early, late) = (after(20), after(180));
    // Keeping even one image in twenty would add more than this.
    assert!(late < early + 3000, "{early} kB grew to {late} kB");
}
