//! Clip + AdamW on a task's trained tensors, with or without their average.

use anyhow::Result;
use railkit_kernels::ops::{Algorithm, Update, UpdateRule, UpdateStatus, UpdateTensor};
use railkit_kernels::{Buffer, DType};
use railkit_models::VisionTask;

pub struct Optimiser {
    state: Vec<[Buffer; 3]>,
    steps: Buffer,
    status: Buffer,
    averages: bool,
    pub elements: usize,
}

impl Optimiser {
    pub fn new(task: &mut VisionTask, averages: bool) -> Result<Self> {
        let (device, mut state, mut elements) = (task.network().device().clone(), Vec::new(), 0);
        for gradient in task.network_mut().lend()?.iter().filter_map(|loan| loan.gradient) {
            let zeros = || device.zeros(DType::F32, gradient.len());
            state.push([zeros()?, zeros()?, zeros()?]);
            elements += gradient.len();
        }
        let steps = device.zeros(DType::F32, state.len())?;
        let status = device.upload(&UpdateStatus::new(1.0).to_array())?;
        Ok(Self { state, steps, status, averages, elements })
    }

    pub fn step(&mut self, task: &mut VisionTask) -> Result<()> {
        let device = task.network().device().clone();
        let adamw = Algorithm::AdamW { betas: [0.9, 0.999], eps: 1e-8 };
        let trained = task.network_mut().lend()?.into_iter().filter(|loan| loan.gradient.is_some());
        let tensors = trained.zip(&mut self.state).map(|(loan, state)| {
            let mut tensor = UpdateTensor::new(loan.values, UpdateRule::new(adamw, 1e-6, 0.05));
            [tensor.first_moment, tensor.second_moment, tensor.average] =
                state.each_mut().map(|buffer| Some(buffer.span_mut()));
            tensor.average.take_if(|_| !self.averages);
            tensor.gradient = loan.gradient;
            tensor
        });
        let mut update = Update::new(tensors.collect(), &mut self.steps, &mut self.status);
        (update.max_norm, update.average_decay) = (Some(0.1), 0.9999);
        Ok(device.run(update)?)
    }
}
