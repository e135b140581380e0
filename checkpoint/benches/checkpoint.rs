//! Reading and saving 400 MB. `xtask/peers/bench_checkpoint.py` does the same with the same shapes.

use std::hint::black_box;
use std::time::{Duration, Instant};

use criterion::{BatchSize, Criterion, SamplingMode, Throughput, criterion_group, criterion_main};
use railkit_checkpoint::{Retention, State, Store, Tensor, Weights};

/// Like a real model: most bytes in a few large tensors, and many small ones. Each is (count, elements).
const TENSORS: [(usize, usize); 3] = [(32, 2_359_296), (93, 262_144), (250, 512)];

/// The copy that a training loop makes of its parameters before it goes on.
fn snapshot(parameters: &[Vec<f32>]) -> Weights {
    let shapes = parameters.iter().map(|values| [values.len()]);
    let tensors = Tensor::many_f32(shapes, |index, to| to.copy_from_slice(&parameters[index]));
    let names = (0..).map(|index| format!("layer{index}.weight"));
    Weights { tensors: names.zip(tensors.unwrap()).collect(), ..Weights::default() }
}

fn checkpoint(criterion: &mut Criterion) {
    let lengths = TENSORS.into_iter().flat_map(|(count, elements)| vec![elements; count]);
    let parameters: Vec<Vec<f32>> =
        lengths.map(|length| (0..length).map(|index| index as f32).collect()).collect();
    // On the disk of the build, because the system's temporary folder may be memory.
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let path = folder.path().join("model.safetensors");

    let mut group = criterion.benchmark_group("checkpoint");
    group.sample_size(10).sampling_mode(SamplingMode::Flat);
    group.warm_up_time(Duration::from_millis(500)).measurement_time(Duration::from_secs(3));
    group.throughput(Throughput::Bytes(
        parameters.iter().map(|values| 4 * values.len() as u64).sum(),
    ));
    group.bench_function("read", |bencher| {
        if !path.exists() {
            snapshot(&parameters).save(&path).unwrap();
        }
        // As for the peer, giving the memory back is not timed.
        let load = |()| Weights::load(black_box(&path)).unwrap();
        bencher.iter_batched(|| (), load, BatchSize::PerIteration);
    });
    group.bench_function("read-torch", |bencher| {
        let path = path.with_extension("pth");
        if !path.exists() {
            snapshot(&parameters).save_pth(&path).unwrap();
        }
        let load = |()| Weights::load(black_box(&path)).unwrap();
        bencher.iter_batched(|| (), load, BatchSize::PerIteration);
    });
    group.bench_function("save", |bencher| {
        let weights = snapshot(&parameters);
        bencher.iter(|| weights.save(&path).unwrap());
    });
    group.bench_function("stall", |bencher| {
        let mut store = Store::open(folder.path().join("states"), Retention::last(1)).unwrap();
        let mut stall = |step| {
            let start = Instant::now();
            store
                .save(State {
                    step,
                    metric: None,
                    files: [("model".into(), snapshot(&parameters))].into(),
                })
                .unwrap();
            let stalled = start.elapsed();
            store.wait().unwrap();
            stalled
        };
        bencher.iter_custom(|iterations| (0..iterations).map(&mut stall).sum());
    });
}

criterion_group!(benches, checkpoint);
criterion_main!(benches);
