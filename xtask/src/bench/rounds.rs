//! Runs a benchmark and its peer in turns, so that both meet the same noise.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::Value;

use super::process::{self, Conditions, Malloc};
use super::results::Timings;
use super::table::Peer;

/// How to start one of the peer's processes.
#[derive(Clone, Copy)]
struct Setup {
    malloc: Malloc,
    variant: Option<&'static str>,
}

/// By the names that the peer gives them.
type Timed = BTreeMap<String, (Setup, Timings)>;

/// Our timings, and those of the peer's fastest variant.
pub fn run(
    conditions: &Conditions,
    rounds: u32,
    time_ours: impl Fn(&mut Timings) -> Result<()>,
    peer: Option<Peer>,
) -> Result<(Timings, Option<Timings>)> {
    let (mut ours, mut timed) = (Timings::default(), Timed::new());
    for _ in 0..rounds {
        time_ours(&mut ours)?;
        let Some(peer) = peer.filter(|_| conditions.python.is_some()) else { continue };
        if let Some(&(setup, _)) = fastest(&timed) {
            time_peer(conditions, peer, setup, &mut timed)?;
            continue;
        }
        let mut variants = peer.variants.iter().copied();
        let variant = variants.next();
        for malloc in Malloc::BOTH {
            time_peer(conditions, peer, Setup { malloc, variant }, &mut timed)?;
        }
        let none = || format!("bench_{}.py timed no variant", peer.script);
        let malloc = fastest(&timed).with_context(none)?.0.malloc;
        for variant in variants.map(Some) {
            time_peer(conditions, peer, Setup { malloc, variant }, &mut timed)?;
        }
    }
    let leanest_bytes = timed.values().filter_map(|(_, timings)| timings.peak_bytes).min();
    Ok((ours, fastest(&timed).map(|(_, timings)| Timings { leanest_bytes, ..timings.clone() })))
}

fn time_peer(conditions: &Conditions, peer: Peer, setup: Setup, into: &mut Timed) -> Result<()> {
    let script = format!("bench_{}.py", peer.script);
    let Some(mut command) = conditions.peer(&script, setup.malloc) else { return Ok(()) };
    let finished = process::measure(command.arg(peer.case).args(setup.variant))?;
    for (name, seconds) in finished.timings()? {
        let variant = setup.malloc.label(&name);
        if seconds.is_empty() {
            eprintln!("  {variant}: did not run");
            continue;
        }
        let empty = Timings { variant: variant.clone(), ..Timings::default() };
        let (_, timings) = into.entry(variant).or_insert((setup, empty));
        timings.add(seconds, finished.peak_bytes);
        eprintln!("  {} {}", timings.cell(), timings.variant);
    }
    Ok(())
}

fn fastest(timed: &Timed) -> Option<&(Setup, Timings)> {
    timed.values().min_by(|(_, a), (_, b)| a.median().total_cmp(&b.median()))
}

pub fn criterion(
    conditions: &Conditions,
    program: &Path,
    id: &str,
    into: &mut Timings,
) -> Result<()> {
    let home = tempfile::tempdir()?;
    let mut command = conditions.command(program);
    command.env("CRITERION_HOME", home.path()).args(["--bench", "--noplot", "--exact", id]);
    command.args([
        "--warm-up-time=1",
        "--measurement-time=2",
        "--sample-size=10",
        "--nresamples=1001",
    ]);
    let finished = process::measure(&mut command)?;

    let samples = find_samples(home.path());
    let samples =
        samples.with_context(|| format!("{} has no benchmark `{id}`", program.display()))?;
    let samples: Value = serde_json::from_slice(&fs::read(samples)?)?;
    let column = |name: &str| serde_json::from_value::<Vec<f64>>(samples[name].clone());
    let batches = column("times")?.into_iter().zip(column("iters")?);
    into.add(batches.map(|(nanoseconds, count)| nanoseconds / count / 1e9), finished.peak_bytes);
    Ok(())
}

/// Criterion names the folder after the id, by rules of its own.
fn find_samples(folder: &Path) -> Option<PathBuf> {
    let file = folder.join("new/sample.json");
    if file.is_file() {
        return Some(file);
    }
    fs::read_dir(folder).ok()?.flatten().find_map(|entry| find_samples(&entry.path()))
}
