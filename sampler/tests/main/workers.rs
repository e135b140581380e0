use std::sync::Arc;
use std::sync::atomic::Ordering;

use railkit_sampler::{Order, parse_memsize};

use crate::fixture::{Item, Items, Steps, each, items, plain, reader, settings, together};

/// The error that follows the first batch, which must be the last item, with or without workers.
fn failure(source: impl Fn() -> Items, steps: impl Fn() -> Steps) -> String {
    let [alone, threaded] = [0, 3].map(|workers| {
        let mut settings = settings(2, Order::Sequential);
        settings.workers = workers;
        let mut read: Vec<_> = reader(source(), steps(), &settings).steps(0..u64::MAX).collect();
        assert!(read.len() == 2 && read[0].is_ok());
        read.remove(1).unwrap_err().to_string()
    });
    assert_eq!(alone, threaded);
    alone
}

#[test]
fn an_unreadable_sample_is_named() {
    let source = || Items { unreadable: vec![3, 4], ..items(9) };
    assert_eq!(failure(source, plain), "cannot load 3.jpg: truncated");
}

#[test]
fn a_transforms_error_or_panic_names_it_and_the_sample() {
    let failing = || {
        plain().transforms([each("Crop", |item, _| {
            if item.index < 2 { Ok(()) } else { Err("too small".into()) }
        })])
    };
    assert_eq!(failure(|| items(9), failing), "Crop failed on 2.jpg: too small");

    let panicking = || {
        plain().transforms([each("Flip", |item, _| {
            assert!(item.index < 3, "index {}", item.index);
            Ok(())
        })])
    };
    assert_eq!(failure(|| items(9), panicking), "Flip failed on 3.jpg: it panicked: index 3");
}

#[test]
fn a_batch_transforms_panic_names_it_and_the_samples() {
    let panicking = || {
        plain().batch_transforms([together("Pad", |_, context| {
            assert!(context.step() == 0, "no room");
            Ok(())
        })])
    };
    let expected = "Pad failed on the batch of step 1 (2.jpg, 3.jpg): it panicked: no room";
    assert_eq!(failure(|| items(9), panicking), expected);
}

#[test]
fn prefetching_fills_its_bounds_and_stays_within_them() {
    let batch = size_of::<Item>() as u64;
    for (bufsize, memsize, ahead) in
        [(3, None, 3), (8, Some(2 * batch + 1), 2), (8, Some(0), 1), (0, None, 1)]
    {
        let mut settings = settings(1, Order::Sequential);
        (settings.workers, settings.bufsize, settings.memsize) = (4, Some(bufsize), memsize);
        let source = items(1000);
        let loads = source.loads.clone();
        let mut batches = reader(source, plain(), &settings).epoch(0);
        for taken in 0..20 {
            while loads.load(Ordering::SeqCst) < taken + ahead {
                std::thread::yield_now();
            }
            assert_eq!(loads.load(Ordering::SeqCst), taken + ahead);
            batches.next().unwrap().unwrap();
        }
    }
}

#[test]
fn dropping_the_batches_ends_the_workers() {
    let mut settings = settings(2, Order::Shuffled);
    settings.workers = 4;
    let source = items(10);
    let loads = source.loads.clone();
    assert_eq!(reader(source, plain(), &settings).steps(0..u64::MAX).take(3).count(), 3);
    assert_eq!(Arc::strong_count(&loads), 1, "a worker still holds the source");
}

#[test]
fn memsize_is_read_as_people_write_it() {
    for text in ["3G", "3g", " 3 GB ", "3GiB", "3072M"] {
        assert_eq!(parse_memsize(text).unwrap(), 3 << 30, "{text}");
    }
    assert_eq!(parse_memsize("1.5G").unwrap(), 3 << 29);
    for text in ["1,5G", "-1G", "", "lots"] {
        assert!(parse_memsize(text).unwrap_err().to_string().contains(&format!("{text:?}")));
    }
}
