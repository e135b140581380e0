use railkit_config::{Dialect, Error, Loader};
use serde_json::{Value, json};

use crate::{assert_mentions, with_files};

fn loader(main: &str, overrides: &[&str]) -> Loader {
    let loader = with_files(&[
        ("train.yaml", main),
        ("db/a.yaml", "size: 1"),
        ("db/b.yaml", "size: 2"),
        (
            "hydra/default.yaml",
            "defaults: [{override job_logging: disabled}, {override hydra_logging: colorlog}]
run: {dir: '${logs}/${hydra.job.name}'}
sweep: {subdir: '${unknown:1}'}",
        ),
        ("hydra/output/flat.yaml", "# @package hydra\nrun: {dir: flat}"),
        ("hydra/launcher/gpu.yaml", "defaults: [submitit_slurm]\ngpus: 2"),
    ]);
    loader.overrides(overrides.to_vec())
}

fn load(main: &str, overrides: &[&str]) -> Result<Value, Error> {
    Ok(loader(main, overrides).load("builtin:train.yaml")?.to_value())
}

#[test]
fn the_hydra_group_is_left_out() {
    let main = "defaults: [_self_, {hydra: default}, {override hydra/launcher: gpu}]\nlr: 0.1";
    assert_eq!(load(main, &[]).unwrap(), json!({"lr": 0.1}));
}

#[test]
fn the_hydra_resolver_reads_the_block_and_the_launch() {
    let cwd = std::env::current_dir().unwrap();
    for (defaults, key, overrides, expected) in [
        ("_self_", "runtime.cwd", &[][..], json!(cwd)),
        ("{hydra: default}", "runtime.output_dir", &[], json!(cwd.join("logs/train"))),
        ("{hydra: default}", "run.dir", &["hydra.job.name=mine"], json!("logs/mine")),
        ("{override hydra/output: flat}", "run.dir", &[], json!("flat")),
        ("_self_", "run.dir", &["hydra/output=flat"], json!("flat")),
        ("{override hydra/launcher: gpu}", "launcher.gpus", &[], json!(2)),
        ("{db: a}", "runtime.choices.db", &["db=b"], json!("b")),
        ("{db: a}", "job.override_dirname", &["logs=x", "db=b"], json!("db=b,logs=x")),
        ("_self_", "job.config_name", &[], json!("train")),
        ("_self_", "job.num", &[], json!(null)),
    ] {
        let main = format!("defaults: [{defaults}]\nlogs: logs\nvalue: ${{hydra:{key}}}");
        assert_eq!(load(&main, overrides).unwrap()["value"], expected, "{key}");
    }
}

#[test]
fn one_load_has_one_time_and_needs_no_defaults_list() {
    let main =
        "a: ${now:%H:%M:%S.%f}\nb: ${now:%H:%M:%S.%f}\nday: ${now:%Y-%m-%d}\ndir: ${hydra:run.dir}";
    let before = jiff::ZonedDateTime::now().date();
    let config = Loader::new().load_str(main).unwrap();
    assert_eq!(config.dialect(), Dialect::Hydra);
    let [a, b, day, dir] = ["a", "b", "day", "dir"].map(|key| config.get::<String>(key).unwrap());
    assert_eq!(a, b);
    assert!((before..=jiff::ZonedDateTime::now().date()).contains(&day.parse().unwrap()));
    assert_eq!(dir, format!("outputs/{day}/{}", a[..8].replace(':', "-")));
}

#[test]
fn what_cannot_be_known_is_an_error() {
    for (value, part) in [
        ("${hydra:runtime.cdw}", "did you mean `cwd`?"),
        ("${python_version:minor}", "no Python"),
        ("${now:%Y,%m}", "one pattern"),
    ] {
        assert_mentions(load(&format!("defaults: []\na: {value}"), &[]).unwrap_err(), &[part]);
    }
}

#[test]
fn an_override_that_nothing_reads_is_not_dropped() {
    let main = "defaults: [{optional db: a}]\nname: ${hydra:job.name}";
    for word in ["hydra.run.dir=out", "hydra/job_logging=disabled", "db=c"] {
        assert_mentions(load(main, &[word]).unwrap_err(), &["has no effect"]);
        let shown = loader(main, &[word]).skip_validation().load("builtin:train.yaml").unwrap();
        assert_mentions(&shown.warnings()[0], &["has no effect"]);
    }
}
