//! Where a run computes, and with which other processes.

use std::path::Path;
use std::str::FromStr;

use anyhow::Context;
use railkit_kernels::Device;
use railkit_models::Precision;
use railkit_trainer::Ranks;
use railkit_trainer::collective::{Job, Launch};

use super::Options;
use crate::recipe::{Draft, Resume, Settings};
use crate::runs::run_folder_of;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DeviceChoice {
    Auto,
    Cpu,
    /// Without a number, each rank of a machine takes its own GPU.
    Cuda(Option<usize>),
}

impl FromStr for DeviceChoice {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.to_ascii_lowercase().as_str() {
            "auto" => Ok(Self::Auto),
            "cpu" => Ok(Self::Cpu),
            "cuda" => Ok(Self::Cuda(None)),
            other => match other.strip_prefix("cuda:").map(str::parse) {
                Some(Ok(ordinal)) => Ok(Self::Cuda(Some(ordinal))),
                _ => Err(format!("the device is auto, cpu, cuda or cuda:N, not `{text}`")),
            },
        }
    }
}

impl DeviceChoice {
    /// The device of a lone process. `threads` is 0 for all cores.
    pub fn open(self, threads: usize) -> anyhow::Result<Device> {
        Ok(self.gpu(Ranks::ALONE)?.map_or_else(|| Device::cpu(threads), Ok)?)
    }
}

/// The device of this rank.
pub struct Hardware {
    pub device: Device,
    pub precision: Precision,
    /// Whether `auto` chose a GPU.
    pub chose_gpu: bool,
    pub uses_tf32: bool,
    pub threads: usize,
}

impl Hardware {
    /// Lets a GPU use cuDNN. Its choices are kept in `folder`, and follow a run that moves there.
    pub fn tune(&self, folder: &Path, resume: &Resume, ranks: Ranks) -> anyhow::Result<()> {
        let name = format!("cudnn-rank{}.txt", ranks.rank);
        let choices = folder.join(&name);
        if let Resume::From(checkpoint) = resume
            && let Some(earlier) = run_folder_of(checkpoint).map(|run| run.join(&name))
            && earlier.exists()
            && !choices.exists()
        {
            std::fs::copy(&earlier, &choices)
                .with_context(|| format!("cannot copy {}", crate::console::shown(&earlier)))?;
        }
        #[cfg(feature = "cuda")]
        if let railkit_kernels::Cudnn::Unusable(cause) = self.device.use_cudnn(&choices)? {
            tracing::warn!("running without cuDNN, which may be slower: {cause}");
        }
        Ok(())
    }

    /// Says so if a GPU had to launch its kernels one by one.
    pub fn report_replays(&self) {
        #[cfg(feature = "cuda")]
        if let Some(cause) = self.device.replays().and_then(|replays| replays.first_failure) {
            tracing::warn!("some steps ran slower, without CUDA graphs: {cause}");
        }
    }
}

/// Opens the device and meets the other ranks; those on GPUs meet in `folder`.
pub fn join(
    launch: &Launch,
    options: &Options,
    draft: &Draft,
    settings: &Settings,
    folder: &Path,
) -> anyhow::Result<(Job, Hardware)> {
    let choice = match (options.device, &settings.device) {
        (Some(flag), _) => flag,
        (None, Some(text)) => text
            .parse()
            .map_err(|fault: String| anyhow::anyhow!("{}", draft.report("device", fault)))?,
        (None, None) => DeviceChoice::Auto,
    };
    let gpu = choice.gpu(launch.ranks())?;
    let job = match &gpu {
        Some(gpu) => Job::on_gpu(launch, gpu, folder)?,
        None => Job::on_cpus(launch)?,
    };
    let threads = options.threads.unwrap_or(job.cores());
    // A program that embeds the commands may have set the pool up already, and its choice stands.
    let _ = rayon::ThreadPoolBuilder::new().num_threads(threads).build_global();
    let on_gpu = gpu.is_some();
    let chose_gpu = on_gpu && choice == DeviceChoice::Auto;
    let device = gpu.map_or_else(|| Device::cpu(threads), Ok)?;
    let precision = match (settings.use_amp, device.has_bf16()) {
        (true, true) => Precision::Bf16,
        (true, false) => {
            tracing::warn!(
                "{} has no bf16 instructions, so --use-amp runs in f32",
                if on_gpu { "this GPU" } else { "this processor" }
            );
            Precision::F32
        }
        (false, _) => Precision::F32,
    };
    let uses_tf32 = allow_tf32(&device, settings.allow_tf32 != Some(false));
    Ok((job, Hardware { device, precision, chose_gpu, uses_tf32, threads }))
}

/// Returns whether TF32 is in use.
#[cfg(feature = "cuda")]
pub(super) fn allow_tf32(device: &Device, allowed: bool) -> bool {
    device.allow_tf32(allowed)
}

#[cfg(not(feature = "cuda"))]
pub(super) fn allow_tf32(_: &Device, _: bool) -> bool {
    false
}

#[cfg(feature = "cuda")]
impl DeviceChoice {
    /// The GPU of this rank, or `None` for the CPU.
    fn gpu(self, ranks: Ranks) -> anyhow::Result<Option<Device>> {
        // A scheduler or a pod may show each rank only its own GPU.
        let own = |count| Device::cuda(if count == 1 { 0 } else { ranks.local_rank });
        let gpu = match self {
            Self::Cpu => return Ok(None),
            Self::Cuda(Some(ordinal)) => Device::cuda(ordinal),
            Self::Cuda(None) | Self::Auto => match Device::cuda_count() {
                Ok(0) if self == Self::Auto => return Ok(None),
                count => count.and_then(own),
            },
        };
        match gpu {
            // The ranks of a job must all be of one kind, so only a lone process may give way.
            Err(error) if self == Self::Auto && ranks.world_size == 1 => {
                tracing::warn!("using the CPU, because the GPU cannot be used: {error}");
                Ok(None)
            }
            gpu => Ok(Some(gpu.context("cannot use CUDA (`-d cpu` needs none)")?)),
        }
    }
}

#[cfg(not(feature = "cuda"))]
impl DeviceChoice {
    fn gpu(self, _: Ranks) -> anyhow::Result<Option<Device>> {
        let is_wanted = matches!(self, Self::Cuda(_));
        (!is_wanted).then_some(None).context("cannot use CUDA: this build lacks the feature `cuda`")
    }
}
