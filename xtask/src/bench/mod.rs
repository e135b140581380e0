//! `cargo xtask bench`: our side and the Python peers on the same cores, in one run.

pub mod chart;
mod distributed;
mod process;
mod results;
mod rounds;
mod table;
mod training;

use std::fs;
use std::path::{self, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::{python, workspace};
use process::Conditions;
use results::Row;
use table::Baseline;
use table::{BENCHMARKS, Benchmark, Work};

#[derive(clap::Args)]
pub struct Args {
    /// Benchmarks or groups of them, such as `config`; all if none is named
    names: Vec<String>,
    /// Write rows of {name, ours, peer, ratio, ...}, with times in seconds
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// How often the two sides take turns
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// Hold both sides to the first N cores
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    threads: Option<u32>,
    /// Hold both sides to AVX2
    #[arg(long)]
    avx2: bool,
    /// Run our side alone
    #[arg(long)]
    no_peers: bool,
    /// The folder that holds `corpus/` and `data/` [default: RAILKIT_SHARED, or ../shared]
    #[arg(long, value_name = "DIR")]
    shared: Option<PathBuf>,
    /// Print the names and run nothing
    #[arg(long)]
    list: bool,
}

pub fn run(args: Args) -> Result<()> {
    let chosen = choose(&args.names)?;
    if args.list {
        chosen.iter().for_each(|benchmark| println!("{}", benchmark.name));
        return Ok(());
    }
    let conditions = args.conditions(&chosen)?;
    let (mut rows, mut failed) = (Vec::new(), Vec::new());
    // Written now and after each benchmark, so that a bad path or a crash loses no measurement.
    let save = |rows: &[Row]| {
        let Some(path) = &args.json else { return Ok(()) };
        let text = format!("{:#}\n", Value::from_iter(rows.iter().map(Row::json)));
        fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))
    };
    save(&rows)?;
    for benchmark in chosen {
        if benchmark.needs_shared && !conditions.shared.is_dir() {
            let message = format!("{} needs {}", benchmark.name, conditions.shared.display());
            eprintln!("skipped: {message}; name the folder with --shared");
            continue;
        }
        if matches!(benchmark.work, Work::Distributed(_)) && !distributed::has_mpirun() {
            eprintln!("skipped: {} needs Open MPI; see docs/distributed.md", benchmark.name);
            continue;
        }
        if benchmark.name.ends_with("bf16") && !conditions.has_bf16() {
            eprintln!("skipped: {} needs a processor with bf16 instructions", benchmark.name);
            continue;
        }
        eprintln!("running {}", benchmark.name);
        match measure(benchmark, &conditions, args.rounds) {
            Ok(row) => rows.extend(row.inspect(|row| eprintln!("{}", row.line()))),
            Err(error) => {
                eprintln!("error: {}: {error:#}", benchmark.name);
                failed.push(benchmark.name);
            }
        }
        save(&rows)?;
    }
    if !rows.is_empty() {
        println!("\n{}", Row::heading());
        rows.iter().for_each(|row| println!("{}", row.line()));
    }
    ensure!(failed.is_empty(), "these did not run: {}", failed.join(", "));
    Ok(())
}

fn choose(names: &[String]) -> Result<Vec<&'static Benchmark>> {
    for name in names {
        let known = BENCHMARKS.iter().map(|benchmark| benchmark.name).collect::<Vec<_>>();
        ensure!(
            BENCHMARKS.iter().any(|benchmark| benchmark.answers_to(name)),
            "there is no benchmark `{name}`; there are {}",
            known.join(", ")
        );
    }
    let is_named = |benchmark: &Benchmark| names.iter().any(|name| benchmark.answers_to(name));
    Ok(BENCHMARKS.iter().filter(|benchmark| names.is_empty() || is_named(benchmark)).collect())
}

impl Args {
    fn conditions(&self, chosen: &[&Benchmark]) -> Result<Conditions> {
        let shared = self.shared.clone().or(std::env::var_os("RAILKIT_SHARED").map(PathBuf::from));
        let shared = path::absolute(shared.unwrap_or(workspace::root().join("../shared")))?;
        let has_peer = |benchmark: &&Benchmark| {
            matches!(
                benchmark.work,
                Work::Training
                    | Work::Timed { .. }
                    | Work::Distributed(Baseline::Ddp)
                    | Work::Criterion { peer: Some(_), .. }
            )
        };
        let python = (!self.no_peers && chosen.iter().any(has_peer)).then(python::interpreter);
        let python = python.and_then(|python| {
            python.inspect_err(|error| eprintln!("running our side alone: {error:#}")).ok()
        });
        Ok(Conditions { shared, python, threads: self.threads, avx2: self.avx2 })
    }
}

fn measure(
    benchmark: &'static Benchmark,
    conditions: &Conditions,
    rounds: u32,
) -> Result<Option<Row>> {
    let build_bench = |bench| build(&["--bench", bench], bench);
    // Naming a bench target gives the binary the benchmarks' features too.
    let build_railkit =
        |features| build(&["--bin=railkit", "--bench=config", "--features", features], "railkit");
    let (ours, peer) = match benchmark.work {
        Work::Criterion { target, id, peer } => {
            let program = build_bench(target)?;
            rounds::run(
                conditions,
                rounds,
                |into| rounds::criterion(conditions, &program, id, into),
                peer,
            )?
        }
        Work::Timed { target, peer } => {
            let program = build_bench(target)?;
            let ours = |into: &mut results::Timings| {
                let finished = process::measure(conditions.command(&program).arg(peer.case))?;
                into.add(serde_json::from_str::<Vec<f64>>(&finished.stdout)?, finished.peak_bytes);
                Ok(())
            };
            rounds::run(conditions, rounds, ours, Some(peer))?
        }
        Work::Training => training::run(conditions, &build_railkit("")?)?,
        Work::Distributed(baseline) => {
            distributed::run(conditions, rounds, &build_railkit("railkit/mpi")?, baseline)?
        }
        Work::Printout(target) => {
            workspace::run(conditions.command(build_bench(target)?).arg("--bench"))?;
            return Ok(None);
        }
    };
    Ok(Some(Row { benchmark, ours, peer }))
}

/// Builds, and returns the program of the target `name`.
fn build(words: &[&str], name: &str) -> Result<PathBuf> {
    // With the whole workspace chosen, all targets share one build of their dependencies.
    let mut cargo = workspace::cargo(&[&["build", "--release", "--workspace"], words].concat());
    workspace::programs(cargo.arg("--quiet"))?(name)
}
