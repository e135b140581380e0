//! Data-parallel training.

use std::error::Error as _;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use railkit_trainer::kernels::Device;
use railkit_trainer::*;
use serde_json::json;
use tempfile::tempdir;

use crate::threads::{Thread, on_ranks};
use crate::toy::*;

fn parts<'a>(rank: Arc<Thread>, folder: &Path) -> (Trainer<'a, Toy>, Samples) {
    let data = Samples { ranks: rank.ranks(), ..Samples::new(8) };
    let folder = RunFolder::open(folder, Start::Resume, rank).unwrap();
    let trainer = Trainer::new(every_feature().0, folder);
    (trainer.valid("val", Toy::score).test("test", Toy::score), data)
}

fn one_rank(folder: &Path, poisoned: &[u64]) -> Toy {
    let (mut toy, (settings, optimizer)) = (Toy::new(), every_feature());
    toy.poisoned = poisoned.to_vec();
    trainer(&settings, folder).fit(&mut toy, &mut Samples::new(8), &optimizer).unwrap();
    toy
}

#[test]
fn four_ranks_follow_one_although_they_start_apart_and_only_one_meets_a_nan() {
    let (alone, folder) = (tempdir().unwrap(), tempdir().unwrap());
    let expected = one_rank(alone.path(), &[5]);
    let results = on_ranks(4, |rank| {
        let mut toy = Toy::new();
        toy.values[BIAS][0] += rank.ranks().rank as f32;
        toy.poisoned = if rank.ranks().rank == 2 { vec![5] } else { vec![] };
        let (trainer, mut data) = parts(rank.clone(), folder.path());
        let outcome = trainer.fit(&mut toy, &mut data, &every_feature().1).unwrap();
        assert_eq!(outcome.skipped_steps, 1);
        assert_eq!(rank.buckets_started.load(Ordering::Relaxed), 12, "once a step");
        (toy.values, outcome.evaluations)
    });
    assert!(results.iter().all(|result| *result == results[0]));
    for index in [WEIGHT, BIAS, RARE] {
        assert_close(&results[0].0[index], &expected.values[index]);
    }
    for split in ["train", "val", "test"] {
        let losses = |run| Vec::from_iter(rows(run, split).iter().map(|r| r.values["loss"] as f32));
        assert_close(&losses(folder.path()), &losses(alone.path()));
    }
}

#[test]
fn one_rank_can_interrupt_all_and_another_number_resumes_with_every_sample_once() {
    let folder = tempdir().unwrap();
    let seen = Arc::default();
    let stretch = |world_size: usize, last_step| {
        on_ranks(world_size, |rank| {
            let is_last = rank.ranks().rank == world_size - 1;
            // Only rank 0 has the run's disk.
            let own = tempdir().unwrap();
            let path = if rank.ranks().writes_run() { folder.path() } else { own.path() };
            let (trainer, mut data) = parts(rank, path);
            data.seen = Arc::clone(&seen);
            let trainer = trainer.hook(interrupt_at(if is_last { last_step } else { 0 }));
            let mut toy = Toy::new();
            assert_eq!(
                trainer.fit(&mut toy, &mut data, &every_feature().1).unwrap().step,
                last_step
            );
            assert_eq!(std::fs::read_dir(own.path()).unwrap().count(), 0);
            toy
        })
    };
    stretch(2, 5);
    stretch(1, 7);
    let toys = stretch(4, 12);
    let mut seen: Vec<u64> = seen.lock().unwrap().clone();
    seen.sort_unstable();
    assert_eq!(seen, Vec::from_iter(0..3 * 56));
    let expected = one_rank(tempdir().unwrap().path(), &[]);
    assert_close(&toys[3].values[WEIGHT], &expected.values[WEIGHT]);
}

#[test]
fn ranks_that_disagree_all_say_how() {
    let folder = tempdir().unwrap();
    on_ranks(2, |rank| {
        let config = json!({"seed": rank.ranks().rank});
        let (trainer, mut data) = parts(rank, folder.path());
        let error = trainer.config(config).fit(&mut Toy::new(), &mut data, &every_feature().1);
        let error = error.unwrap_err().to_string();
        assert!(error.starts_with("rank 1 ") && error.contains("config.seed: 0 -> 1"), "{error}");
    });
}

#[test]
fn a_failure_on_one_rank_reaches_the_others_with_its_cause() {
    let folder = tempdir().unwrap();
    let errors = on_ranks(2, |rank| {
        let fails = rank.ranks().rank == 1;
        let (trainer, mut data) = parts(rank, folder.path());
        data.before =
            Box::new(move |n| if fails && n == 8 { Err("cat.jpg".into()) } else { Ok(()) });
        trainer.fit(&mut Toy::new(), &mut data, &every_feature().1).unwrap_err()
    });
    assert_eq!(errors[0].source().unwrap().to_string(), "cannot read training batch 8: cat.jpg");

    let errors = on_ranks(2, |rank| RunFolder::open(&folder, Start::Fresh, rank).err().unwrap());
    assert!(errors.iter().all(|error| error.to_string().contains("holds an earlier run")));
}

/// Three tensors of a bucket each, whose gradient is the rank's number plus one.
struct Wide {
    rank: Arc<Thread>,
    values: [Vec<f32>; 3],
    gradient: Vec<f32>,
}

impl Model for Wide {
    fn device(&self) -> Device {
        Device::cpu(1).unwrap()
    }

    fn lend(&mut self, borrower: &mut dyn FnMut(&mut [Parameter])) -> Result<(), BoxError> {
        let (shape, gradient) = ([self.gradient.len()], Some(self.gradient[..].into()));
        let tensors = NAMES.iter().zip(&mut self.values);
        let lent = tensors
            .map(|(name, v)| Parameter::new(name, &shape, &mut v[..]).with_gradient(gradient));
        borrower(&mut lent.collect::<Vec<_>>());
        Ok(())
    }
}

impl Task for Wide {
    type Batch = Batch;

    fn train_step(&mut self, _: Batch, step: &Step) -> Result<(), BoxError> {
        let mut started = Vec::new();
        for index in if self.rank.ranks().rank == 0 { [2, 1, 0] } else { [1, 0, 2] } {
            step.gradient_ready(index, self.gradient[..].into())?;
            started.push(self.rank.buckets_started.load(Ordering::Relaxed));
        }
        let in_order = if self.rank.ranks().rank == 0 { [1, 2, 2] } else { [0, 0, 2] };
        assert_eq!(started, if step.accumulates() { in_order } else { [0; 3] });
        Ok(())
    }
}

#[test]
fn buckets_start_in_a_fixed_order_during_the_last_backward_pass() {
    const LEN: usize = (2 << 20) + 3;
    let folder = tempdir().unwrap();
    on_ranks(2, |rank| {
        let mut data = Samples { ranks: rank.ranks(), ..Samples::new(8) };
        let mut settings = Settings::iterations(2);
        settings.accum_grad_iters = 2;
        let folder = RunFolder::open(&folder, Start::Fresh, rank.clone()).unwrap();
        let gradient = vec![rank.ranks().rank as f32 + 1.0; LEN];
        let mut wide = Wide { rank, values: [(); 3].map(|()| vec![0.0; LEN]), gradient };
        let optimizer = OptimizerSettings::new(Algorithm::Sgd, 1.0);
        Trainer::new(settings, folder).fit(&mut wide, &mut data, &optimizer).unwrap();
        assert!(wide.values.iter().all(|value| [value[0], value[LEN - 1]] == [-0.75; 2]));
    });
}
