//! `--profile`: where the time of a step goes.

use std::cell::Cell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use railkit_kernels::Device;
use railkit_models::VisionTask;
use railkit_trainer::{Batches, BoxError, Model, Parameter, Step, Task, TrainData};
use railkit_vision::Batch;

use super::starvation::Starvation;
use crate::console::StepTimes;

/// The first batches allocate memory and fill caches, so they are not measured.
const WARM_UP: u32 = 2;
const MEASURED: u32 = 20;

/// A task that can time a few of its early batches.
pub struct Profiled {
    task: VisionTask,
    /// The batches until measuring starts, while it is still to come.
    countdown: Option<u32>,
    window: Option<Window>,
    /// All the time that the loop has waited for data.
    waited: Rc<Cell<Duration>>,
}

struct Window {
    opened: Instant,
    waited_before: Duration,
    in_task: Duration,
    batches: u32,
}

impl Profiled {
    pub fn new(task: VisionTask, is_wanted: bool) -> Self {
        Self { task, countdown: is_wanted.then_some(WARM_UP), window: None, waited: Rc::default() }
    }

    /// `data`, with the waits for it counted.
    pub fn timing<D>(&self, data: D) -> Timed<D> {
        Timed { data, waited: self.waited.clone() }
    }

    /// The task itself. Measuring ends here, or it would count the evaluation.
    pub fn for_evaluation(&mut self) -> &mut VisionTask {
        self.report();
        &mut self.task
    }

    pub fn finish(&mut self) {
        self.report();
        if self.countdown.is_some() {
            tracing::warn!("--profile needs more than {WARM_UP} training batches");
        }
    }

    fn report(&mut self) {
        let Some(Window { opened, waited_before, in_task, batches }) = self.window.take() else {
            return;
        };
        let times = StepTimes {
            batches,
            total: opened.elapsed(),
            waiting_for_data: self.waited.get() - waited_before,
            forward_and_backward: in_task,
        };
        times.show(self.task.take_profile());
    }
}

impl Model for Profiled {
    fn device(&self) -> Device {
        self.task.device()
    }

    fn lend(&mut self, borrower: &mut dyn FnMut(&mut [Parameter<'_>])) -> Result<(), BoxError> {
        self.task.lend(borrower)
    }

    fn freeze(&mut self, indices: &[usize]) {
        Model::freeze(&mut self.task, indices);
    }
}

impl Task for Profiled {
    type Batch = Batch;

    fn train_step(&mut self, batch: Batch, step: &Step<'_>) -> Result<(), BoxError> {
        if self.window.as_ref().is_some_and(|window| window.batches == MEASURED) {
            self.report();
        }
        let started = Instant::now();
        if self.countdown == Some(0) {
            self.task.start_profile();
            let waited_before = self.waited.get();
            self.window = Some(Window {
                opened: started,
                waited_before,
                in_task: Duration::ZERO,
                batches: 0,
            });
        }
        self.countdown = self.countdown.and_then(|batches| batches.checked_sub(1));
        self.task.train_step(batch, step)?;
        if let Some(window) = &mut self.window {
            window.in_task += started.elapsed();
            window.batches += 1;
        }
        Ok(())
    }
}

pub struct Timed<D> {
    data: D,
    waited: Rc<Cell<Duration>>,
}

impl<D: TrainData<Batch: 'static>> TrainData for Timed<D> {
    type Batch = D::Batch;

    fn batches_per_epoch(&self) -> u64 {
        self.data.batches_per_epoch()
    }

    fn total_batch_size(&self) -> usize {
        self.data.total_batch_size()
    }

    fn batches_from(&mut self, first: u64) -> Result<Batches<'_, D::Batch>, BoxError> {
        let batches_per_epoch = self.data.batches_per_epoch();
        let (mut batches, waited) = (self.data.batches_from(first)?, &self.waited);
        let (mut starvation, mut last) = (Starvation::new(batches_per_epoch), Instant::now());
        Ok(Box::new(std::iter::from_fn(move || {
            let started = Instant::now();
            let batch = batches.next();
            waited.set(waited.get() + started.elapsed());
            if let Some(share) = starvation.note(started.elapsed(), last.elapsed()) {
                tracing::warn!(
                    "steps wait for data {:.0}% of the time: give the job more cores, or raise \
                     the loader's `num_workers` or `cache`",
                    100.0 * share
                );
            }
            last = Instant::now();
            batch
        })))
    }

    fn fingerprint(&self) -> String {
        self.data.fingerprint()
    }
}
