use std::collections::HashMap;
use std::num::NonZeroUsize;

use proptest::prelude::*;
use railkit_sampler::{
    BatchSize, Error, Order, Part, Plan, Sampler, Shard, Tail, class_aware_weights,
};

use crate::fixture::seeded;

fn epoch(len: usize, order: &Order, seed: u64, epoch: u64) -> Vec<usize> {
    Sampler::new(len, order, seed).unwrap().epoch(epoch).starting_at(0).collect()
}

pub fn mixed(parts: &[(usize, f64)], run: usize) -> Order {
    let parts = parts.iter().map(|&(len, ratio)| Part { len, ratio }).collect();
    Order::Mixed { parts, run: NonZeroUsize::new(run).unwrap() }
}

fn counts(len: usize, samples: impl IntoIterator<Item = usize>) -> Vec<usize> {
    let mut counts = vec![0; len];
    samples.into_iter().for_each(|sample| counts[sample] += 1);
    counts
}

/// A checkpoint stores only a position. If this fails, resumed runs skip and repeat samples.
#[test]
fn the_native_orders_are_a_stored_format() {
    let weighted = Order::Weighted(vec![1.0, 2.0, 0.0, 4.0, 1.0, 0.5]);
    let billion = Sampler::new(1_000_000_000, &Order::Shuffled, 42).unwrap();
    let orders = [
        epoch(10, &Order::Shuffled, 0, 0),
        epoch(10, &Order::Shuffled, 7, 3),
        billion.epoch(5).starting_at(999_999_997).collect(),
        epoch(6, &weighted, 1, 2),
        epoch(10, &mixed(&[(4, 3.0), (6, 1.0)], 2), 1, 2),
    ];
    assert_eq!(
        format!("{orders:?}"),
        "[[3, 5, 7, 0, 9, 6, 8, 2, 4, 1], [0, 6, 1, 7, 5, 3, 2, 9, 4, 8], \
         [794899437, 621000597, 254696261], [1, 3, 1, 5, 1, 1], [1, 3, 4, 8, 0, 2, 1, 0, 3, 2]]"
    );
}

#[test]
fn the_compatibility_orders_are_torchs_and_numpys() {
    assert_eq!(epoch(10, &Order::Torch, 0, 0)[..3], [4, 1, 7]);
    assert_eq!(epoch(10, &Order::Paddle, 0, 0)[..3], [2, 8, 4]);
    assert_eq!(epoch(10, &Order::CenterFace, 0, 0)[..3], [2, 9, 6]);
}

#[test]
fn all_permutations_of_four_are_equally_likely() {
    let mut seen = HashMap::new();
    for number in 0..2400 {
        *seen.entry(epoch(4, &Order::Shuffled, 3, number)).or_insert(0.0) += 1.0;
    }
    let chi_square: f64 = seen.values().map(|count: &f64| (count - 100.0).powi(2) / 100.0).sum();
    assert_eq!(seen.len(), 24);
    assert!(chi_square < 49.7, "{chi_square} is beyond the 99.9% point for 23 degrees");
}

#[test]
fn a_long_shuffle_keeps_no_trace_of_the_original_order() {
    let order = epoch(50_000, &Order::Shuffled, 0, 0);
    let cell = |a: usize, b: usize| a / 5000 * 10 + b / 5000;
    let by_place = counts(100, order.iter().enumerate().map(|(at, &sample)| cell(at, sample)));
    let by_neighbour = counts(100, order.windows(2).map(|pair| cell(pair[0], pair[1])));
    for cells in [by_place, by_neighbour] {
        let chi_square: f64 =
            cells.iter().map(|&count| (count as f64 - 500.0).powi(2) / 500.0).sum();
        assert!(chi_square < 126.1, "{chi_square} is beyond the 99.9% point for 81 degrees");
    }
}

#[test]
fn neighbouring_seeds_and_epochs_share_no_order() {
    assert_ne!(epoch(50, &Order::Shuffled, 1, 0), epoch(50, &Order::Shuffled, 0, 1));
}

#[test]
fn weights_set_the_frequencies() {
    let order = Order::Weighted(vec![0.0, 1.0, 0.0, 3.0, 0.0]);
    let drawn = counts(5, (0..800).flat_map(|number| epoch(5, &order, 0, number)));
    assert_eq!([drawn[0], drawn[2], drawn[4]], [0; 3]);
    assert!(drawn[1].abs_diff(1000) < 90, "{drawn:?}");
}

#[test]
fn class_aware_weights_count_a_class_once_in_each_sample() {
    let weights = class_aware_weights([vec![1], vec![1, 1, 90], vec![]]).unwrap();
    assert_eq!(weights, [0.25, 0.75, 0.0]);
    assert!(matches!(class_aware_weights([Vec::<u8>::new()]), Err(Error::NoClasses)));
}

#[test]
fn a_mixture_keeps_its_ratios_and_wears_each_data_set_evenly_across_epochs() {
    let order = mixed(&[(7, 5.0), (3, 0.0), (40, 2.0), (11, 1.0)], 4);
    for tail in [Tail::Drop, Tail::Pad] {
        let sampler = Sampler::new(61, &order, 9).unwrap();
        let plan = Plan::new(sampler, BatchSize::Total(4), Shard::WHOLE, tail).unwrap();
        let batches: Vec<_> = (0..8).flat_map(|number| plan.batches(number, 0)).collect();
        let drawn = counts(61, batches.concat());
        for (samples, eighths) in [(0..7, 5), (7..10, 0), (10..50, 2), (50..61, 1)] {
            let own: Vec<_> = batches.iter().filter(|batch| samples.contains(&batch[0])).collect();
            assert!(own.len().abs_diff(batches.len() * eighths / 8) <= 1);
            assert!(own.iter().copied().flatten().all(|sample| samples.contains(sample)));
            let drawn = &drawn[samples];
            assert!(drawn.iter().max().unwrap() - drawn.iter().min().unwrap() <= 1, "{drawn:?}");
        }
    }
}

#[test]
fn filtering_keeps_weights_and_parts_with_their_samples() {
    let drawn = |order: &Order| {
        let sampler = Sampler::filtered(6, |index| index % 2 == 1, order, 0).unwrap();
        counts(6, (0..20).flat_map(|n| sampler.epoch(n).starting_at(0).collect::<Vec<_>>()))
    };
    assert_eq!(drawn(&Order::Weighted(vec![9.0, 0.0, 9.0, 1.0, 9.0, 0.0])), [0, 0, 0, 60, 0, 0]);
    assert_eq!(drawn(&mixed(&[(2, 1.0), (4, 1.0)], 1)), [0, 30, 0, 15, 0, 15]);
}

#[test]
fn meaningless_orders_are_refused() {
    let refusal = |len, order| Sampler::new(len, &order, 0).unwrap_err().to_string();
    assert!(refusal(3, Order::Weighted(vec![1.0])).contains("1 weights were given for 3"));
    assert!(refusal(2, Order::Weighted(vec![1.0, f64::NAN])).contains("1 is NaN"));
    assert!(refusal(2, Order::Weighted(vec![1.0, -1.0])).contains("1 is -1"));
    assert!(refusal(2, Order::Weighted(vec![0.0, 0.0])).contains("add up to 0"));
    assert!(refusal(2, Order::Weighted(vec![f64::MAX; 2])).contains("add up to inf"));
    assert!(refusal(5, mixed(&[(2, 1.0), (2, 1.0)], 1)).contains("hold 4 samples"));
    assert!(refusal(2, mixed(&[(2, 1.0), (0, 1.0)], 1)).contains("data set 1"));
    assert!(refusal(1_000_000_000, Order::Torch).contains("limit"));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn every_shuffle_is_a_permutation(len in 0usize..1100, seed: u64, number: u64) {
        for order in [Order::Shuffled, Order::Torch, Order::CenterFace, Order::Paddle] {
            prop_assert_eq!(counts(len, epoch(len, &order, seed, number)), vec![1; len]);
        }
    }
}
