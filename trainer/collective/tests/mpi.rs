//! The MPI backend, between real processes. Each test starts this program again under `mpirun`.
#![cfg(feature = "mpi")]

use std::process::{Command, Output};

use railkit_collective::{Job, Launch};
use railkit_kernels::Device;

/// Outside a job, runs the calling test as one and gives its output. Inside, runs `rank`.
fn job(ranks: usize, options: &[&str], rank: impl FnOnce(Job)) -> Option<Output> {
    if std::env::var_os("OMPI_COMM_WORLD_SIZE").is_some() {
        rank(Job::on_cpus(&Launch::detect().unwrap()).unwrap());
        return None;
    }
    let mut mpirun = Command::new("mpirun");
    mpirun.args([
        "--allow-run-as-root",
        "--oversubscribe",
        "--timeout",
        "60",
        "-n",
        &ranks.to_string(),
    ]);
    mpirun.args(["--mca", "oob_tcp_if_include", "lo", "--mca", "pml", "ob1"]);
    mpirun.args(["--mca", "btl", "self,tcp", "--mca", "btl_tcp_if_include", "lo"]).args(options);
    mpirun.arg(std::env::current_exe().unwrap());
    mpirun.args(["--exact", std::thread::current().name().unwrap(), "--nocapture"]);
    Some(mpirun.output().expect("mpirun is not installed"))
}

fn succeeded(output: &Output, ranks: usize) -> String {
    let stdout = String::from_utf8_lossy(&output.stdout).into_owned();
    assert!(output.status.success(), "{stdout}{}", String::from_utf8_lossy(&output.stderr));
    assert_eq!(stdout.matches("1 passed").count(), ranks, "{stdout}");
    stdout
}

#[test]
fn three_ranks_sum_broadcast_and_gather() {
    let output = job(3, &[], |job| {
        let (collective, device) = (job.collective(), Device::reference());
        let rank = collective.ranks().rank;
        assert_eq!((collective.ranks().world_size, collective.ranks().local_size), (3, 3));
        let ramp = |len: usize, scale: usize| -> Vec<f32> {
            (0..len).map(|i| (i * scale) as f32).collect()
        };

        // Longer than one of the backend's pieces; and the ranks start buckets before or after a sum.
        let lengths = [300_001, 0, 5];
        let start = || {
            for len in lengths {
                collective.start_all_reduce(device.upload(&ramp(len, rank + 1)).unwrap()).unwrap();
            }
        };
        let mut values = ramp(300_001, rank);
        (rank == 0).then(start);
        collective.all_reduce(values.as_mut_slice().into()).unwrap();
        (rank != 0).then(start);
        assert!(values == ramp(300_001, 3));
        let sums = collective.finish_all_reduces().unwrap();
        let sums: Vec<Vec<f32>> = sums.iter().map(|sum| device.download(sum).unwrap()).collect();
        assert!(sums == lengths.map(|len| ramp(len, 6)));

        let mut values = ramp(300_001, rank + 2);
        collective.broadcast(values.as_mut_slice().into()).unwrap();
        assert!(values == ramp(300_001, 2));

        assert_eq!(collective.all_gather(&vec![7; rank]).unwrap(), [vec![], vec![7], vec![7, 7]]);
        assert_eq!(collective.all_gather(&[]).unwrap(), [[0u8; 0]; 3]);
        job.finish();
        assert!(collective.all_gather(&[]).is_err());
    });
    output.inspect(|output| drop(succeeded(output, 3)));
}

#[test]
fn an_abort_ends_the_ranks_that_wait_and_gives_the_cause() {
    let output = job(2, &[], |job| {
        let collective = job.collective();
        if collective.ranks().rank == 1 {
            collective.abort("the disk is full");
        }
        collective.all_gather(&[]).unwrap();
    });
    let Some(output) = output else { return };
    // A time limit that ran out would give 110.
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("error: rank 1: the disk is full"));
}

fn assert_cores(ranks: usize, options: &[&str], expected: impl FnOnce(usize) -> usize) {
    let output = job(ranks, options, |job| {
        println!("[{} cores]", job.cores());
        job.finish();
    });
    let Some(output) = output else { return };
    let expected = expected(std::thread::available_parallelism().unwrap().get());
    let stdout = succeeded(&output, ranks);
    assert_eq!(stdout.matches(&format!("[{expected} cores]")).count(), ranks, "{stdout}");
}

#[test]
fn unbound_ranks_divide_the_cores() {
    assert_cores(2, &["--bind-to", "none"], |cores| (cores / 2).max(1));
}

#[test]
fn open_mpis_default_binding_leaves_no_core_idle() {
    assert_cores(1, &[], |cores| cores);
}

#[test]
fn a_binding_that_the_user_chose_is_kept() {
    assert_cores(1, &["--bind-to", "hwthread"], |_| 1);
}
