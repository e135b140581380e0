//! Runs a criterion benchmark and its peer in turns, so that both meet the same noise.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::process::{self, Conditions, Malloc};
use super::results::Timings;
use super::table::Peer;

/// Our timings, and those of the peer's fastest variant.
pub fn run(
    conditions: &Conditions,
    rounds: u32,
    (program, id): (&Path, &str),
    peer: Option<Peer>,
) -> Result<(Timings, Option<Timings>)> {
    let mut ours = Timings::default();
    let mut variants = BTreeMap::<String, (Malloc, Timings)>::new();
    for _ in 0..rounds {
        criterion(conditions, program, id, &mut ours)?;
        let Some(Peer { script, case }) = peer else { continue };
        // The first round finds out which allocator suits the peer.
        let mallocs = fastest(&variants).map_or(Malloc::BOTH.to_vec(), |(malloc, _)| vec![*malloc]);
        for malloc in mallocs {
            let Some(mut command) = conditions.peer(&format!("bench_{script}.py"), malloc) else {
                break;
            };
            let finished = process::measure(command.arg(case))?;
            let line = finished.stdout.lines().last().unwrap_or_default();
            let timed: BTreeMap<String, Vec<f64>> = serde_json::from_str(line)
                .with_context(|| format!("bench_{script}.py printed no timings"))?;
            for (variant, seconds) in timed.into_iter().filter(|(_, seconds)| !seconds.is_empty()) {
                let variant = malloc.label(&variant);
                let empty = Timings { variant: variant.clone(), ..Timings::default() };
                variants
                    .entry(variant)
                    .or_insert((malloc, empty))
                    .1
                    .add(seconds, finished.peak_bytes);
            }
            ensure!(!variants.is_empty(), "bench_{script}.py timed no variant");
        }
    }
    Ok((ours, fastest(&variants).map(|(_, timings)| timings.clone())))
}

fn fastest(variants: &BTreeMap<String, (Malloc, Timings)>) -> Option<&(Malloc, Timings)> {
    variants.values().min_by(|(_, a), (_, b)| a.median().total_cmp(&b.median()))
}

fn criterion(conditions: &Conditions, program: &Path, id: &str, into: &mut Timings) -> Result<()> {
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
