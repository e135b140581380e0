//! Where a run computes, and with which other processes.

use std::path::Path;
use std::str::FromStr;

use anyhow::Context;
use railkit_kernels::Device;
use railkit_models::Precision;
use railkit_trainer::collective::{Job, Launch};

use super::Request;
use crate::recipe::Settings;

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

/// The device of this rank.
pub struct Machine {
    pub device: Device,
    pub precision: Precision,
    /// Whether `auto` chose a GPU.
    pub chose_gpu: bool,
    pub threads: usize,
}

/// Opens the device and meets the other ranks; those on GPUs meet in `folder`.
pub fn join(
    launch: &Launch,
    request: &Request,
    settings: &Settings,
    folder: &Path,
) -> anyhow::Result<(Job, Machine)> {
    let choice = match (request.device, &settings.device) {
        (Some(flag), _) => flag,
        (None, Some(text)) => text.parse().map_err(|fault: String| {
            anyhow::anyhow!("{}", request.config.report("device", fault))
        })?,
        (None, None) => DeviceChoice::Auto,
    };
    let own = launch.ranks().local_rank;
    let ordinal = match choice {
        DeviceChoice::Cuda(ordinal) => Some(ordinal.unwrap_or(own)),
        DeviceChoice::Auto if gpu_count() > 0 => Some(own),
        _ => None,
    };
    let gpu = ordinal.map(gpu).transpose().context("cannot use CUDA (`-d cpu` needs none)")?;
    let job = match &gpu {
        Some(gpu) => Job::on_gpu(launch, gpu, folder)?,
        None => Job::on_cpus(launch)?,
    };
    let threads = request.threads.unwrap_or(job.cores());
    // A program that embeds the commands may have set the pool up already, and its choice stands.
    let _ = rayon::ThreadPoolBuilder::new().num_threads(threads).build_global();
    let chose_gpu = gpu.is_some() && choice == DeviceChoice::Auto;
    let device = gpu.map_or_else(|| Device::cpu(threads), Ok)?;
    let precision = match (settings.use_amp, device.has_bf16()) {
        (true, true) => Precision::Bf16,
        (true, false) => {
            tracing::warn!("this processor has no bf16 instructions, so --use-amp runs in f32");
            Precision::F32
        }
        (false, _) => Precision::F32,
    };
    Ok((job, Machine { device, precision, chose_gpu, threads }))
}

#[cfg(feature = "cuda")]
fn gpu_count() -> usize {
    Device::cuda_count()
}

#[cfg(feature = "cuda")]
fn gpu(ordinal: usize) -> anyhow::Result<Device> {
    Ok(Device::cuda(ordinal)?)
}

#[cfg(not(feature = "cuda"))]
fn gpu_count() -> usize {
    0
}

#[cfg(not(feature = "cuda"))]
fn gpu(_: usize) -> anyhow::Result<Device> {
    anyhow::bail!("this build lacks the feature `cuda`")
}
