//! NVIDIA's compiler, assembler, disassembler and driver header, from its own Python wheels. They need no GPU.

use std::path::PathBuf;

use anyhow::Result;

use crate::{python, workspace};

/// The committed PTX is this exact compiler's. The header is that of the oldest driver that is
/// taken, so the emulation lacks every later call.
const WHEELS: [&str; 4] = [
    "nvidia-cuda-nvrtc-cu12==12.8.93",
    "nvidia-cuda-nvcc-cu12==12.8.93",
    "nvidia-cuda-nvdisasm==13.2.86",
    "nvidia-cuda-runtime-cu11==11.8.89",
];

/// The folder with one subfolder per wheel, installed under `target/` on first use.
pub fn install() -> Result<PathBuf> {
    Ok(python::tools("cuda-toolkit", &WHEELS)?.join("nvidia"))
}

/// The kernels' CUDA folder.
pub fn sources() -> PathBuf {
    workspace::root().join("kernels/cuda")
}
