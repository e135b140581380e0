//! Real processes and real signals. Each test starts itself again as the process that trains.
#![cfg(unix)]

use std::io::{BufRead, BufReader, Read, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{env, io, thread};

use railkit_trainer::Signals;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tempfile::tempdir;

use crate::resuming::{fit, unbroken};
use crate::toy::*;

const FOLDER: &str = "RAILKIT_TEST_CHILD_FOLDER";
const BATCH_MARK: &str = "<batch>";

/// In the child, trains, taking one byte from standard input for each batch.
fn train_if_child() -> bool {
    let Some(folder) = env::var_os(FOLDER) else { return false };
    let mut settings = every_feature().0;
    settings.checkpoint_steps = Some(1);
    let mut data = Samples::new(8);
    data.before = Box::new(|_| {
        io::stdin().read_exact(&mut [0])?;
        Ok(writeln!(io::stdout(), "{BATCH_MARK}")?)
    });
    fit(trainer(&settings, folder.as_ref()).hook(Signals::install().unwrap()), data).unwrap();
    true
}

/// Starts the child and returns once it has begun `batches` batches, or has ended.
fn run_for(test: &str, folder: &Path, batches: usize) -> Child {
    let mut child = Command::new(env::current_exe().unwrap())
        .args(["--exact", test])
        .env(FOLDER, folder)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    allow(&mut child, batches);
    let lines = BufReader::new(child.stdout.as_mut().unwrap()).lines().map(Result::unwrap);
    lines.filter(|line| line.contains(BATCH_MARK)).take(batches).for_each(drop);
    child
}

fn allow(child: &mut Child, batches: usize) {
    // A child that needs no more batches may have gone already.
    let _ = child.stdin.as_mut().unwrap().write_all(&vec![0; batches]);
}

#[test]
fn a_run_killed_at_random_moments_equals_an_unbroken_one() {
    const TEST: &str = "killing::a_run_killed_at_random_moments_equals_an_unbroken_one";
    if train_if_child() {
        return;
    }
    let (expected, mut rng) = (unbroken(), ChaCha8Rng::seed_from_u64(9));
    for _ in 0..3 {
        let folder = tempdir().unwrap();
        for _ in 0..8 {
            let mut child = run_for(TEST, folder.path(), rng.random_range(0..12));
            thread::sleep(Duration::from_micros(1 << rng.random_range(0..15)));
            child.kill().unwrap();
            let status = child.wait().unwrap();
            assert!(status.success() || status.code().is_none(), "{status}");
        }
        assert!(run_for(TEST, folder.path(), 99).wait().unwrap().success());
        assert_same_run(folder.path(), expected.path());
    }
}

#[test]
fn sigint_and_sigterm_finish_the_step_and_save() {
    const TEST: &str = "killing::sigint_and_sigterm_finish_the_step_and_save";
    if train_if_child() {
        return;
    }
    let folder = tempdir().unwrap();
    for (signal, step) in [("INT", 1), ("TERM", 2)] {
        // The signal comes between the two batches of a step, and twice, as from `timeout`.
        let mut child = run_for(TEST, folder.path(), 1);
        let kill = format!("kill -{signal} {0} && kill -{signal} {0}", child.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
        allow(&mut child, 99);
        let _input = child.stdin.take();
        assert!(child.wait().unwrap().success());
        let last = railkit_trainer::checkpoint::Weights::load(
            folder.path().join("model_last.safetensors"),
        );
        let saved: u64 = last.unwrap().metadata["step"].parse().unwrap();
        assert!((step..12).contains(&saved), "stopped after step {saved}");
    }
    assert!(run_for(TEST, folder.path(), 99).wait().unwrap().success());
    assert_same_run(folder.path(), unbroken().path());
}
