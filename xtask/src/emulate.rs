//! Runs the CUDA path without a GPU: the kernels' sources are compiled for the host, under
//! AddressSanitizer, into a library that stands in for the driver, cuDNN and NCCL.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;

use crate::{gpu_tests, ptx, toolkit, workspace};

const SANITIZERS: [&str; 2] =
    ["-fsanitize=address,alignment,signed-integer-overflow", "-fno-sanitize-recover=all"];
/// These only switch fibres and move registers, and would be several times slower instrumented.
const UNINSTRUMENTED: [&str; 2] = ["threads.cpp", "fragments.cpp"];

/// The optional libraries, which lie where pip puts them.
const WHEELS: [(&str, &[&str]); 3] = [
    ("nccl", &["libnccl.so.2"]),
    ("cublas", &["libcublasLt.so.12"]),
    (
        "cudnn",
        &[
            "libcudnn.so.9",
            "libcudnn_graph.so.9",
            "libcudnn_ops.so.9",
            "libcudnn_cnn.so.9",
            "libcudnn_engines_precompiled.so.9",
            "libcudnn_engines_runtime_compiled.so.9",
            "libcudnn_heuristic.so.9",
        ],
    ),
];

#[derive(clap::Args)]
pub struct Args {
    /// Run this on the emulated GPU, in place of the tests
    #[arg(last = true)]
    command: Vec<OsString>,
}

pub fn run(args: Args) -> Result<()> {
    ensure!(cfg!(all(target_os = "linux", target_arch = "x86_64")), "this needs Linux on x86-64");
    let folder = build().context("the emulation needs g++ 11 or later")?;
    let sanitizer = workspace::read(Command::new("g++").arg("-print-file-name=libasan.so"))?;
    let emulated = |program: &Path| {
        let mut command = Command::new(program);
        command.env("LD_PRELOAD", sanitizer.trim()).env("LD_LIBRARY_PATH", &folder);
        // AddressSanitizer does not know of the fibres, so it must leave their stacks in place.
        command.env("ASAN_OPTIONS", "detect_leaks=0:detect_stack_use_after_return=0");
        command.env(gpu_tests::SWITCH, "emulated").env("VIRTUAL_ENV", &folder);
        command
    };
    if let [program, words @ ..] = &args.command[..] {
        return workspace::run(emulated(program.as_ref()).args(words));
    }

    let scratch = tempfile::tempdir()?;
    let log = scratch.path().join("emulation.log");
    let built = gpu_tests::build(&[])?;
    for (name, words) in gpu_tests::TESTS {
        let mut command = emulated(&built(name)?);
        command.args(words).env("RAILKIT_EMULATION_LOG", &log).env("TMPDIR", scratch.path());
        workspace::run(&mut command)?;
    }
    every_kernel_ran(&fs::read_to_string(log)?)
}

fn every_kernel_ran(log: &str) -> Result<()> {
    let folders = ptx::TARGETS.map(|(chip, _)| toolkit::sources().join("ptx").join(chip));
    let modules = folders.iter().map(|folder| workspace::files(folder, "ptx"));
    let modules = modules.collect::<Result<Vec<_>>>()?.concat();
    let ptx = modules.iter().map(fs::read_to_string).collect::<Result<String, _>>()?;
    let entries = ptx.lines().filter_map(|line| line.strip_prefix(".visible .entry "));
    let kernels: Vec<_> = entries.map(|entry| entry.trim_end_matches('(')).collect();
    let idle: Vec<_> =
        kernels.iter().filter(|&&name| !log.lines().any(|ran| ran == name)).collect();
    ensure!(idle.is_empty(), "no test ran these kernels: {idle:?}");
    println!("all {} kernels ran on the emulated GPU", kernels.len());
    Ok(())
}

/// Builds the library if a source is newer, and returns its folder.
fn build() -> Result<PathBuf> {
    let (sources, folder) = (toolkit::sources(), workspace::target().join("cuda-emulation"));
    let (kernels, emulation) = (sources.join("src"), sources.join("emulation"));
    let (module, library) = (emulation.join("module.cpp"), folder.join("libcuda.so"));
    let mut units =
        [workspace::files(&kernels, "cu")?, workspace::files(&emulation, "cpp")?].concat();
    units.retain(|unit| *unit != module);
    let headers = [(&kernels, "cuh"), (&emulation, "cuh"), (&emulation, "h")];
    let headers = headers.map(|(folder, extension)| workspace::files(folder, extension));
    let headers = headers.into_iter().collect::<Result<Vec<_>>>()?.concat();

    let changed = |path: &Path| fs::metadata(path).and_then(|file| file.modified()).ok();
    let newest_header = headers.iter().chain([&module]).map(|path| changed(path)).max().flatten();
    let object =
        |unit: &Path| folder.join(unit.file_name().unwrap_or_default()).with_extension("o");
    let mut stale = units.clone();
    stale.retain(|unit| changed(&object(unit)) < changed(unit).max(newest_header));
    if stale.is_empty() && library.exists() {
        return Ok(folder);
    }

    eprintln!("compiling {} files of the emulation", stale.len());
    fs::create_dir_all(&folder)?;
    let driver_header = toolkit::install()?.join("cuda_runtime/include");
    stale.par_iter().try_for_each(|unit| {
        let mut compiler = Command::new("g++");
        compiler.args(["-std=c++20", "-c", "-fPIC", "-fno-semantic-interposition", "-g1"]);
        compiler.args(["-fno-strict-aliasing", "-ffp-contract=off", "-Wall", "-Werror"]);
        compiler.arg("-I").arg(&emulation).arg("-isystem").arg(&driver_header);
        match UNINSTRUMENTED.iter().any(|name| unit.ends_with(name)) {
            true => compiler.arg("-O3"),
            false => compiler.arg("-O1").args(SANITIZERS),
        };
        match unit.starts_with(&kernels) {
            true => compiler.arg(format!("-DSOURCE=\"{}\"", unit.display())).arg(&module),
            false => compiler.arg(unit),
        };
        workspace::run(compiler.arg("-o").arg(object(unit)))
    })?;
    let mut linker = Command::new("g++");
    linker.args(["-shared", "-Wl,-Bsymbolic,-z,nodelete,-z,defs"]).args(SANITIZERS);
    workspace::run(linker.args(units.iter().map(|unit| object(unit))).arg("-o").arg(&library))?;
    // The loader knows a file by its inode, so they all share their streams.
    for (wheel, name) in
        WHEELS.iter().flat_map(|(wheel, names)| names.iter().map(move |name| (wheel, name)))
    {
        let wheel = folder.join("lib/python3/site-packages/nvidia").join(wheel).join("lib");
        fs::create_dir_all(&wheel)?;
        let _ = fs::remove_file(wheel.join(name));
        fs::hard_link(&library, wheel.join(name))?;
    }
    Ok(folder)
}
