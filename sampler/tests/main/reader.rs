use std::ops::Range;
use std::sync::Arc;

use railkit_sampler::{Mix, OnUnreadable, Order, Reader, Settings, Shard, Tail};

use crate::fixture::{Item, Items, Steps, draw, each, items, plain, reader, settings, together};
use crate::orders::mixed;
use crate::plans::interleave;

/// Uses every kind of randomness that a transform can have.
fn augmentations() -> Steps {
    let crop = each("Crop", |item, context| {
        item.labelled = !draw(context.rng()).is_multiple_of(3);
        item.notes.push(draw(context.rng()) % 1000);
        Ok(())
    });
    let mixup = each("Mixup", |item, context| {
        item.notes.extend(context.partner(Mix::Mixup)?.map(|partner| partner.index as u64));
        Ok(())
    });
    let shape = together("Shape", |items, context| {
        let size = draw(context.rng()) % 1000;
        for (n, item) in items.iter_mut().enumerate() {
            item.notes.extend([size, draw(context.sample(n).rng()) % 1000, context.step()]);
        }
        Ok(())
    });
    plain().transforms([crop, mixup]).batch_transforms([shape])
}

fn global_batches(ranks: usize, workers: usize, steps: Range<u64>) -> Vec<Vec<Item>> {
    let mut settings = settings(4, Order::Shuffled);
    (settings.workers, settings.drop_empty, settings.mixup_epoch) = (workers, true, 2);
    settings.on_unreadable = OnUnreadable::Skip;
    let mut ranks: Vec<_> = (0..ranks)
        .map(|rank| {
            settings.shard = Shard::new(rank, ranks).unwrap();
            let items = Items { unlabelled: vec![2, 3], unreadable: vec![5], ..items(21) };
            reader(items, augmentations(), &settings).steps(steps.clone())
        })
        .collect();
    let next = |_| {
        interleave(
            &ranks.iter_mut().map(|rank| rank.next().unwrap().unwrap().data).collect::<Vec<_>>(),
        )
    };
    steps.map(next).collect()
}

fn all(items: Items, steps: Steps, settings: &Settings, range: Range<u64>) -> Vec<Item> {
    reader(items, steps, settings).steps(range).flat_map(|batch| batch.unwrap().data).collect()
}

#[test]
fn a_run_resumes_at_any_step_on_any_ranks_and_workers() {
    let unbroken = global_batches(1, 0, 0..15);
    assert!(
        unbroken.iter().all(|batch| batch.len() == 4 && batch.iter().all(|item| item.labelled))
    );
    for (ranks, workers, first) in [(1, 3, 0), (2, 0, 3), (4, 2, 7), (2, 5, 14)] {
        assert_eq!(global_batches(ranks, workers, first..15), unbroken[first as usize..]);
    }
}

#[test]
fn the_streams_of_transforms_are_a_stored_format() {
    let batch = global_batches(1, 0, 6..7).remove(0);
    let drawn: Vec<_> = batch.iter().map(|item| (item.index, &item.notes)).collect();
    assert_eq!(
        format!("{drawn:?}"),
        "[(17, [158, 1, 119, 652, 6]), (0, [370, 10, 119, 527, 6]), \
         (11, [561, 19, 119, 176, 6]), (0, [761, 1, 119, 385, 6])]"
    );
}

#[test]
fn transforms_have_streams_of_their_own() {
    let noting = |name| {
        each(name, |item, context| {
            item.notes.push(draw(context.rng()));
            Ok(())
        })
    };
    let notes = |names: &[&'static str]| {
        let steps = plain().transforms(names.iter().copied().map(noting));
        all(items(1), steps, &settings(1, Order::Sequential), 0..1).remove(0).notes
    };
    let three = notes(&["Jitter", "Flip", "Flip"]);
    assert_eq!(notes(&["Flip"]), three[1..2]);
    assert!(three[0] != three[1] && three[1] != three[2]);
}

#[test]
fn partners_are_never_the_sample_and_end_at_their_epochs() {
    let partners = || {
        plain().transforms([each("Mix", |item, context| {
            for mix in [Mix::Mixup, Mix::Cutmix] {
                item.notes.extend(context.partner(mix)?.map(|partner| partner.index as u64));
            }
            Ok(())
        })])
    };
    let pairs = |len: usize, order| {
        let mut settings = settings(len, order);
        (settings.mixup_epoch, settings.cutmix_epoch) = (40, 20);
        let read = all(items(len), partners(), &settings, 0..41);
        let mut pairs: Vec<_> =
            read.iter().flat_map(|item| item.notes.iter().map(|&p| (item.index, p))).collect();
        pairs.sort_unstable();
        pairs.dedup();
        (pairs, [19, 20, 39, 40].map(|epoch| read[epoch * len].notes.len()))
    };
    let every_other = vec![(0, 1), (0, 2), (1, 0), (1, 2), (2, 0), (2, 1)];
    assert_eq!(pairs(3, Order::Shuffled), (every_other, [2, 1, 1, 0]));
    assert_eq!(pairs(1, Order::Shuffled), (vec![], [0; 4]));
    assert_eq!(pairs(4, Order::Weighted(vec![0.0, 5.0, 0.0, 1.0])).0, [(1, 3), (3, 1)]);
    assert_eq!(pairs(2, Order::Weighted(vec![0.0, 5.0])).0, []);
    assert_eq!(pairs(4, mixed(&[(2, 1.0), (2, 1.0)], 1)).0, [(0, 1), (1, 0), (2, 3), (3, 2)]);
}

fn emptying_the_first_two() -> Steps {
    let crop = each("Crop", |item, _| {
        item.labelled = item.index > 1;
        Ok(())
    });
    plain().transforms([crop, each("Flip", |_, _| Ok(()))])
}

#[test]
fn an_emptied_sample_is_redrawn_in_its_slot_and_counted() {
    let mut settings = settings(4, Order::Sequential);
    settings.drop_empty = true;
    let batch =
        reader(items(1000), emptying_the_first_two(), &settings).epoch(0).next().unwrap().unwrap();
    assert_eq!((&batch.indices[2..], batch.rejected), (&[2, 3][..], 2));
    assert!(
        batch
            .data
            .iter()
            .zip(&batch.indices)
            .all(|(item, &index)| item.labelled && item.index == index)
    );
}

#[test]
fn redrawing_gives_up_and_names_the_transform() {
    let mut settings = settings(1, Order::Sequential);
    (settings.drop_empty, settings.max_redraws) = (true, 5);
    let error =
        reader(items(2), emptying_the_first_two(), &settings).epoch(0).next().unwrap().unwrap_err();
    assert_eq!(
        error.to_string(),
        "6 samples in a row were unusable at step 0; the last: Crop left 1.jpg without labels"
    );
}

#[test]
fn evaluation_never_puts_one_sample_in_place_of_another() {
    let mut settings = settings(2, Order::Sequential);
    (settings.tail, settings.on_unreadable) = (Tail::Exact, OnUnreadable::Skip);
    let reader = reader(Items { unreadable: vec![0, 2, 3], ..items(5) }, plain(), &settings);
    let read: Vec<_> = reader.epoch(0).map(|batch| batch.unwrap().indices).collect();
    assert_eq!((read, reader.unreadable()), (vec![vec![1], vec![4]], vec![0, 2, 3]));
}

#[test]
fn a_rank_without_samples_ends_at_once() {
    let mut settings = settings(4, Order::Sequential);
    (settings.tail, settings.shard, settings.workers) = (Tail::Exact, Shard::new(3, 4).unwrap(), 2);
    for len in [0, 3] {
        assert_eq!(reader(items(len), plain(), &settings).steps(0..u64::MAX).count(), 0);
    }
}

#[test]
fn an_epoch_without_batches_is_refused_up_front() {
    let mut settings = settings(4, Order::Sequential);
    (settings.tail, settings.drop_empty) = (Tail::Drop, true);
    let source = Arc::new(Items { unlabelled: vec![0, 1], ..items(5) });
    let error = Reader::new(source, plain(), &settings).err().unwrap().to_string();
    assert!(error.contains("3 usable samples (2 more have no labels)"), "{error}");
}

#[test]
fn max_iter_runs_across_epochs() {
    let reader = reader(items(4), plain(), &settings(2, Order::Sequential));
    let read: Vec<_> =
        reader.steps(0..5).map(Result::unwrap).map(|b| (b.epoch, b.step, b.indices[0])).collect();
    assert_eq!(read, [(0, 0, 0), (0, 1, 2), (1, 2, 0), (1, 3, 2), (2, 4, 0)]);
}
