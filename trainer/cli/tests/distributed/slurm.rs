//! The manual's batch script under a Slurm of one node. `cargo xtask slurm` runs this test within
//! a private network, where Slurm needs no keys.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use crate::agreement::ROUNDING;
use crate::project::{Project, require_sandbox, shell};

const CONFIG: &str = "\
ClusterName=test
SlurmctldHost=login
AuthType=auth/none
CredType=cred/none
AuthInfo=cred_expire=10
SchedulerParameters=sched_interval=2
SlurmdLogFile=/run/slurmd.log
ProctrackType=proctrack/linuxproc
StateSaveLocation=/run/slurm-state
SlurmdSpoolDir=/run/slurm-spool
SlurmdParameters=config_overrides
NodeName=login CPUs=2
PartitionName=all Nodes=login Default=YES
";
/// With the weights held still, a step's loss is a fingerprint of that step's samples.
const STILL: &str = "-u optimizer.lr=0 checkpoint_freq=0 eval_freq=100000";

/// The script with a small recipe, changed for CPUs as the manual says.
fn batch_script(epochs: usize) -> String {
    let manual = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/distributed.md");
    let manual = fs::read_to_string(manual).unwrap();
    let script = manual.split("```sh\n").find(|block| block.contains("#SBATCH")).unwrap();
    let changes = [
        ("#SBATCH --gpus-per-node=8\n", ""),
        ("srun ", "srun --mpi=pmix "),
        ("-d cuda --use-amp", &format!("-d cpu --epochs {epochs} {STILL}")),
        ("-c centernet_r50 --data /data/coco", "-c job.yml"),
        ("/scratch/run", "run"),
        ("total_batch_size=512", "total_batch_size=8"),
    ];
    changes.iter().fold(script.split("```").next().unwrap().into(), |script: String, (from, to)| {
        assert!(script.contains(from), "{from}");
        script.replacen(from, to, 1)
    })
}

#[test]
#[ignore = "run by `cargo xtask slurm`"]
fn the_batch_script_saves_before_its_limit_requeues_and_goes_on() {
    const EPOCHS: usize = 100_000;
    require_sandbox();
    let project = Project::new(200, 3);
    fs::write(project.path("slurm.conf"), CONFIG).unwrap();
    fs::write(project.path("job.sh"), batch_script(EPOCHS)).unwrap();
    let binaries = Path::new(env!("CARGO_BIN_EXE_railkit")).parent().unwrap().display();
    let folder = project.path("");
    let slurm = |words: &str| {
        let variables = format!("SLURM_CONF=$PWD/slurm.conf PATH='{binaries}':$PATH:/usr/sbin");
        shell(&format!("cd '{}'; export {variables}; {words}", folder.display()))
    };
    let log = || fs::read_to_string(project.path("job.log")).unwrap_or_default();
    let await_that = |what: &str, holds: &dyn Fn() -> bool| {
        let started = Instant::now();
        while !holds() {
            assert!(
                started.elapsed().as_secs() < 150,
                "no {what}: {}",
                slurm("squeue; tail -n 20 job.log /run/slurmd.log")
            );
            std::thread::sleep(Duration::from_millis(200));
        }
    };
    let job = || slurm("scontrol show job 1");
    let steps = || project.column("run", "train", "step").len();

    // The daemons end with the sandbox.
    slurm("mkdir /run/slurm-state /run/slurm-spool; slurmctld; slurmd");
    await_that("idle node", &|| slurm("sinfo || true").contains("idle"));
    slurm("sbatch --nodes=1 --ntasks-per-node=2 --cpus-per-task=1 --time=4 -o job.log job.sh");
    await_that("steps", &|| steps() >= 30);
    // Slurm sends the signal at its next look at the limits.
    slurm("scontrol update job=1 TimeLimit=2");
    await_that("requeue", &|| job().contains("Restarts=1") && job().contains("PENDING"));
    let saved = steps();
    slurm("scontrol update job=1 TimeLimit=60");
    await_that("further steps", &|| steps() >= saved + 10);
    assert!(log().contains(&format!("resuming after step {saved}")), "{}", log());

    slurm("scancel 1");
    await_that("end", &|| job().contains("JobState=CANCELLED"));
    assert!(job().contains("Restarts=1"), "a cancelled job must not come back: {}", job());

    let epochs = (saved + 10).div_ceil(25);
    project.train(1, "unbroken", &format!("--epochs {epochs} {STILL}"));
    let [ours, theirs] = ["run", "unbroken"].map(|run| project.column(run, "train", "loss"));
    assert!(ours.iter().zip(theirs).all(|(a, b)| (a - b).abs() < ROUNDING * b));
}
