//! The binary on a GPU. `cargo xtask emulate` runs the ignored tests on an emulated one, and
//! `cargo xtask gpu-check` packs them for a real one.

use std::fs;
use std::path::Path;
use std::process::{Command, Output, Stdio};

use railkit_checkpoint::Weights;
use railkit_kernels::Device;
use serde_json::Value;
use tempfile::{TempDir, tempdir};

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
        let close = |(a, b): (&f32, &f32)| a == b || (a - b).abs() <= tolerance * b.abs().max(0.1);
        assert!(ours.iter().zip(&theirs).all(close), "{name}: {ours:?}, not {theirs:?}");
    }
}

/// The words that resume from the first of a run's checkpoints.
fn from_first_checkpoint(run: &Path) -> String {
    let all = fs::read_dir(run.join("checkpoints")).unwrap().map(|entry| entry.unwrap().path());
    format!("-r {}", all.filter(|path| path.is_dir()).min().unwrap().display())
}

/// The tests named `emulated_` set up faults that a real GPU does not offer.
fn emulated_folder() -> TempDir {
    assert_eq!(std::env::var("RAILKIT_TEST_GPU").as_deref(), Ok("emulated"));
    tempdir().unwrap()
}

/// Lets other processes hold all but `free` bytes of an emulated GPU that is large enough.
fn with_free_memory(command: &mut Command, free: u64) -> &mut Command {
    const TOTAL: u64 = 1 << 30;
    command.env("RAILKIT_EMULATION_MEMORY", TOTAL.to_string());
    command.env("RAILKIT_EMULATION_MEMORY_HELD", (TOTAL - free).to_string())
}

#[test]
fn asking_for_a_gpu_that_is_not_there_is_an_error() {
    let (folder, words) =
        (tempdir().unwrap(), format!("-d cuda:{}", Device::cuda_count().unwrap_or(0)));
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
    let summary = succeeded(train(folder.path(), "gpu", "-d auto -u allow_tf32=false").output());
    assert!(summary.contains("cuda:0") && !summary.contains("TF32"), "{summary}");
    assert_eq!(losses(&gpu).len(), 3);
    assert_alike(&gpu, &cpu, 1e-3);
    for (run, device, from) in [("to-gpu", "cuda", &cpu), ("to-cpu", "cpu", &gpu)] {
        let words = format!("-d {device} {} -u allow_tf32=false", from_first_checkpoint(from));
        succeeded(train(folder.path(), run, &words).output());
        assert_alike(&folder.path().join(run), &cpu, 1e-3);
    }
    let summary = succeeded(train(folder.path(), "tf32", "-d auto").output());
    assert_eq!(summary.contains("TF32"), Device::cuda(0).unwrap().has_bf16(), "{summary}");
    assert_losses_alike(&folder.path().join("tf32"), &cpu, 1e-2);
}

/// A DETR with dropout and auxiliary losses in place of the recipe's detector.
const DETR: &str = "-u model=DETR criterion=DETRCriterion postprocessor=DETRPostprocessor \
    clip_max_norm=1 DETR.backbone=TinyNet DETR.d_model=16 DETR.num_queries=9 DETR.auxiliary_loss=true \
    DETR.encoder_layers=1 DETR.encoder_attention_heads=2 DETR.encoder_ffn_dim=24 \
    DETR.decoder_layers=2 DETR.decoder_attention_heads=1 DETR.decoder_ffn_dim=24";

/// An RT-DETRv2, or else a D-FINE, in its place. It has more queries than cells, so that rounding
/// does not decide which are chosen.
fn rtdetr(is_dfine: bool) -> String {
    let (model, decoder, criterion, losses) = match is_dfine {
        true => ("DFINE", "DFINETransformer", "DFINECriterion", "mal,boxes,local"),
        false => ("RTDETR", "RTDETRTransformerv2", "RTDETRCriterionv2", "vfl,boxes"),
    };
    let block = |block: &str, words: &str| {
        Vec::from_iter(words.split(' ').map(|word| format!("{block}.{word}"))).join(" ")
    };
    let small = "hidden_dim=16 nhead=2 dim_feedforward=24";
    [
        format!(
            "-u model={model} criterion={criterion} postprocessor=PostProcessor clip_max_norm=0.1"
        ),
        block(model, &format!("backbone=TinyNet encoder=HybridEncoder decoder={decoder}")),
        block("HybridEncoder", &format!("{small} depth_mult=0.34")),
        block(decoder, &format!("{small} num_layers=2 num_points=2 num_denoising=6")),
        block(criterion, &format!("matcher=HungarianMatcher losses=[{losses}]")),
        block(
            &format!("{criterion}.weight_dict"),
            "loss_vfl=1 loss_mal=1 loss_bbox=5 loss_giou=2 loss_fgl=0.15 loss_ddf=1.5",
        ),
    ]
    .join(" ")
}

fn assert_three_steps_follow_the_cpu(model: &str) {
    let folder = tempdir().unwrap();
    let run = |name: &str, words: &str| {
        succeeded(train(folder.path(), name, &format!("{model} {words}")).output());
        folder.path().join(name)
    };
    let cpu = run("cpu", "-d cpu");
    assert_alike(&run("exact", "allow_tf32=false -d auto"), &cpu, 1e-3);
    assert_losses_alike(&run("bf16", "-d auto --use-amp"), &cpu, 5e-2);
}

#[test]
#[ignore = "needs a GPU"]
fn three_steps_of_a_detr_follow_the_cpu() {
    assert_three_steps_follow_the_cpu(DETR);
}

#[test]
#[ignore = "needs a GPU"]
fn three_steps_of_an_rtdetr_and_of_a_dfine_follow_the_cpu() {
    [false, true]
        .into_iter()
        .for_each(|is_dfine| assert_three_steps_follow_the_cpu(&rtdetr(is_dfine)));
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
            let said = succeeded(command.arg("--use-amp").env("RAILKIT_CUDNN", cudnn).output());
            assert_eq!(said.contains("cuDNN 9."), cudnn == "1", "{said}");
            assert!(!said.contains("without CUDA graphs"), "{said}");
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

/// The waits, single launches and replays of two more steps, after `settled` steps.
fn events_of_two_steps(model: &str, settled: usize) -> [usize; 3] {
    let folder = emulated_folder();
    let [short, long] = [settled, settled + 2].map(|steps| {
        let (run, log) = (format!("run{steps}"), folder.path().join(format!("log{steps}")));
        let words = format!(
            "{model} -d cuda --use-amp --epochs 1 -u print_freq=100 train_dataloader.dataset.images={}",
            4 * steps
        );
        succeeded(train(folder.path(), &run, &words).env("RAILKIT_EMULATION_LOG", &log).output());
        let log = fs::read_to_string(log).unwrap();
        ["wait", "launch", "replay"].map(|event| log.lines().filter(|line| *line == event).count())
    });
    [0, 1, 2].map(|event| long[event] - short[event])
}

#[test]
#[ignore = "needs a GPU"]
fn emulated_steps_neither_wait_nor_launch_their_kernels_one_by_one() {
    let events @ [waits, launches, replays] = events_of_two_steps("", 3);
    // Each step replays its two passes, and launches the loss's four kernels and the update's three.
    assert!(waits == 0 && launches == 2 * 7 && replays >= 2 * 2, "{events:?}");
}

#[test]
#[ignore = "needs a GPU"]
fn emulated_transformer_steps_wait_once_and_are_replayed() {
    let events @ [waits, launches, replays] = events_of_two_steps(&rtdetr(true), 3);
    assert!(waits == 2 && launches <= 2 * 15 && replays >= 2 * 10, "{events:?}");
}

#[test]
#[ignore = "needs a GPU"]
fn emulated_shortcomings_of_a_gpu_are_explained() {
    let folder = emulated_folder();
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

    let faults = [
        ("RAILKIT_EMULATION_DRIVER", "11070", "supports CUDA 11.7"),
        ("RAILKIT_EMULATION_CAPABILITY", "70", "compute capability 7.0"),
        ("RAILKIT_EMULATION_START_ERROR", "803", "SYSTEM_DRIVER_MISMATCH"),
    ];
    for (variable, value, cause) in faults {
        let run = |words| train(folder.path(), variable, words).env(variable, value).output();
        assert!(failed(run("-d cuda")).contains(cause));
        let warning = succeeded(run("-d auto"));
        assert!(warning.contains(cause) && warning.contains("using the CPU"), "{warning}");
        let mut in_a_job = rank(folder.path(), "1", "-d auto");
        assert!(failed(in_a_job.env(variable, value).output()).contains(cause));
    }
}

#[test]
#[ignore = "needs a GPU"]
fn emulated_t4_with_a_broken_cudnn_and_no_graphs_still_trains() {
    let folder = emulated_folder();
    // cuDNN's main file, without its parts.
    let wheel = "lib/python3/site-packages/nvidia/cudnn/lib";
    let (whole, broken) =
        (Path::new(&std::env::var("VIRTUAL_ENV").unwrap()).join(wheel), folder.path().join(wheel));
    fs::create_dir_all(&broken).unwrap();
    fs::copy(whole.join("libcudnn.so.9"), broken.join("libcudnn.so.9")).unwrap();

    let mut command = train(folder.path(), "t4", "-d auto --use-amp");
    command.env("VIRTUAL_ENV", folder.path()).env_remove("RAILKIT_CUDNN");
    command.envs([("RAILKIT_EMULATION_CAPABILITY", "75"), ("RAILKIT_EMULATION_NO_GRAPHS", "1")]);
    let said = succeeded(command.output());
    for part in [
        "cuda:0 (emulated), f32",
        "this GPU has no bf16",
        "libcudnn_graph.so.9",
        "without CUDA graphs",
    ] {
        assert!(said.contains(part), "{part}: {said}");
    }
    succeeded(train(folder.path(), "cpu", "-d cpu").output());
    assert_alike(&folder.path().join("t4"), &folder.path().join("cpu"), 1e-3);
}

/// One of two ranks, as pods are started. They may share a GPU, which NCCL allows if it takes them
/// for two machines.
fn rank(folder: &Path, rank: &str, words: &str) -> Command {
    let mut command = train(folder, "two", words);
    command.envs([("RANK", rank), ("WORLD_SIZE", "2")]);
    if Device::cuda_count().unwrap() == 1 {
        command.envs([("NCCL_HOSTID", rank), ("NCCL_SOCKET_IFNAME", "lo")]);
    }
    command
}

#[test]
#[ignore = "needs a GPU and NCCL"]
fn two_ranks_follow_one_cpu() {
    for model in ["", DETR, &rtdetr(false), &rtdetr(true)] {
        let (folder, words) =
            (tempdir().unwrap(), format!("{model} -u allow_tf32=false sync_bn=true"));
        succeeded(train(folder.path(), "one", &format!("{words} -d cpu")).output());
        let ranks = ["0", "1"].map(|own| {
            let mut command = rank(folder.path(), own, &format!("{words} -d cuda"));
            command.env("RAILKIT_EMULATION_DEVICES", "1").spawn().unwrap()
        });
        let said = ranks.map(|rank| succeeded(rank.wait_with_output()));
        assert!(said[0].contains("WORLD_SIZE announces 2 ranks"), "{said:?}");
        assert_alike(&folder.path().join("two"), &folder.path().join("one"), 1e-3);
    }
}

/// Between the GPUs of one machine, NCCL may not notice a death; the launcher does.
#[test]
#[ignore = "needs a GPU and NCCL"]
fn a_rank_does_not_wait_for_one_that_was_killed_on_another_machine() {
    let folder = tempdir().unwrap();
    let [mut first, mut second] = ["0", "1"].map(|own| {
        let mut command = rank(folder.path(), own, "-d cuda --epochs 100000");
        command.envs([("NCCL_HOSTID", own), ("NCCL_SOCKET_IFNAME", "lo")]).spawn().unwrap()
    });
    while !folder.path().join("two/checkpoints").exists() && first.try_wait().unwrap().is_none() {
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    second.kill().unwrap();
    second.wait().unwrap();
    let error = failed(first.wait_with_output());
    assert!(error.contains("NCCL failed") && error.contains("remote process exited"), "{error}");
}

#[test]
#[ignore = "needs a GPU and NCCL"]
fn a_rank_that_hangs_ends_the_job_after_the_time_limit() {
    let folder = tempdir().unwrap();
    let [mut first, mut second] = ["0", "1"].map(|own| {
        rank(folder.path(), own, "-d cuda --epochs 100000 -u dist_timeout=10").spawn().unwrap()
    });
    while !folder.path().join("two/checkpoints").exists() && first.try_wait().unwrap().is_none() {
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    Command::new("sh").args(["-c", &format!("kill -s STOP {}", second.id())]).status().unwrap();
    let output = first.wait_with_output();
    second.kill().unwrap();
    second.wait().unwrap();
    let error = failed(output);
    assert!(error.contains("has not answered for 10 s"), "{error}");
    assert!(folder.path().join("two/checkpoints").exists(), "{error}");
}

#[test]
#[ignore = "needs a GPU and NCCL"]
fn emulated_ranks_learn_why_another_failed_and_end_even_if_nccl_does_not() {
    let first_error = |own: &[(&str, &str)], other: (&str, &str)| {
        let folder = emulated_folder();
        let start = |number| rank(folder.path(), number, "-d cuda --image-size 256");
        let first = start("0").envs(own.iter().copied()).spawn().unwrap();
        failed(start("1").env(other.0, other.1).output());
        failed(first.wait_with_output())
    };
    let crowded = ("RAILKIT_EMULATION_MEMORY_HELD", "1071741824");
    let error = first_error(&[], crowded);
    assert!(error.contains("rank 1 failed") && error.contains("out of memory"), "{error}");
    let error = first_error(&[], ("RAILKIT_EMULATION_JOIN_FAILS", "1"));
    assert!(error.contains("rank 1 failed") && error.contains("connecting the ranks"), "{error}");
    let error = first_error(&[("RAILKIT_EMULATION_ABORT_HANGS", "1")], crowded);
    assert!(error.contains("NCCL did not stop"), "{error}");
}
