//! What a run needs, from below for refusing it and from above for advice.

use railkit_kernels::Place;
use railkit_kernels::ops::Dims;
use railkit_models::VisionTask;
use railkit_nn::Network;
use railkit_trainer::{Algorithm, Role, layouts};
use railkit_vision::Size;

use super::limits::{Counts, Limit};
use super::{LoaderWorkload, Workload};

const MIB: u64 = 1 << 20;
/// Larger batches are taken to be of this many pixels, which no memory holds and no sum overflows.
const MOST_PIXELS: u64 = 1 << 36;
/// A margin for the kernels' scratch memory, decoders, scores and the report.
const HOST_MARGIN: u64 = 96 * MIB;
/// A thread's stack, and the arena that the C library's allocator maps for it.
const THREAD_SPACE: u64 = 68 * MIB;
/// A margin for CUDA's context, and for cuDNN and NCCL.
const GPU_MARGIN: u64 = 1024 * MIB;

/// The bytes that do not depend on the batches.
pub(super) struct Fixed {
    /// The weights and their gradients, which exist already.
    network: u64,
    /// The optimiser's moments, the average, and the ranks' buckets of gradients.
    optimizer: u64,
    /// The copy in main memory that a checkpoint is written from.
    checkpoint: u64,
    frozen: Vec<usize>,
}

impl Fixed {
    pub fn of(task: &mut VisionTask, workload: &Workload) -> anyhow::Result<Self> {
        let layouts = layouts(task)?;
        let bytes = |index: &usize| 4 * layouts[*index].elements() as u64;
        let weights: u64 = (0..layouts.len()).map(|index| bytes(&index)).sum();
        let Some(optimizer) = workload.optimizer else {
            return Ok(Self { network: weights, optimizer: 0, checkpoint: 0, frozen: Vec::new() });
        };
        let (mut trained, mut moments) = (0, 0);
        let mut frozen =
            Vec::from_iter(layouts.iter().map(|tensor| tensor.role != Role::Statistic));
        for group in optimizer.assign(&layouts)?.groups {
            let size: u64 = group.parameters.iter().map(bytes).sum();
            let has_momentum = group.overrides.momentum.unwrap_or(optimizer.momentum) != 0.0;
            let count = match optimizer.algorithm {
                Algorithm::Sgd => u64::from(has_momentum),
                _ => 2 + u64::from(group.overrides.amsgrad.unwrap_or(optimizer.amsgrad)),
            };
            (trained, moments) = (trained + size, moments + count * size);
            group.parameters.iter().for_each(|&index| frozen[index] = false);
        }
        let state = moments + u64::from(workload.has_ema) * trained;
        Ok(Self {
            network: weights + trained,
            optimizer: state + u64::from(workload.ranks.world_size > 1) * trained,
            checkpoint: weights + state,
            frozen: (0..layouts.len()).filter(|&index| frozen[index]).collect(),
        })
    }
}

/// The bytes of one rank.
pub(super) struct Estimate<'a> {
    fixed: &'a Fixed,
    workload: &'a Workload<'a>,
    is_on_gpu: bool,
    tensors: u64,
    /// The loaders take turns with the same memory.
    activations: u64,
    /// The batches and the caches.
    images: Range,
}

#[derive(Clone, Copy, Default)]
struct Range {
    least: u64,
    most: u64,
}

impl<'a> Estimate<'a> {
    pub fn new(
        network: &Network,
        fixed: &'a Fixed,
        workload: &'a Workload<'a>,
        loaders: &[LoaderWorkload],
    ) -> anyhow::Result<Self> {
        let (mut activations, mut batches, mut caches) = <(u64, Range, Range)>::default();
        for loader in loaders {
            let (Size { width, height }, area) = (loader.size, area(loader.size));
            let batch = (loader.batch as u64).min(MOST_PIXELS / area).max(1);
            let dims = Dims::new(batch as usize, height as usize, width as usize, 3);
            let planned = network.planned_memory(dims, loader.trains(), &fixed.frozen)? as u64;
            activations = activations.max(planned);
            // A batch that is being made exists as samples, as their transforms and as a stack.
            batches.least = batches.least.max(3 * area * batch);
            batches.most += 3 * area * batch * (1 + 2 * loader.ahead.clamp(1, 1024) as u64);
            let cache = cache(loader, workload.ranks.world_size);
            (caches.least, caches.most) = (caches.least + cache.least, caches.most + cache.most);
        }
        let images =
            Range { least: batches.least + caches.least, most: batches.most + caches.most };
        let is_on_gpu = network.device().place() != Place::Host;
        Ok(Self {
            fixed,
            workload,
            is_on_gpu,
            tensors: network.tensors().len() as u64,
            activations,
            images,
        })
    }

    /// What the run takes of `limit` for certain.
    pub fn least(&self, limit: &Limit) -> u64 {
        let Fixed { network, optimizer, checkpoint, .. } = *self.fixed;
        let on_host = |bytes| if self.is_on_gpu { 0 } else { bytes };
        let to_come = on_host(optimizer + self.activations) + self.images.least;
        let own = on_host(network) + to_come;
        // A checkpoint may be taken when an evaluation has freed the activations of training.
        let freed = on_host(self.activations) + self.images.least;
        let saved =
            if self.workload.ranks.writes_run() { checkpoint.saturating_sub(freed) } else { 0 };
        match limit.counts {
            Counts::Gpu => network + optimizer + self.activations,
            Counts::Resident => own.saturating_mul(self.workload.ranks.local_size as u64) + saved,
            Counts::Data => own + saved,
            // What is mapped now may include a checkpoint that is being resumed, and will be freed.
            Counts::AddressSpace => {
                (own + saved).max(limit.used.saturating_sub(checkpoint) + to_come)
            }
        }
    }

    /// What it takes of `limit` at most, with margins.
    pub fn most(&self, limit: &Limit) -> u64 {
        let Fixed { network, optimizer, checkpoint, .. } = *self.fixed;
        let computing = network + optimizer + self.activations + self.activations / 8;
        // Weights are exported while the checkpoint before them is still being written.
        let saved = 2 * checkpoint + network;
        let own = limit.used
            + HOST_MARGIN
            + self.images.most
            + if self.is_on_gpu { 0 } else { computing };
        // Large buffers are mapped with room to align them.
        let mapped = own + saved + self.tensors * MIB;
        match limit.counts {
            Counts::Gpu => GPU_MARGIN + computing + self.activations / 4,
            Counts::Resident => own.saturating_mul(self.workload.ranks.local_size as u64) + saved,
            Counts::Data => mapped + 4 * MIB * self.workload.threads as u64,
            Counts::AddressSpace => mapped + THREAD_SPACE * self.workload.threads as u64,
        }
    }
}

fn area(size: Size) -> u64 {
    (u64::from(size.width) * u64::from(size.height)).max(1)
}

/// A cache holds each image at its own size or at the input's, depending on the transforms.
fn cache(loader: &LoaderWorkload, ranks: usize) -> Range {
    let (mut smaller, mut larger, input) = (0_u64, 0_u64, area(loader.size));
    for record in loader.dataset.records() {
        let own = record.size.map(area);
        smaller = smaller.saturating_add(own.unwrap_or(0).min(input));
        larger = larger.saturating_add(own.unwrap_or(0).max(input));
    }
    let share =
        (loader.samples as f64 / loader.dataset.len().max(1) as f64).min(1.0 / ranks as f64);
    // The last image that is offered may not fit.
    let room = (loader.cache_bytes as u64).saturating_sub(3 * input);
    Range {
        least: ((3.0 * share * smaller as f64) as u64).min(room),
        most: larger.saturating_mul(3).min(loader.cache_bytes as u64),
    }
}
