//! Time to accuracy: the real binary against `peers/torch_centernet.py`, on BCCD. Both sides
//! run in bf16 where the processor has it, and else in f32.
//!
//! Our time is that of the whole process, start-up and evaluation included. The peer's counts only
//! its training steps, so the ratio errs against us.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::Value;

use super::process::{self, Conditions, Malloc};
use super::results::Timings;

const EPOCHS: u32 = 12;
const RECIPE: &str = "centernet_baseline";

pub fn run(conditions: &Conditions, railkit: &Path) -> Result<(Timings, Option<Timings>)> {
    let data = conditions.shared.join("data/bccd");
    let ours = ours(conditions, railkit, &data)?;

    // One epoch of each variant picks the one that runs to the end.
    let mut trials = Vec::new();
    for variant in Malloc::BOTH.into_iter().flat_map(|malloc| [(malloc, false), (malloc, true)]) {
        match peer(conditions, &data, variant, 1) {
            Ok(Some(trial)) => trials.push((variant, trial.median())),
            Ok(None) => return Ok((ours, None)),
            Err(error) if variant.1 => eprintln!("torch.compile does not run here: {error:#}"),
            Err(error) => return Err(error),
        }
    }
    let (fastest, _) =
        trials.into_iter().min_by(|a, b| a.1.total_cmp(&b.1)).context("no peer ran")?;
    Ok((ours, peer(conditions, &data, fastest, EPOCHS)?))
}

fn ours(conditions: &Conditions, railkit: &Path, data: &Path) -> Result<Timings> {
    let folder = tempfile::tempdir()?;
    let run = folder.path().join("run");
    let mut command = conditions.command(railkit);
    command.args([
        "train",
        "-c",
        RECIPE,
        "-d",
        "cpu",
        "--use-amp",
        "--epochs",
        &EPOCHS.to_string(),
    ]);
    // The peer scores no test split either.
    command.args(["-u", "score_test_split=false"]);
    let finished = process::measure(command.arg("--data").arg(data).arg("--output-dir").arg(&run))?;
    let row = last_validation(&fs::read_to_string(run.join("metrics.jsonl"))?)?;
    let mut timings = Timings { ap: row["AP"].as_f64(), ..Timings::default() };
    timings.add([finished.seconds], finished.peak_bytes);
    Ok(timings)
}

fn peer(
    conditions: &Conditions,
    data: &Path,
    (malloc, compiled): (Malloc, bool),
    epochs: u32,
) -> Result<Option<Timings>> {
    let Some(mut command) = conditions.peer("torch_centernet.py", malloc) else { return Ok(None) };
    let precision = if conditions.has_bf16() { "bf16" } else { "f32" };
    command.arg(data).args([&epochs.to_string(), precision]).args(compiled.then_some("--compile"));
    let finished = process::measure(&mut command)?;
    let row = last_validation(&finished.stdout)?;
    let variant = malloc.label(&format!("{precision}{}", if compiled { ", compiled" } else { "" }));
    let mut timings = Timings { variant, ap: row["ap"].as_f64(), ..Timings::default() };
    timings.add([row["seconds"].as_f64().context("the peer gave no time")?], finished.peak_bytes);
    Ok(Some(timings))
}

fn last_validation(lines: &str) -> Result<Value> {
    let mut rows = lines.lines().rev().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    rows.find(|row| row["split"] == "val").context("the run was never evaluated")
}
