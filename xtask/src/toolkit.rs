//! NVIDIA's compiler, assembler, disassembler and driver header, from its own Python wheels. They need no GPU.

use std::fs::{self, File};
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;
use std::thread;

use anyhow::{Context, Result};

use crate::workspace;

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
    let folder = workspace::target().join("cuda-toolkit");
    let (wanted, installed) = (WHEELS.join("\n"), folder.join("installed.txt"));
    fs::create_dir_all(&folder)?;
    let lock = File::create(folder.with_extension("lock"))?;
    lock.lock()?;
    if fs::read_to_string(&installed).ok().as_ref() != Some(&wanted) {
        eprintln!("installing NVIDIA's compiler into {}", folder.display());
        let mut pip = Command::new("python3");
        pip.args(["-m", "pip", "install", "--quiet", "--no-deps", "--upgrade"]);
        pip.args(["--disable-pip-version-check", "--target"]).arg(&folder).args(WHEELS);
        workspace::run(&mut pip).context("Python 3 with pip is needed")?;
        fs::write(installed, wanted)?;
    }
    Ok(folder.join("nvidia"))
}

/// The kernels' CUDA folder.
pub fn sources() -> PathBuf {
    workspace::root().join("kernels/cuda")
}

/// A folder's files that end in `extension`, sorted.
pub fn files(folder: &Path, extension: &str) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder).with_context(|| folder.display().to_string())?;
    let mut paths = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.retain(|path| path.extension().is_some_and(|found| found == extension));
    paths.sort();
    Ok(paths)
}

/// Runs `compile` on every file, on all cores.
pub fn for_each_file(
    files: &[PathBuf],
    compile: impl Fn(&Path) -> Result<()> + Sync,
) -> Result<()> {
    let queue = Mutex::new(files.iter());
    let next = || queue.lock().ok()?.next();
    let work = || std::iter::from_fn(next).try_for_each(|file| compile(file));
    thread::scope(|scope| {
        let cores = thread::available_parallelism().map_or(1, NonZero::get);
        let workers: Vec<_> = (0..cores).map(|_| scope.spawn(work)).collect();
        workers.into_iter().try_for_each(|worker| worker.join().expect("a worker panicked"))
    })
}
