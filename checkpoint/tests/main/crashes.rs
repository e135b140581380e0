//! A writer in a child process that is killed, or whose disk fills up.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, thread};

use railkit_checkpoint::{DType, Retention, State, Store, Tensor, Weights, newest_intact};

use crate::listing;

/// Set in the child, which runs the same test function as its parent.
const CHILD: &str = "RAILKIT_TEST_WRITER";

fn weights(step: u64, bytes: usize) -> Weights {
    let tensor = Tensor::new(DType::U8, [bytes], &vec![step as u8; bytes]).unwrap();
    Weights {
        tensors: [("w".into(), tensor)].into(),
        metadata: [("step".into(), step.to_string())].into(),
    }
}

fn state(step: u64, bytes: usize) -> State {
    State {
        step,
        metric: None,
        files: ["model", "optimizer"].map(|name| (name.into(), weights(step, bytes))).into(),
    }
}

fn open(run: &Path) -> Store {
    Store::open(run.join("checkpoints"), Retention::last(1)).unwrap()
}

fn save(store: &mut Store, run: &Path, step: u64, bytes: usize) {
    store.save(state(step, bytes)).unwrap();
    store.export(run.join("last.safetensors"), weights(step, bytes)).unwrap();
    store.wait().unwrap();
}

fn newest(run: &Path) -> State {
    let recovery = newest_intact(run.join("checkpoints")).unwrap();
    assert!(recovery.damaged.is_empty(), "{:?}", recovery.damaged);
    recovery.state.unwrap().1
}

#[test]
fn a_writer_killed_at_any_moment_leaves_a_whole_state() {
    const BYTES: usize = 1 << 18;
    if let Some(run) = env::var_os(CHILD).map(PathBuf::from) {
        let mut store = open(&run);
        // Every step is saved twice, to be killed while replacing a state too.
        for step in (newest(&run).step..).flat_map(|step| [step, step + 1]).take(10_000) {
            save(&mut store, &run, step, BYTES);
            println!("\nsaved {step}");
        }
        return;
    }
    let run = tempfile::tempdir().unwrap();
    let run = run.path();
    save(&mut open(run), run, 0, BYTES);
    for round in 0..30u64 {
        let mut child = Command::new(env::current_exe().unwrap())
            .args([
                "--exact",
                "--nocapture",
                "crashes::a_writer_killed_at_any_moment_leaves_a_whole_state",
            ])
            .env(CHILD, run)
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
        let mut confirmed =
            lines.filter_map(|line| line.strip_prefix("saved ")?.parse::<u64>().ok());
        let first = confirmed.next().unwrap();
        thread::sleep(Duration::from_micros(round * 7919 % 20_000));
        child.kill().unwrap();
        child.wait().unwrap();

        let confirmed = confirmed.last().unwrap_or(first);
        let recovered = newest(run);
        assert!(recovered.step >= confirmed);
        assert_eq!(recovered, state(recovered.step, BYTES));
        let last = Weights::load(run.join("last.safetensors")).unwrap();
        assert_eq!(last, weights(last.metadata["step"].parse().unwrap(), BYTES));
    }
    save(&mut open(run), run, 99_999, BYTES);
    assert_eq!(listing(&run.join("checkpoints")), ["step-00099999"]);
    assert_eq!(listing(run), ["checkpoints", "last.safetensors"]);
}

/// A limit on file size fails a write halfway as a full disk does, and needs no privileges.
#[cfg(unix)]
#[test]
fn a_full_disk_fails_the_save_and_keeps_the_earlier_state() {
    if let Some(run) = env::var_os(CHILD).map(PathBuf::from) {
        let mut store = open(&run);
        store.save(state(2, 1 << 20)).unwrap();
        println!("{}", store.wait().unwrap_err());
        store.export(run.join("last.safetensors"), weights(2, 1 << 20)).unwrap();
        println!("{}", store.wait().unwrap_err());
        return;
    }
    let run = tempfile::tempdir().unwrap();
    let run = run.path();
    save(&mut open(run), run, 1, 100);
    let output = Command::new("sh")
        .args(["-c", r#"trap '' XFSZ; ulimit -f 64; exec "$0" "$@""#])
        .arg(env::current_exe().unwrap())
        .args([
            "--exact",
            "--nocapture",
            "crashes::a_full_disk_fails_the_save_and_keeps_the_earlier_state",
        ])
        .env(CHILD, run)
        .output()
        .unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(
        printed.contains("step-00000002: ") && printed.contains("last.safetensors: "),
        "{output:?}"
    );
    assert_eq!(newest(run), state(1, 100));
    assert_eq!(Weights::load(run.join("last.safetensors")).unwrap(), weights(1, 100));
    assert_eq!(listing(&run.join("checkpoints")), ["step-00000001"]);
    assert_eq!(listing(run), ["checkpoints", "last.safetensors"]);
}
