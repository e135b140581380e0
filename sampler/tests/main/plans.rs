use proptest::prelude::*;
use railkit_sampler::{BatchSize, Order, Plan, Sampler, Shard, Tail};

use crate::fixture::seeded;
use crate::orders::mixed;

fn plan(len: usize, order: &Order, total: usize, shard: (usize, usize), tail: Tail) -> Plan {
    let shard = Shard::new(shard.0, shard.1).unwrap();
    Plan::new(Sampler::new(len, order, 5).unwrap(), BatchSize::Total(total), shard, tail).unwrap()
}

/// Undoes the dealing of one batch.
pub fn interleave<T: Clone>(ranks: &[Vec<T>]) -> Vec<T> {
    (0..ranks[0].len())
        .flat_map(|n| ranks.iter().filter_map(move |rank| rank.get(n).cloned()))
        .collect()
}

fn global_batches(
    len: usize,
    order: &Order,
    total: usize,
    ranks: usize,
    tail: Tail,
) -> Vec<Vec<usize>> {
    let of_rank = |rank| plan(len, order, total, (rank, ranks), tail).batches(2, 0).collect();
    let all: Vec<Vec<_>> = (0..ranks).map(of_rank).collect();
    assert!(all.iter().all(|rank| rank.len() == all[0].len()), "ranks are out of step");
    (0..all[0].len())
        .map(|step| interleave(&all.iter().map(|rank| rank[step].clone()).collect::<Vec<_>>()))
        .collect()
}

#[test]
fn each_tail_ends_the_epoch_in_its_own_way() {
    let last = |tail| global_batches(7, &Order::Sequential, 6, 2, tail).pop().unwrap();
    assert_eq!(last(Tail::Pad), [6, 0, 1, 2, 3, 4]);
    assert_eq!(last(Tail::Drop), [0, 1, 2, 3, 4, 5]);
    assert_eq!(last(Tail::Exact), [6]);
    assert_eq!(last(Tail::PadToRanks), [6, 0]);
    assert_eq!(last(Tail::DropToRanks), [0, 1, 2, 3, 4, 5]);
}

#[test]
fn padding_repeats_as_often_as_it_must() {
    assert_eq!(global_batches(1, &Order::CenterFace, 4, 4, Tail::PadToRanks), [[0; 4]]);
}

#[test]
fn batch_sizes_are_checked() {
    assert_eq!(BatchSize::choose(Some(4), None).unwrap().total(3).unwrap(), 12);
    assert_eq!(BatchSize::choose(None, Some(12)).unwrap().total(3).unwrap(), 12);
    assert!(BatchSize::choose(Some(4), Some(4)).is_err() && BatchSize::choose(None, None).is_err());
    assert!(
        BatchSize::Total(8).total(3).unwrap_err().to_string().contains("multiple of the 3 ranks")
    );
    assert!(
        BatchSize::PerRank(0).total(1).is_err() && BatchSize::PerRank(usize::MAX).total(2).is_err()
    );
    assert!(Shard::new(2, 2).is_err());
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn exact_shards_hold_every_sample_once(len in 0usize..40, ranks in 1usize..9, each in 1usize..5) {
        let read = global_batches(len, &Order::Sequential, ranks * each, ranks, Tail::Exact).concat();
        prop_assert_eq!(read, (0..len).collect::<Vec<_>>());
    }

    #[test]
    fn global_batches_ignore_the_ranks_and_can_be_sought(len in 2usize..60, first in 0usize..6) {
        let weighted = Order::Weighted((0..len).map(|n| n as f64).collect());
        let mixture = mixed(&[(1, 1.0), (len - 1, 2.5)], 12);
        for order in [Order::Shuffled, Order::Torch, weighted, mixture] {
            for tail in [Tail::Pad, Tail::Drop, Tail::Exact] {
                let alone = global_batches(len, &order, 12, 1, tail);
                for ranks in [3, 12] {
                    prop_assert_eq!(&global_batches(len, &order, 12, ranks, tail), &alone);
                }
                let sought: Vec<_> = plan(len, &order, 12, (0, 1), tail).batches(2, first as u64).collect();
                prop_assert_eq!(&sought[..], &alone[first.min(alone.len())..]);
            }
        }
    }
}
