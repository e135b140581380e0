//! The real binary, stopped by real signals.
#![cfg(unix)]

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Command, ExitStatus, Stdio};

use crate::binary::{fails, railkit, succeeds};
use crate::project::{Project, command};

/// Three epochs of five batches in three steps, with a warm-up that outlasts the first.
const RUN: &str = "train -c shapes -d cpu --epochs 3 --image-size 32x32 --batch-size 2 -r -u \
    TinyNet.width=8 CenterNet.neck=16 train_dataloader.dataset.images=10 \
    val_dataloader.dataset.images=2 accum_grad_iters=2 use_ema=true print_freq=1 \
    checkpoint_steps=2 lr_warmup_scheduler.warmup_duration=5";

fn into(run: &str) -> Vec<&str> {
    RUN.split(' ').chain(["--output-dir", run]).collect()
}

/// Runs `command`, and sends it `signal` once it has reported `steps` steps.
pub fn signalled(mut command: Command, signal: &str, steps: usize) -> ExitStatus {
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let lines = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
    let mut reports = lines.filter(|line| line.contains("images/s"));
    reports.nth(steps - 1);
    let kill = format!("kill -{signal} {}", child.id());
    Command::new("sh").args(["-c", &kill]).status().unwrap();
    reports.for_each(drop);
    child.wait().unwrap()
}

#[test]
fn a_run_that_was_killed_and_terminated_equals_an_unbroken_one() {
    let temporary = tempfile::tempdir().unwrap();
    let here = temporary.path();
    succeeds(here, &into("unbroken"));
    // On a busy machine a run may finish before its signal arrives.
    let saving = [("TERM", 1, Some(130)), ("HUP", 1, Some(130))];
    for (signal, steps, code) in [("KILL", 1, None), saving[0], saving[1], ("KILL", 2, None)] {
        let status = signalled(railkit(here, &into("broken")), signal, steps);
        assert!(status.code() == code || status.success(), "SIG{signal}: {status}");
    }
    succeeds(here, &into("broken"));
    for file in ["model_last.safetensors", "model_best.safetensors", "metrics.jsonl"] {
        let read = |run: &str| fs::read(here.join(run).join(file)).unwrap();
        assert!(read("broken") == read("unbroken"), "{file} differs");
    }
}

#[test]
fn a_misspelt_best_metric_costs_no_epoch() {
    let temporary = tempfile::tempdir().unwrap();
    let words: Vec<_> = RUN.split(' ').chain(["best_metric=mAP"]).collect();
    let error = fails(temporary.path(), &words);
    assert!(error.contains("no metric `mAP`; it has: AP, AP50"), "{error}");
    assert!(!error.contains("images/s"), "{error}");
}

#[test]
fn folds_that_were_stopped_and_killed_equal_unbroken_ones() {
    let project = Project::new();
    project.write("d", "train", 1..18);
    let words = "-c tiny.yml --data d --folds 3 --epochs 6 -u print_freq=1 --output-dir";
    project.train(&format!("{words} whole"));
    let run = |words: &str| railkit(&project.path(""), &command(words));
    let steps = fs::read_to_string(project.path("whole/fold0/metrics.jsonl")).unwrap();
    let steps = steps.matches("\"train\"").count();
    signalled(run(&format!("{words} cv")), "KILL", 2);
    // No more than the first fold's steps are left of it, so this comes in a later one.
    let status = signalled(run("--output-dir cv -r"), "TERM", steps + 1);
    assert!(status.code() == Some(130) || status.success(), "{status}");
    project.train("-r cv");
    for fold in 0..3 {
        for file in ["model_last.safetensors", "model_best.safetensors", "metrics.jsonl"] {
            let read = |run| fs::read(project.path(&format!("{run}/fold{fold}/{file}"))).unwrap();
            assert!(read("cv") == read("whole"), "{file} of fold {fold} differs");
        }
    }
}

#[test]
fn a_run_under_nohup_outlives_its_terminal() {
    let temporary = tempfile::tempdir().unwrap();
    let mut command = Command::new("sh");
    command.args(["-c", "trap '' HUP; exec \"$0\" \"$@\"", env!("CARGO_BIN_EXE_railkit")]);
    command.args(into("run")).current_dir(&temporary);
    assert!(signalled(command, "HUP", 1).success());
}
