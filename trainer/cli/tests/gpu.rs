//! The binary on a GPU. `cargo xtask emulate` runs the ignored tests on an emulated one, and
//! `cargo xtask gpu-check` packs them for a real one.

use std::fs;
use std::path::Path;
use std::process::{Child, Command, Output, Stdio};

use railkit_checkpoint::Weights;
use railkit_kernels::Device;
use serde_json::Value;
use tempfile::tempdir;

/// A tiny detector, with one step an epoch. SGD, as Adam would turn rounding into signs.
const RECIPE: &str = "
__include__: [builtin:shapes.yml]
TinyNet: {width: 8, stages: 2}
CenterNet: {neck: 8}
image_size: [32, 32]
epochs: 3
print_freq: 1
eval_freq: 3
checkpoint_freq: 1
keep_last: 3
use_ema: true
optimizer: {type: SGD, lr: 0.01, momentum: 0.9}
train_dataloader: {total_batch_size: 4, dataset: {images: 4}}
val_dataloader: {batch_size: 2, dataset: {images: 3}}
";

/// `railkit train` into `folder/run`, on the own kernels.
fn train(folder: &Path, run: &str, words: &str) -> Command {
    let recipe = folder.join("tiny.yml");
    if !recipe.exists() {
        fs::write(recipe, RECIPE).unwrap();
    }
    // In a packed folder the binary is not where it was built.
    let binary = std::env::var_os("RAILKIT_BINARY").unwrap_or(env!("CARGO_BIN_EXE_railkit").into());
    let mut command = Command::new(binary);
    command.current_dir(folder).args(["train", "-c", "tiny.yml", "--output-dir", run]);
    command.args(words.split_whitespace()).env("RAILKIT_CUDNN", "0");
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

#[track_caller]
fn succeeded(output: std::io::Result<Output>) -> String {
    let output = output.unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(output.status.success(), "{text}");
    text
}

#[track_caller]
fn failed(output: std::io::Result<Output>) -> String {
    let output = output.unwrap();
    let text = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(1), "{text}");
    text
}

fn losses(run: &Path) -> Vec<f64> {
    let rows = fs::read_to_string(run.join("metrics.jsonl")).unwrap();
    rows.lines()
        .filter_map(|row| serde_json::from_str::<Value>(row).unwrap()["loss"].as_f64())
        .collect()
}

#[track_caller]
fn assert_losses_alike(actual: &Path, expected: &Path, tolerance: f32) {
    let (ours, theirs) = (losses(actual), losses(expected));
    assert!(!ours.is_empty());
    for (ours, theirs) in ours.iter().rev().zip(theirs.iter().rev()) {
        assert!(
            (ours - theirs).abs() <= f64::from(tolerance) * theirs,
            "loss {ours}, not {theirs}"
        );
    }
}

#[track_caller]
fn assert_alike(actual: &Path, expected: &Path, tolerance: f32) {
    assert_losses_alike(actual, expected, tolerance);
    let load = |run: &Path| Weights::load(run.join("model_last.safetensors")).unwrap().tensors;
    let ours = load(actual);
    for (name, theirs) in load(expected) {
        let [ours, theirs] = [&ours[&name], &theirs].map(|tensor| tensor.to_f32().unwrap());
        let close = |(a, b): (&f32, &f32)| (a - b).abs() <= tolerance * b.abs().max(0.1);
        assert!(ours.iter().zip(&theirs).all(close), "{name}: {ours:?}, not {theirs:?}");
    }
}

/// The words that resume from the first of a run's checkpoints.
fn from_first_checkpoint(run: &Path) -> String {
    let all = fs::read_dir(run.join("checkpoints")).unwrap().map(|entry| entry.unwrap().path());
    format!("-r {}", all.filter(|path| path.is_dir()).min().unwrap().display())
}

fn is_emulated() -> bool {
    std::env::var_os("RAILKIT_TEST_GPU").is_some_and(|kind| kind == "emulated")
}

/// Lets other processes hold all but `free` bytes of an emulated GPU that is large enough.
fn with_free_memory(command: &mut Command, free: u64) -> &mut Command {
    const TOTAL: u64 = 1 << 30;
    command.env("RAILKIT_EMULATION_MEMORY", TOTAL.to_string());
    command.env("RAILKIT_EMULATION_MEMORY_HELD", (TOTAL - free).to_string())
}

#[test]
fn asking_for_a_gpu_that_is_not_there_is_an_error() {
    let (folder, words) = (tempdir().unwrap(), format!("-d cuda:{}", Device::cuda_count()));
    let error = failed(train(folder.path(), "run", &words).output());
    assert!(error.contains("cannot use CUDA") && error.contains("driver"), "{error}");
    assert!(!folder.path().join("run").exists());
}

#[test]
#[ignore = "needs a GPU"]
fn three_steps_follow_the_cpu_and_checkpoints_move_both_ways() {
    let folder = tempdir().unwrap();
    let [cpu, gpu] = ["cpu", "gpu"].map(|run| folder.path().join(run));
    succeeded(train(folder.path(), "cpu", "-d cpu").output());
    let summary = succeeded(train(folder.path(), "gpu", "-d auto").output());
    assert!(summary.contains("cuda:0"), "{summary}");
    assert_eq!(losses(&gpu).len(), 3);
    assert_alike(&gpu, &cpu, 1e-3);
    for (run, device, from) in [("to-gpu", "cuda", &cpu), ("to-cpu", "cpu", &gpu)] {
        let words = format!("-d {device} {}", from_first_checkpoint(from));
        succeeded(train(folder.path(), run, &words).output());
        assert_alike(&folder.path().join(run), &cpu, 1e-3);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn bf16_follows_the_cpu_and_resumes_to_the_bit_with_or_without_cudnn() {
    let folder = tempdir().unwrap();
    succeeded(train(folder.path(), "cpu", "-d cpu").output());
    for cudnn in ["0", "1"] {
        let train = |name: &str, words: &str| {
            let name = format!("{name}{cudnn}");
            let mut command = train(folder.path(), &name, words);
            succeeded(command.arg("--use-amp").env("RAILKIT_CUDNN", cudnn).output());
            folder.path().join(name)
        };
        let unbroken = train("unbroken", "-d auto");
        assert_eq!(unbroken.join("cudnn-rank0.txt").exists(), cudnn == "1");
        // `auto` has compared each gradient. Later weights say little: on so few pixels, the CPU's
        // own bf16 moves them by half as much as the steps do.
        assert_losses_alike(&unbroken, &folder.path().join("cpu"), 5e-2);
        let resumed = train("resumed", &format!("-d cuda {}", from_first_checkpoint(&unbroken)));
        for file in ["model_last.safetensors", "cudnn-rank0.txt"] {
            let [theirs, ours] = [&unbroken, &resumed].map(|run| fs::read(run.join(file)).ok());
            assert!(ours == theirs, "{file} differs");
        }
    }
}

#[test]
#[ignore = "needs a GPU"]
fn emulated_steps_neither_wait_nor_launch_their_kernels_one_by_one() {
    if !is_emulated() {
        return;
    }
    let folder = tempdir().unwrap();
    let [short, long] = [3, 5].map(|steps| {
        let (run, log) = (format!("run{steps}"), folder.path().join(format!("log{steps}")));
        let words = format!(
            "-d cuda --use-amp --epochs 1 -u print_freq=100 train_dataloader.dataset.images={}",
            4 * steps
        );
        succeeded(train(folder.path(), &run, &words).env("RAILKIT_EMULATION_LOG", &log).output());
        let log = fs::read_to_string(log).unwrap();
        ["wait", "launch", "replay"].map(|event| log.lines().filter(|line| *line == event).count())
    });
    let [waits, launches, replays] = [0, 1, 2].map(|event| long[event] - short[event]);
    // Each step replays its two passes, and launches the loss's four kernels and the update's three.
    assert!(waits == 0 && launches == 2 * 7 && replays >= 2 * 2, "{short:?}, then {long:?}");
}

#[test]
#[ignore = "needs a GPU"]
fn emulated_shortcomings_of_a_gpu_are_explained() {
    if !is_emulated() {
        return;
    }
    let folder = tempdir().unwrap();
    let mut small = train(folder.path(), "small", "-d cuda --image-size 4096");
    let error = failed(small.env("RAILKIT_EMULATION_MEMORY", (2_u64 << 30).to_string()).output());
    assert!(error.contains("but the GPU has 2.00 GiB; it fits with `--"), "{error}");
    assert!(!folder.path().join("small/config.yaml").exists());

    let mut busy = train(folder.path(), "busy", "-d cuda --image-size 256");
    let error = failed(with_free_memory(&mut busy, 2_000_000).output());
    assert!(
        error.contains("out of memory on cuda:0") && error.contains("lower the batch"),
        "{error}"
    );

    let old = |words| {
        train(folder.path(), "old", words).env("RAILKIT_EMULATION_DRIVER", "12040").output()
    };
    assert!(failed(old("-d cuda")).contains("supports CUDA 12.4"));
    let warning = succeeded(old("-d auto"));
    assert!(
        warning.contains("supports CUDA 12.4") && warning.contains("using the CPU"),
        "{warning}"
    );
}

/// Two ranks, as `torchrun` would start them, or none with fewer than two GPUs.
fn two_ranks(folder: &Path, words: &str) -> Option<[Child; 2]> {
    (Device::cuda_count() >= 2).then(|| {
        ["0", "1"].map(|rank| {
            let place = [
                ("RANK", rank),
                ("LOCAL_RANK", rank),
                ("WORLD_SIZE", "2"),
                ("MASTER_ADDR", "localhost"),
            ];
            train(folder, "two", words).envs(place).spawn().unwrap()
        })
    })
}

#[test]
#[ignore = "needs two GPUs and NCCL"]
fn two_gpus_follow_one_cpu() {
    let folder = tempdir().unwrap();
    let Some(ranks) = two_ranks(folder.path(), "-d cuda") else { return };
    ranks.into_iter().for_each(|rank| drop(succeeded(rank.wait_with_output())));
    succeeded(train(folder.path(), "one", "-d cpu").output());
    assert_alike(&folder.path().join("two"), &folder.path().join("one"), 1e-3);
}

#[test]
#[ignore = "needs two GPUs and NCCL"]
fn emulated_ranks_do_not_wait_for_one_that_was_killed_or_failed() {
    // Between the GPUs of one machine the real NCCL may not notice a death; the launcher does.
    if !is_emulated() {
        return;
    }
    let folder = tempdir().unwrap();
    let [mut first, mut second] = two_ranks(folder.path(), "-d cuda --epochs 100000").unwrap();
    while !folder.path().join("two/checkpoints").exists() && first.try_wait().unwrap().is_none() {
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    second.kill().unwrap();
    second.wait().unwrap();
    let error = failed(first.wait_with_output());
    assert!(error.contains("remote process exited"), "{error}");

    let folder = tempdir().unwrap();
    let [first, second] = [("0", 1_000_000_000), ("1", 2_000_000)].map(|(rank, free)| {
        let mut command = train(folder.path(), "two", "-d cuda --image-size 256");
        command.envs([
            ("RANK", rank),
            ("WORLD_SIZE", "2"),
            ("LOCAL_RANK", rank),
            ("MASTER_ADDR", "localhost"),
        ]);
        with_free_memory(&mut command, free).spawn().unwrap()
    });
    failed(second.wait_with_output());
    let error = failed(first.wait_with_output());
    assert!(error.contains("rank 1 failed") && error.contains("out of memory"), "{error}");
}
