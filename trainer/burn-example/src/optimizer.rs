//! One of burn's AdamW for each of railkit's parameter groups.

use burn::module::{Module, ParamId};
use burn::optim::{AdamWConfig, GradientsParams, ModuleOptimizer};
use burn::tensor::{Bytes, Gradients};
use railkit_checkpoint::{DType, Tensor, Weights};
use railkit_optim_groups::{Group, Parameter};
use railkit_sampler::BoxError;

use crate::settings::Settings;
use crate::state_dict;

pub struct Optimizer(Vec<(Group, Vec<ParamId>, ModuleOptimizer)>);

impl Optimizer {
    pub fn new(module: &impl Module, settings: &Settings) -> Result<Self, BoxError> {
        if settings.schedule.momentum(0, 1).is_some() {
            return Err("burn's AdamW keeps its betas; set `cycle_momentum: false`".into());
        }
        let entries = state_dict::entries(module)?;
        let parameters: Vec<_> =
            entries.iter().map(|entry| Parameter::new(&entry.name, entry.tensor.shape())).collect();
        let assignment = settings.groups.assign(&parameters)?;
        assignment.warnings.iter().for_each(|warning| eprintln!("warning: {warning}"));

        let groups = assignment.groups.into_iter().map(|group| {
            let own = group.overrides;
            let [beta_1, beta_2] = own.betas.unwrap_or([0.9, 0.999]);
            let adamw = AdamWConfig::new()
                .with_weight_decay(own.weight_decay.unwrap_or(settings.weight_decay) as f32)
                .with_beta_1(beta_1 as f32)
                .with_beta_2(beta_2 as f32)
                .with_epsilon(own.eps.unwrap_or(1e-8) as f32)
                .with_amsgrad(own.amsgrad.unwrap_or(false));
            let ids = group.parameters.iter().map(|&index| entries[index].id).collect();
            (group, ids, adamw.init())
        });
        Ok(Self(groups.collect()))
    }

    pub fn step<M: Module>(
        &mut self,
        mut module: M,
        mut gradients: Gradients,
        rate: impl Fn(&Group) -> f64,
    ) -> M {
        for (group, ids, adamw) in &mut self.0 {
            let own = GradientsParams::from_params(&mut gradients, &module, ids);
            module = adamw.step(rate(group), module, own);
        }
        module
    }

    /// burn's own record of each group, as a tensor of bytes.
    pub fn state(&self) -> Result<Weights, BoxError> {
        let mut state = Weights::default();
        for (index, (.., adamw)) in self.0.iter().enumerate() {
            let record = adamw.into_bytes()?;
            let tensor = Tensor::new(DType::U8, [record.len()], &record)?;
            state.tensors.insert(format!("{index:04}"), tensor);
        }
        Ok(state)
    }

    pub fn restored(self, state: &Weights) -> Result<Self, BoxError> {
        if state.tensors.len() != self.0.len() {
            return Err("the run was saved with another number of groups".into());
        }
        let records = state.tensors.values();
        let groups = self.0.into_iter().zip(records).map(|((group, ids, adamw), record)| {
            Ok((group, ids, adamw.from_bytes(Bytes::from_bytes_vec(record.bytes().to_vec()))?))
        });
        Ok(Self(groups.collect::<Result<_, BoxError>>()?))
    }
}
