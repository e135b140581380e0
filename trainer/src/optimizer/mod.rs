//! The state that the fused update works on, kept on the model's device.

mod buckets;
mod settings;
mod stored;

pub(crate) use buckets::Buckets;
use railkit_kernels::ops::{LossScaler, Update, UpdateStatus, UpdateTensor};
use railkit_kernels::{Buffer, DType, Device, Span};
use railkit_optim_groups::Group;
pub use settings::{Algorithm, OptimizerSettings};

use crate::gather::of_rank_0;
use crate::{Collective, Error, Layout, Parameter, Result, Role, Settings, Timeline};

pub(crate) struct Optimizer {
    device: Device,
    settings: OptimizerSettings,
    run: Settings,
    groups: Vec<Group>,
    /// One for each of the model's tensors, as is each element of `steps`.
    slots: Vec<Slot>,
    steps: Buffer,
    status: Buffer,
    /// The step count at which the average was started, where its warm-up begins. It is negative if
    /// the average comes from a run that had taken more steps.
    average_start: i64,
}

struct Slot {
    group: Option<usize>,
    moments: Vec<Buffer>,
    average: Option<Buffer>,
    backup: Option<Buffer>,
}

impl Optimizer {
    /// Allocates zeroed state; [`Self::start_averages`] must come before the first step.
    pub fn new(
        device: Device,
        layouts: &[Layout],
        settings: &OptimizerSettings,
        run: &Settings,
    ) -> Result<Self> {
        let assignment = settings.assign(layouts)?;
        assignment.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        let groups = assignment.groups;
        if groups.iter().all(|group| group.parameters.is_empty()) {
            return Err(Error::NothingToTrain);
        }
        let mut group_of = vec![None; layouts.len()];
        for (number, group) in groups.iter().enumerate() {
            group.parameters.iter().for_each(|&index| group_of[index] = Some(number));
        }
        let slot = |(layout, group): (&Layout, Option<usize>)| {
            let zeros = || device.zeros(DType::F32, layout.elements());
            let moments = group.map_or(0, |g| settings.moments(&groups[g]));
            let is_statistic = layout.role == Role::Statistic;
            let changes = (is_statistic || group.is_some()) && layout.stored_as.is_float();
            let is_averaged = run.ema.is_some() && changes;
            Ok(Slot {
                group,
                moments: (0..moments).map(|_| zeros()).collect::<Result<_, _>>()?,
                average: is_averaged.then(zeros).transpose()?,
                backup: is_statistic.then(zeros).transpose()?,
            })
        };
        let slots = layouts.iter().zip(group_of).map(slot).collect::<Result<_>>()?;
        let loss_scale = run.scaler.map_or(1.0, |scaler| scaler.init_scale);
        Ok(Self {
            steps: device.zeros(DType::F32, layouts.len())?,
            status: device.upload(&UpdateStatus::new(loss_scale).to_array())?,
            settings: settings.clone(),
            run: run.clone(),
            average_start: 0,
            device,
            groups,
            slots,
        })
    }

    /// For each of the model's tensors, whether it is in a group.
    pub fn trained(&self) -> Vec<bool> {
        self.slots.iter().map(|slot| slot.group.is_some()).collect()
    }

    /// Starts the averages and backups from the model's present values.
    pub fn start_averages(&mut self, parameters: &[Parameter<'_>]) -> Result<()> {
        for (slot, parameter) in self.slots.iter_mut().zip(parameters) {
            for copy in slot.average.iter_mut().chain(&mut slot.backup) {
                self.device.copy(parameter.value.as_span(), copy)?;
            }
        }
        Ok(())
    }

    /// Gives every rank the state of rank 0.
    pub fn broadcast(&mut self, collective: &dyn Collective) -> Result<()> {
        let slots = self.slots.iter_mut();
        let buffers = slots.flat_map(|Slot { moments, average, backup, .. }| {
            moments.iter_mut().chain(average).chain(backup)
        });
        for buffer in buffers.chain([&mut self.steps, &mut self.status]) {
            collective.broadcast(buffer.span_mut()).map_err(Error::Collective)?;
        }
        self.average_start = of_rank_0(collective, &self.average_start)?;
        Ok(())
    }

    /// The [`UpdateStatus`] of the latest step.
    pub fn status(&self) -> Span<'_> {
        self.status.span()
    }

    pub fn loss_scale(&self) -> Result<Option<Span<'_>>> {
        Ok(self.run.scaler.map(|_| self.status().slice(0..1)).transpose()?)
    }

    /// The rate of a group that overrides nothing.
    pub fn lr(&self, step: u64, timeline: &Timeline) -> f64 {
        self.settings.schedule.rate(self.settings.lr, step, timeline.steps_per_epoch())
    }

    /// Takes the step with index `step`. The gradients, each a sum of `summed` batch means, are
    /// those of `reduced` if there are several ranks, and otherwise those of `parameters`.
    pub fn step(
        &mut self,
        parameters: &mut [Parameter<'_>],
        reduced: Option<&Buckets>,
        summed: u64,
        step: u64,
        timeline: &Timeline,
    ) -> Result<()> {
        let rule = |group| self.settings.rule(group, step, timeline.steps_per_epoch());
        let rules: Vec<_> = self.groups.iter().map(rule).collect();
        let mut tensors = Vec::with_capacity(parameters.len());
        for (index, (slot, parameter)) in self.slots.iter_mut().zip(parameters).enumerate() {
            let rule = rules[slot.group.unwrap_or_default()];
            let mut tensor = UpdateTensor::new(parameter.value.reborrow(), rule);
            tensor.gradient = match reduced {
                Some(buckets) => buckets.gradient(index)?,
                None => slot.group.and(parameter.gradient),
            };
            let mut moments = slot.moments.iter_mut().map(Buffer::span_mut);
            (tensor.first_moment, tensor.second_moment) = (moments.next(), moments.next());
            tensor.max_second_moment = moments.next();
            tensor.average = slot.average.as_mut().map(Buffer::span_mut);
            tensor.backup = slot.backup.as_mut().map(Buffer::span_mut);
            tensors.push(tensor);
        }
        let mut update = Update::new(tensors, &mut self.steps, &mut self.status);
        update.present = reduced.map(Buckets::present).transpose()?;
        update.gradient_factor = 1.0 / summed as f32;
        update.max_norm = (self.run.clip_max_norm > 0.0).then_some(self.run.clip_max_norm as f32);
        update.scaler = self.run.scaler.map(|scaler| LossScaler {
            growth_factor: scaler.growth_factor,
            backoff_factor: scaler.backoff_factor,
            growth_interval: scaler.growth_interval,
        });
        let average_updates = (step + 1).saturating_add_signed(self.average_start.saturating_neg());
        update.average_decay = self.run.ema.map_or(0.0, |ema| ema.decay_at(average_updates));
        Ok(self.device.run(update)?)
    }

    /// Exchanges the model's values with their averages; a second call undoes it.
    pub fn swap_averages(&mut self, parameters: &mut [Parameter<'_>]) -> Result<()> {
        let pairs = self.slots.iter_mut().zip(parameters);
        let pairs: Vec<_> =
            pairs.filter_map(|(slot, p)| Some((slot.average.as_mut()?, p))).collect();
        let Some(longest) = pairs.iter().map(|(average, _)| average.len()).max() else {
            return Ok(());
        };
        let mut spare = self.device.zeros(DType::F32, longest)?;
        for (average, parameter) in pairs {
            let mut spare = spare.span_mut().slice(0..average.len())?;
            self.device.copy(parameter.value.as_span(), spare.reborrow())?;
            self.device.copy(average.span(), parameter.value.reborrow())?;
            self.device.copy(spare.as_span(), average)?;
        }
        // The queued copies must end before their memory is freed.
        Ok(self.device.synchronise()?)
    }
}
