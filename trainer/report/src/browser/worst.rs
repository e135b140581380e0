//! Which images come first when the page cannot hold them all.

use std::cmp::Reverse;
use std::collections::BTreeMap;

/// The worst images overall that come before anything else.
const LEADING: usize = 24;

/// What a reader can filter the images by.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Filter {
    Kind(&'static str),
    Class(usize),
}

/// All images, so ordered that the first few hold the worst ones under every filter.
///
/// `worst` has the images with a mistake, the worst first. `mistakes` has an entry for each filter
/// that each mistake of each image falls under. `listed` are images that the page links to.
pub(super) fn order(
    images: usize,
    worst: &[usize],
    listed: impl Iterator<Item = usize>,
    mistakes: impl Fn(usize) -> Vec<Filter>,
) -> Vec<usize> {
    let mut counts = BTreeMap::<Filter, Vec<(usize, usize)>>::new();
    for &image in worst {
        for filter in mistakes(image) {
            let queue = counts.entry(filter).or_default();
            match queue.last_mut() {
                Some((last, count)) if *last == image => *count += 1,
                _ => queue.push((image, 1)),
            }
        }
    }
    let mut queues: Vec<_> = counts.into_iter().collect();
    // With more classes than there is room for, those that fail in the most images come first.
    queues
        .sort_by_key(|(filter, queue)| (matches!(filter, Filter::Class(_)), Reverse(queue.len())));
    queues.iter_mut().for_each(|(_, queue)| queue.sort_by_key(|&(_, count)| Reverse(count)));
    let in_turn = (0..worst.len()).flat_map(|place| {
        let of_filters = queues.iter().filter_map(move |(_, queue)| Some(queue.get(place)?.0));
        of_filters.chain([worst[place]])
    });

    let mut is_taken = vec![false; images];
    let all = worst.iter().copied().take(LEADING).chain(listed).chain(in_turn).chain(0..images);
    all.filter(|&image| !std::mem::replace(&mut is_taken[image], true)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_one_mistake_of_a_rare_class_comes_before_the_many_of_a_common_one() {
        let worst = Vec::from_iter(0..900);
        let mistakes = |image| vec![Filter::Class(usize::from(image == 899))];
        let order = order(1000, &worst, [950].into_iter(), mistakes);
        assert_eq!(order[LEADING - 1..][..4], [LEADING - 1, 950, 899, LEADING]);
        assert_eq!(order.len(), 1000);
    }
}
