//! Whole training steps (forward, loss, backward and AdamW), and the prediction of one image.
//!
//! `RAILKIT_BENCH_BATCH` and `RAILKIT_BENCH_THREADS` change the batch size and the threads,
//! `RAILKIT_BENCH_SIZE` and `RAILKIT_BENCH_BOXES` the transformers' input and boxes in training, and
//! `RAILKIT_BENCH_PROFILE=N` also prints the time of each operation and of the N slowest shapes.

mod rtdetr;

use std::time::Duration;

use criterion::{Bencher, Criterion, SamplingMode, criterion_group, criterion_main};
use railkit_kernels::ops::{Algorithm, Update, UpdateRule, UpdateStatus, UpdateTensor};
use railkit_kernels::{Buffer, DType, Device};
use railkit_models::{
    Backbone, CenterNet, CenterNetCriterion, CenterNetPostprocessor, CenterNetSettings, Classifier,
    CrossEntropyCriterion, MobileNetV2, Precision, ResNet, Runtime, SoftmaxPostprocessor,
    VisionTask,
};
use railkit_vision::{BBox, Batch, Normalization, Object, Pixels, Size, Target};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

fn setting(name: &str) -> Option<usize> {
    let value = std::env::var(format!("RAILKIT_BENCH_{name}")).ok()?;
    Some(value.parse().expect("a whole number"))
}

fn runtime(precision: Precision) -> Runtime {
    Runtime::new(Device::cpu(setting("THREADS").unwrap_or(0)).unwrap()).with_precision(precision)
}

fn batch(images: usize, [width, height]: [u32; 2], boxes: usize) -> Batch {
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    let images = setting("BATCH").unwrap_or(images);
    let bytes = (0..images * (width * height * 3) as usize).map(|_| rng.random()).collect();
    let mut object = |i: usize| {
        let [x, y] = [width, height].map(|side| rng.random_range(0..side - 50) as f32);
        Object::new(BBox::new(x, y, x + 50.0, y + 50.0), i % 3)
    };
    let targets = (0..images)
        .map(|i| Target::new((0..boxes).map(&mut object).collect(), vec![(i % 1000, 1.0)]));
    let normalization = Normalization::IDENTITY.standardized([127.5; 3], [74.0; 3]);
    Batch::new(Size { width, height }, Pixels::U8(bytes, normalization), targets.collect())
}

fn classifier(backbone: impl Backbone + 'static, precision: Precision) -> (VisionTask, Batch) {
    let model = Box::new(Classifier::new(Box::new(backbone), 1000).unwrap());
    let (criterion, postprocessor) =
        (CrossEntropyCriterion::default(), SoftmaxPostprocessor::default());
    let task =
        VisionTask::new(model, Box::new(criterion), Box::new(postprocessor), &runtime(precision));
    (task.unwrap(), batch(8, [224, 224], 0))
}

fn detector(images: usize, precision: Precision) -> (VisionTask, Batch) {
    let model =
        Box::new(CenterNet::new(Box::new(ResNet::new(18)), CenterNetSettings::new(3)).unwrap());
    let (criterion, postprocessor) =
        (CenterNetCriterion::default(), CenterNetPostprocessor::default());
    let task =
        VisionTask::new(model, Box::new(criterion), Box::new(postprocessor), &runtime(precision));
    (task.unwrap(), batch(images, [320, 256], 14))
}

/// Something to time, which is set up only if the benchmark is chosen.
struct Work {
    task: VisionTask,
    once: Box<dyn FnMut(&mut VisionTask)>,
}

/// With `as_dfine`, the update also clips the gradients and moves an average of the weights.
fn training((task, batch): (VisionTask, Batch), as_dfine: bool) -> Work {
    training_in_turn(task, vec![batch], as_dfine)
}

fn training_in_turn(task: VisionTask, batches: Vec<Batch>, as_dfine: bool) -> Work {
    let (device, tensors) = (task.network().device().clone(), task.network().tensors());
    let zeros = |len: usize| device.zeros(DType::F32, len).unwrap();
    let buffers = |len: usize| ([len; 2].map(zeros), as_dfine.then(|| zeros(len)));
    let mut moments: Vec<([Buffer; 2], _)> =
        tensors.iter().map(|tensor| buffers(tensor.elements())).collect();
    let mut steps = zeros(tensors.len());
    let mut status = device.upload(&UpdateStatus::new(1.0).to_array()).unwrap();
    // The rate is low, so that the one batch is not learnt by heart and gradients stay ordinary.
    let rule = UpdateRule::new(Algorithm::AdamW { betas: [0.9, 0.999], eps: 1e-8 }, 1e-6, 0.05);
    let mut step = move |task: &mut VisionTask, batch: &Batch| {
        task.gradients(batch).unwrap();
        let parameters = task.network_mut().lend().unwrap().into_iter().zip(&mut moments);
        let tensors = parameters.map(|(parameter, ([first, second], average))| {
            let mut tensor = UpdateTensor::new(parameter.values, rule);
            tensor.gradient = parameter.gradient;
            (tensor.first_moment, tensor.second_moment) = (Some(first.into()), Some(second.into()));
            tensor.average = average.as_mut().map(Into::into);
            tensor
        });
        let mut update = Update::new(tensors.collect(), &mut steps, &mut status);
        (update.max_norm, update.average_decay) = (as_dfine.then_some(0.1), 0.9999);
        device.run(update).unwrap();
    };
    Work { task, once: Box::new(move |task| batches.iter().for_each(|batch| step(task, batch))) }
}

fn prediction((task, batch): (VisionTask, Batch)) -> Work {
    Work { task, once: Box::new(move |task| drop(task.predict(&batch).unwrap())) }
}

fn set_up(name: &str) -> Work {
    let precision = if name.ends_with("bf16") { Precision::Bf16 } else { Precision::F32 };
    let mut work = match name.split('-').next() {
        Some("resnet18") => training(classifier(ResNet::new(18), precision), false),
        Some("mobilenetv2") => training(classifier(MobileNetV2::default(), precision), false),
        Some("centernet") => training(detector(8, precision), false),
        Some(family @ ("dfine" | "rtdetrv2")) => {
            let task = rtdetr::task(family, &runtime(precision));
            if name.contains("train") {
                let (side, boxes) = (setting("SIZE").unwrap_or(320), setting("BOXES").unwrap_or(7));
                let changes = if name.ends_with("scales") { &[-64, 0, 64][..] } else { &[0] };
                let sides =
                    changes.iter().map(|&change| (side as u32).saturating_add_signed(change));
                training_in_turn(task, sides.map(|side| batch(8, [side; 2], boxes)).collect(), true)
            } else {
                rtdetr::export_for_the_peer(&task);
                prediction((task, batch(1, [rtdetr::SIDE; 2], 0)))
            }
        }
        _ => prediction(detector(1, precision)),
    };
    (0..2).for_each(|_| (work.once)(&mut work.task));
    if let Some(shapes) = setting("PROFILE") {
        work.task.start_profile();
        (0..10).for_each(|_| (work.once)(&mut work.task));
        let megabytes = work.task.network().working_memory() >> 20;
        eprintln!("\n{:.shapes$}working memory: {megabytes} MiB", work.task.take_profile());
    }
    work
}

fn models(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("models");
    group.sampling_mode(SamplingMode::Flat).sample_size(15).warm_up_time(Duration::from_secs(1));
    group.measurement_time(Duration::from_secs(4));
    let steps = ["resnet18", "mobilenetv2", "centernet"]
        .map(|model| ["f32", "bf16"].map(|dtype| format!("{model}-{dtype}")));
    let transformers = ["dfine-n", "rtdetrv2-r18"].map(|model| {
        ["train", "train-bf16", "train-3-scales", "predict"].map(|work| format!("{model}/{work}"))
    });
    let names = steps.into_iter().flatten().chain(transformers.into_iter().flatten());
    for name in names.chain(["predict".into(), "predict-bf16".into()]) {
        let mut work = None;
        group.bench_function(&name, |bencher: &mut Bencher| {
            let Work { task, once } = work.get_or_insert_with(|| set_up(&name));
            bencher.iter(|| once(task));
        });
    }
}

criterion_group!(benches, models);
criterion_main!(benches);
