//! Data-parallel speed on CPUs, in seconds per image: the real binary under `mpirun`, training
//! CenterNet on ResNet-18 in f32 with one thread and 8 images a rank.
//!
//! Our steps include drawing and augmenting the images. The peer's batch is prepared once.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::process::{self, Conditions, Malloc};
use super::results::Timings;
use super::table::Baseline;

const RECIPE: &str = "xtask/peers/distributed.yml";
const IMAGES_PER_RANK: u32 = 8;
const WARM_STEPS: usize = 2;
const POLL: Duration = Duration::from_millis(4);

pub fn has_mpirun() -> bool {
    Command::new("mpirun").arg("--version").output().is_ok()
}

pub fn run(
    conditions: &Conditions,
    rounds: u32,
    railkit: &Path,
    baseline: Baseline,
) -> Result<(Timings, Option<Timings>)> {
    let mut two = Timings::default();
    let mut one = Timings { variant: "one rank of ours".into(), ..Timings::default() };
    let mut peers = Malloc::BOTH.map(|malloc| (malloc, [Timings::default(), Timings::default()]));
    for _ in 0..rounds {
        two.add(ours(conditions, railkit, 2)?, None);
        match baseline {
            Baseline::OneRank => one.add(ours(conditions, railkit, 1)?, None),
            Baseline::Ddp => {
                for (malloc, timings) in &mut peers {
                    for (ranks, timings) in (1..).zip(timings) {
                        timings.add(peer(conditions, *malloc, ranks)?, None);
                    }
                }
            }
        }
    }
    let ran = peers.into_iter().filter(|(_, [_, two])| !two.seconds.is_empty());
    let fastest = ran.min_by(|(_, [_, a]), (_, [_, b])| a.median().total_cmp(&b.median()));
    let ddp = fastest.map(|(malloc, [one, two])| {
        let variant = format!("DDP on gloo, {:.2}x its one rank", one.median() / two.median());
        Timings { variant: malloc.label(&variant), ..two }
    });
    Ok((two, if let Baseline::OneRank = baseline { Some(one) } else { ddp }))
}

/// A run's rows hold no times, so that runs can be compared; steps are timed as the rows appear.
fn ours(conditions: &Conditions, railkit: &Path, ranks: u32) -> Result<Vec<f64>> {
    let folder = tempfile::tempdir()?;
    let run = folder.path().join("run");
    let mut command = conditions.command("mpirun");
    command.args(["--allow-run-as-root", "--mca", "oob_tcp_if_include", "lo"]);
    // Without the binding, a lone rank's reader would have a core to itself.
    command.args(["--bind-to", "core", "-n", &ranks.to_string()]).arg(railkit);
    command.args(["train", "-c", RECIPE, "-d", "cpu", "--threads", "1", "--output-dir"]).arg(&run);

    let training = thread::spawn(move || process::measure(&mut command));
    let mut appeared = Vec::new();
    while !training.is_finished() {
        let rows = fs::read_to_string(run.join("metrics.jsonl")).unwrap_or_default();
        appeared.resize(rows.lines().count().max(appeared.len()), Instant::now());
        thread::sleep(POLL);
    }
    training.join().ok().context("the run could not be watched")??;
    let per_image =
        |pair: &[Instant]| (pair[1] - pair[0]).as_secs_f64() / f64::from(IMAGES_PER_RANK * ranks);
    let seconds: Vec<_> = appeared.windows(2).skip(WARM_STEPS).map(per_image).collect();
    ensure!(!seconds.is_empty() && !seconds.contains(&0.0), "rows did not appear step by step");
    Ok(seconds)
}

/// Empty without a Python.
fn peer(conditions: &Conditions, malloc: Malloc, ranks: u32) -> Result<Vec<f64>> {
    let Some(mut command) = conditions.peer("bench_distributed.py", malloc) else {
        return Ok(Vec::new());
    };
    let finished = process::measure(command.arg(ranks.to_string()))?;
    Ok(finished.timings()?.into_values().flatten().collect())
}
