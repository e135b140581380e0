//! The real binary, stopped by real signals.
#![cfg(unix)]

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};

use crate::binary::{fails, railkit, succeeds};

/// Three epochs of five batches in three steps, with a warm-up that outlasts the first.
const RUN: &str = "train -c shapes -d cpu --epochs 3 --image-size 32x32 --batch-size 2 -r -u \
    TinyNet.width=8 CenterNet.neck=16 train_dataloader.dataset.images=10 \
    val_dataloader.dataset.images=2 accum_grad_iters=2 use_ema=true print_freq=1 \
    checkpoint_steps=2 lr_warmup_scheduler.warmup_duration=5";

fn into(run: &str) -> Vec<&str> {
    RUN.split(' ').chain(["--output-dir", run]).collect()
}

/// Resumes `broken`, and sends it `signal` once it has reported `steps` more steps.
fn signalled(here: &Path, signal: &str, steps: usize) -> ExitStatus {
    let mut command = railkit(here, &into("broken"));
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
    for (signal, steps, code) in [("KILL", 1, None), ("TERM", 1, Some(130)), ("KILL", 3, None)] {
        let status = signalled(here, signal, steps);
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
