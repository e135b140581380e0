//! A linear model with one of everything that the loop treats specially, and data for it.

use std::fs;
use std::path::Path;
use std::sync::{Arc, Mutex};

use railkit_trainer::checkpoint::Weights;
use railkit_trainer::groups::{Decay, Schedule, Warmup};
use railkit_trainer::kernels::Device;
use railkit_trainer::*;

/// The indices of the samples of one rank's batch.
pub type Batch = Vec<u64>;

pub const NAMES: [&str; 5] = ["weight", "bias", "rare", "fixed", "running_mean"];
pub const WEIGHT: usize = 0;
pub const BIAS: usize = 1;
/// Has a gradient only if the batch holds a sample whose index is a multiple of 12.
pub const RARE: usize = 2;
pub const FIXED: usize = 3;
pub const MEAN: usize = 4;

pub struct Toy {
    /// `weight` has the shape [2, 3] and lies transposed in memory.
    pub values: [Vec<f32>; 5],
    gradients: [Option<Vec<f32>>; 5],
    /// The steps whose input is NaN.
    pub poisoned: Vec<u64>,
    pub frozen: Vec<usize>,
}

impl Toy {
    pub fn new() -> Self {
        let weight = vec![0.1, -0.2, 0.3, -0.4, 0.5, -0.6];
        let values = [weight, vec![0.0; 2], vec![1.0], vec![0.5], vec![0.0; 3]];
        Self { values, gradients: Default::default(), poisoned: vec![], frozen: vec![] }
    }

    fn input(sample: u64) -> [f32; 3] {
        [1.3, 2.1, 0.7].map(|frequency| (sample as f32 * frequency).sin())
    }

    fn errors(&self, x: [f32; 3]) -> [f32; 2] {
        let targets = [x[0] - 2.0 * x[2], x[1] + 1.0];
        [0, 1].map(|out| {
            let product: f32 = (0..3).map(|i| self.values[WEIGHT][2 * i + out] * x[i]).sum();
            product + self.values[BIAS][out] + self.values[FIXED][0] - targets[out]
        })
    }

    fn add(&mut self, tensor: usize, at: usize, gradient: f32) {
        let zeros = || vec![0.0; self.values[tensor].len()];
        self.gradients[tensor].get_or_insert_with(zeros)[at] += gradient;
    }

    /// An evaluator whose result does not depend on the number of ranks.
    pub fn score(&mut self, evaluation: &Evaluation) -> Result<Metrics, BoxError> {
        let Ranks { rank, world_size, .. } = evaluation.collective.ranks();
        let shard = (3 * rank / world_size..3 * (rank + 1) / world_size).map(|i| 1000 + i as u64);
        let errors = evaluation.gather(shard.map(|i| self.errors(Self::input(i))).collect())?;
        let loss = errors.iter().flatten().map(|error| f64::from(error * error)).sum();
        Ok(Metrics::from([("loss".into(), loss), ("bias".into(), self.values[BIAS][0].into())]))
    }
}

impl Model for Toy {
    fn device(&self) -> Device {
        Device::cpu(1).unwrap()
    }

    fn lend(&mut self, borrower: &mut dyn FnMut(&mut [Parameter])) -> Result<(), BoxError> {
        let lengths = self.values.each_ref().map(|values| [values.len()]);
        let tensors = self.values.iter_mut().zip(&self.gradients).enumerate();
        let parameters = tensors.map(|(index, (value, gradient))| {
            let shape: &[usize] = if index == WEIGHT { &[2, 3] } else { &lengths[index] };
            let parameter = Parameter::new(NAMES[index], shape, &mut value[..])
                .with_gradient(gradient.as_deref().map(Into::into));
            match index {
                WEIGHT => parameter.with_memory_order(&[1, 0]),
                FIXED => parameter.with_role(Role::Frozen),
                MEAN => parameter.with_role(Role::Statistic),
                _ => parameter,
            }
        });
        borrower(&mut parameters.collect::<Vec<_>>());
        Ok(())
    }

    fn freeze(&mut self, indices: &[usize]) {
        self.frozen = indices.to_vec();
    }
}

impl Task for Toy {
    type Batch = Batch;

    fn train_step(&mut self, batch: Batch, step: &Step) -> Result<(), BoxError> {
        if !step.accumulates() {
            self.gradients = Default::default();
        }
        let scale = step.loss_scale().map_or(1.0, |scale| scale.host::<f32>().unwrap()[0]);
        let (share, mut loss) = (1.0 / batch.len() as f32, 0.0);
        for sample in batch {
            let poisoned = self.poisoned.contains(&step.index());
            let x = if poisoned { [f32::NAN; 3] } else { Self::input(sample) };
            for (out, error) in self.errors(x).into_iter().enumerate() {
                loss += share * error * error;
                let gradient = scale * share * 2.0 * error;
                (0..3).for_each(|i| self.add(WEIGHT, 2 * i + out, gradient * x[i]));
                self.add(BIAS, out, gradient);
                self.add(FIXED, 0, gradient);
            }
            if sample % 12 == 0 {
                self.add(RARE, 0, scale * share);
            }
            self.values[MEAN].iter_mut().zip(x).for_each(|(mean, x)| *mean += 0.1 * (x - *mean));
        }
        step.record("loss", [loss][..].into())?;
        // `weight` is left for the trainer to pick up.
        for index in [RARE, BIAS] {
            if let Some(gradient) = &self.gradients[index] {
                step.gradient_ready(index, gradient[..].into())?;
            }
        }
        Ok(())
    }
}

/// 56 samples an epoch, numbered on across the epochs.
pub struct Samples {
    pub total_batch_size: usize,
    pub ranks: Ranks,
    /// Is called with each batch's index before the batch is made.
    pub before: Box<dyn FnMut(u64) -> Result<(), BoxError>>,
    pub seen: Arc<Mutex<Vec<u64>>>,
}

impl Samples {
    pub fn new(total_batch_size: usize) -> Self {
        let (ranks, seen) = (Ranks::ALONE, Arc::default());
        Self { total_batch_size, ranks, before: Box::new(|_| Ok(())), seen }
    }
}

impl TrainData for Samples {
    type Batch = Batch;

    fn batches_per_epoch(&self) -> u64 {
        56 / self.total_batch_size as u64
    }

    fn total_batch_size(&self) -> usize {
        self.total_batch_size
    }

    fn batches_from(&mut self, first: u64) -> Result<Batches<'_, Batch>, BoxError> {
        let size = (self.total_batch_size / self.ranks.world_size) as u64;
        Ok(Box::new((first..).map(move |batch| {
            (self.before)(batch)?;
            let start = batch * self.total_batch_size as u64 + self.ranks.rank as u64 * size;
            self.seen.lock().unwrap().extend(start..start + size);
            Ok((start..start + size).collect())
        })))
    }
}

/// Three epochs of four steps at a batch size of 8, the last of one batch and the others of two.
pub fn every_feature() -> (Settings, OptimizerSettings) {
    let mut settings = Settings::epochs(3);
    (settings.accum_grad_iters, settings.print_freq, settings.clip_max_norm) = (2, 3, 1.0);
    settings.ema = Some(Ema::new(0.9, 3));
    settings.scaler = Some(Scaler::default());
    settings.scaler.as_mut().unwrap().growth_interval = 3;
    let mut optimizer = OptimizerSettings::new(Algorithm::AdamW, 0.1);
    optimizer.schedule = Schedule::new(Decay::Constant, Some(Warmup::rtdetr(6))).unwrap();
    (settings, optimizer)
}

/// A trainer with a validation and a test split that resumes whatever `folder` holds.
pub fn trainer<'a>(settings: &Settings, folder: &Path) -> Trainer<'a, Toy> {
    let folder = RunFolder::open_alone(folder, Start::Resume).unwrap();
    Trainer::new(settings.clone(), folder).valid("val", Toy::score).test("test", Toy::score)
}

/// A hook that interrupts the run after `step` steps.
pub fn interrupt_at(step: u64) -> impl Hook {
    move |event: &Event| match event {
        Event::Stepped(progress) if progress.step == step => Ok(Flow::Interrupt),
        _ => Ok(Flow::Continue),
    }
}

pub fn rows(folder: &Path, split: &str) -> Vec<Row> {
    let text = fs::read_to_string(folder.join("metrics.jsonl")).unwrap();
    let rows = text.lines().map(|line| serde_json::from_str::<Row>(line).unwrap());
    rows.filter(|row| row.split == split).collect()
}

pub fn tensor(file: impl AsRef<Path>, name: &str) -> Vec<f32> {
    Weights::load(file).unwrap().tensors[name].to_f32().unwrap()
}

#[track_caller]
pub fn assert_same_run(actual: &Path, expected: &Path) {
    let text = |folder: &Path| fs::read_to_string(folder.join("metrics.jsonl")).unwrap();
    assert_eq!(text(actual), text(expected));
    for name in ["model_last.safetensors", "model_best.safetensors"] {
        let [actual, expected] = [actual, expected].map(|run| fs::read(run.join(name)).unwrap());
        assert!(actual == expected, "{name} differs");
    }
    crate::tensorboard::assert_shows_the_rows(actual);
}

#[track_caller]
pub fn assert_close(actual: &[f32], expected: &[f32]) {
    let close = actual.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-5);
    assert!(close && actual.len() == expected.len(), "{actual:?} is not {expected:?}");
}
