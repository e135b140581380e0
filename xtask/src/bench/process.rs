//! Starting both sides of a benchmark under the same conditions, and weighing their memory.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io::{Read, Seek};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus};
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use crate::workspace;

const HELD_TO_AVX2: [(&str, &str); 4] = [
    ("RAILKIT_CPU_LEVEL", "avx2"),
    ("ATEN_CPU_CAPABILITY", "avx2"),
    ("ONEDNN_MAX_CPU_ISA", "AVX2"),
    ("MKL_ENABLE_INSTRUCTIONS", "AVX2"),
];

/// How a peer's C library allocates. Tuned, it asks for huge pages, as we do, and never hands memory
/// back, so a step takes no page faults. That is often faster and sometimes slower, so both are tried.
#[derive(Clone, Copy)]
pub enum Malloc {
    Tuned,
    Default,
}

impl Malloc {
    pub const BOTH: [Self; 2] = [Self::Tuned, Self::Default];

    pub fn label(self, variant: &str) -> String {
        match self {
            Self::Tuned => format!("{variant}, tuned malloc"),
            Self::Default => variant.to_owned(),
        }
    }
}

pub struct Conditions {
    pub shared: PathBuf,
    pub python: Option<PathBuf>,
    pub threads: Option<u32>,
    pub avx2: bool,
}

impl Conditions {
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(&program);
        if let Some(threads) = self.threads {
            command = Command::new("taskset");
            command.args(["--cpu-list", &format!("0-{}", threads - 1)]).arg(program);
            command.env("OMP_NUM_THREADS", threads.to_string());
        }
        if self.avx2 {
            command.envs(HELD_TO_AVX2);
            // torch.compile would reuse code that it made for AVX-512, which then computes garbage.
            command.env("TORCHINDUCTOR_CACHE_DIR", workspace::target().join("inductor-avx2"));
        }
        // Our side of a benchmark may leave a model there, which the peer then runs.
        command.env("RAILKIT_BENCH_EXPORT", workspace::target().join("benchmark.onnx"));
        command.current_dir(workspace::root()).env("RAILKIT_SHARED", &self.shared);
        command
    }

    /// Without these instructions PyTorch emulates bf16, so slowly that a ratio would mean nothing.
    pub fn has_bf16(&self) -> bool {
        #[cfg(target_arch = "x86_64")]
        return !self.avx2 && is_x86_feature_detected!("avx512bf16");
        #[cfg(not(target_arch = "x86_64"))]
        false
    }

    /// `python peers/SCRIPT`, if there is a Python.
    pub fn peer(&self, script: &str, malloc: Malloc) -> Option<Command> {
        let mut command = self.command(self.python.as_ref()?);
        command.arg(workspace::root().join("xtask/peers").join(script));
        if let Malloc::Tuned = malloc {
            command.env("MALLOC_MMAP_MAX_", "0").env("MALLOC_TRIM_THRESHOLD_", "17179869184");
            command.env("GLIBC_TUNABLES", "glibc.malloc.hugetlb=1");
        }
        Some(command)
    }
}

pub struct Finished {
    pub stdout: String,
    pub seconds: f64,
    pub peak_bytes: Option<u64>,
}

impl Finished {
    /// A peer's last line has the seconds of each of its variants.
    pub fn timings(&self) -> Result<BTreeMap<String, Vec<f64>>> {
        let line = self.stdout.lines().last().unwrap_or_default();
        serde_json::from_str(line).context("the peer printed no timings")
    }
}

/// Runs a command to its end. What it wrote to standard error is shown only if it fails.
pub fn measure(command: &mut Command) -> Result<Finished> {
    let mut outputs = [tempfile::tempfile()?, tempfile::tempfile()?];
    command.stdout(outputs[0].try_clone()?).stderr(outputs[1].try_clone()?);
    let started = Instant::now();
    let child =
        command.spawn().with_context(|| format!("cannot start {}", workspace::show(command)))?;
    let (status, peak_bytes) = wait(child)?;
    let seconds = started.elapsed().as_secs_f64();
    let [stdout, stderr] = outputs.each_mut().map(|file| {
        let mut bytes = Vec::new();
        file.rewind().and_then(|()| file.read_to_end(&mut bytes))?;
        std::io::Result::Ok(String::from_utf8_lossy(&bytes).into_owned())
    });
    ensure!(status.success(), "{} failed: {status}\n{}", workspace::show(command), stderr?);
    Ok(Finished { stdout: stdout?, seconds, peak_bytes })
}

#[cfg(unix)]
fn wait(mut child: Child) -> Result<(ExitStatus, Option<u64>)> {
    let usage = wait4::Wait4::wait4(&mut child)?;
    Ok((usage.status, Some(usage.rusage.maxrss)))
}

#[cfg(not(unix))]
fn wait(mut child: Child) -> Result<(ExitStatus, Option<u64>)> {
    Ok((child.wait()?, None))
}
