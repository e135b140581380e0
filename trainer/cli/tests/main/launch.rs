//! Launches that this build cannot serve. The real jobs are in `tests/distributed`.

use crate::binary::railkit;

fn refusal(environment: &[(&str, &str)], more: &[&str]) -> String {
    let folder = tempfile::tempdir().unwrap();
    let words = [&["train", "-c", "shapes", "-d", "cpu", "--output-dir", "run"], more].concat();
    let output = railkit(folder.path(), &words).envs(environment.iter().copied()).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(!folder.path().join("run").exists());
    String::from_utf8(output.stderr).unwrap()
}

#[test]
#[cfg(not(feature = "mpi"))]
fn one_of_several_ranks_names_the_missing_feature() {
    let mpirun = [("OMPI_COMM_WORLD_RANK", "1"), ("OMPI_COMM_WORLD_SIZE", "2")];
    let srun = [("SLURM_PROCID", "0"), ("SLURM_STEP_NUM_TASKS", "2")];
    for environment in [mpirun, srun] {
        let error = refusal(&environment, &[]);
        assert!(error.contains("one of 2 ranks") && error.contains("--features mpi"), "{error}");
    }
}

#[test]
fn torchrun_on_cpus_is_pointed_to_mpirun() {
    let error = refusal(&[("RANK", "0"), ("WORLD_SIZE", "2")], &[]);
    assert!(error.contains("feature `mpi` through `mpirun`"), "{error}");
}

#[test]
fn a_world_size_that_was_not_started_is_refused() {
    let error = refusal(&[], &["-u", "world_size=8"]);
    assert!(error.contains("`world_size: 8`"), "{error}");
}
