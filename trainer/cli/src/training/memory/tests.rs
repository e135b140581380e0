use railkit_kernels::Device;
use railkit_models::Runtime;
use railkit_trainer::Algorithm;
use railkit_vision::dataset::Shapes;

use super::*;
use crate::components;
use crate::recipe::Source;

const MIB: u64 = 1 << 20;

struct Run {
    task: VisionTask,
    dataset: Dataset,
    optimizer: OptimizerSettings,
    ranks: Ranks,
    cache_bytes: usize,
}

impl Run {
    fn new() -> Self {
        let registry = components::builtin().unwrap();
        let source = Source { config: Some("shapes".into()), ..Source::default() };
        let (config, runtime) =
            (source.resolve(&registry).unwrap(), Runtime::new(Device::cpu(1).unwrap()));
        let mut shapes = Shapes::default();
        shapes.images = 5000;
        Self {
            task: components::task(&registry, config.tree(), &runtime).unwrap(),
            dataset: shapes.open().unwrap(),
            optimizer: OptimizerSettings::new(Algorithm::AdamW, 0.1),
            ranks: Ranks::ALONE,
            cache_bytes: 0,
        }
    }

    /// The refusal of training within `mib` of memory, if there is one.
    fn refusal(&mut self, side: u32, batch: usize, mib: u64) -> Option<String> {
        let (size, dataset, cache_bytes) = (Size::new(side, side), &self.dataset, self.cache_bytes);
        let workload = Workload {
            loaders: vec![LoaderWorkload {
                key: TRAIN_LOADER,
                dataset,
                size,
                batch,
                samples: u64::MAX,
                ahead: 4,
                cache_bytes,
            }],
            image_size: side,
            optimizer: Some(&self.optimizer),
            has_ema: false,
            ranks: self.ranks,
            threads: 3,
            gpu_bytes: None,
        };
        let limit =
            Limit { subject: "there are", counts: Counts::Resident, bytes: mib * MIB, used: 0 };
        check_within(&[limit], &mut self.task, &workload).err().map(|error| error.to_string())
    }
}

/// The number after each `flag`.
fn numbers(message: &str, flag: &str) -> Vec<u32> {
    let number = |rest: &str| rest.split([' ', '`']).nth(1).unwrap().parse().unwrap();
    message.split(flag).skip(1).map(number).collect()
}

#[test]
fn a_run_is_refused_only_past_the_limit_and_told_what_fits() {
    let mut run = Run::new();
    let dims = railkit_kernels::ops::Dims::new(32, 1024, 1024, 3);
    let activations = run.task.network().planned_memory(dims, true, &[]).unwrap() as u64 / MIB;
    assert_eq!(run.refusal(1024, 32, activations + 128), None);
    let message = run.refusal(1024, 32, activations).unwrap();
    let (batches, sides) = (numbers(&message, "--batch-size"), numbers(&message, "--image-size"));
    assert!((12..32).contains(&batches[0]) && batches[1] == 32, "{message}");
    assert!((640..1024).contains(&sides[0]), "{message}");
    assert_eq!(run.task.network().working_memory(), 0);
}

#[test]
fn the_ranks_of_a_machine_share_its_memory() {
    let mut run = Run::new();
    assert_eq!(run.refusal(512, 16, 1024), None);
    (run.ranks.world_size, run.ranks.local_size) = (8, 4);
    let message = run.refusal(512, 16, 1024).unwrap();
    assert!(message.contains("for the 4 ranks"), "{message}");
    assert!(numbers(&message, "--batch-size").iter().all(|batch| batch % 8 == 0), "{message}");
}

#[test]
fn amsgrads_third_moment_is_counted() {
    let mut run = Run::new();
    let plain = run.refusal(32, 2, 1);
    run.optimizer.amsgrad = true;
    assert_ne!(run.refusal(32, 2, 1), plain);
}

#[test]
fn a_cache_that_cannot_be_filled_is_named() {
    let mut run = Run::new();
    run.cache_bytes = 1 << 30;
    let message = run.refusal(128, 8, 200).unwrap();
    assert!(message.ends_with("`--batch-size 8 -u train_dataloader.cache=0`"), "{message}");
}

#[test]
fn absurd_sizes_and_limits_get_an_answer() {
    let mut run = Run::new();
    assert!(run.refusal(16_384, usize::MAX / 2, 4096).unwrap().contains("it fits with"));
    assert!(run.refusal(128, 8, 1).unwrap().contains("smaller model"));
}

#[cfg(target_os = "linux")]
#[test]
fn the_machine_and_the_process_are_measured() {
    let machine = limits::of_host()[0];
    assert!((MIB..machine.bytes).contains(&machine.used), "{machine:?}");
}
