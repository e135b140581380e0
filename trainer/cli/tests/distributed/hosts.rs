//! Jobs on several hosts. Each is a network namespace with a name of its own, joined by a veth
//! pair to the bridge `switch` of the private network in which `cargo xtask hosts` runs these tests.

use std::fs;
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

use crate::agreement::ROUNDING;
use crate::project::{Project, ended_with, require_sandbox, shell};

const HOSTS: usize = 4;
/// In place of `ssh`.
const AGENT: &str = r#"host=$1; shift
exec ip netns exec "$host" unshare --uts sh -c "hostname $host; $*"
"#;
/// With the weights held still, a step's loss is a fingerprint of that step's samples.
const STILL: &str = "--epochs 3 -u optimizer.lr=0 checkpoint_steps=3";

struct Cluster(Project);

impl Cluster {
    fn new(images: usize) -> Self {
        require_sandbox();
        for n in 1..=HOSTS {
            shell(&format!(
                "ip netns add node{n}; ip link add port{n} type veth peer name eth0 netns node{n}
                 ip link set port{n} master switch up; ip -n node{n} link set lo up
                 ip -n node{n} address add 10.0.0.{n}/24 dev eth0; ip -n node{n} link set eth0 up"
            ));
        }
        let project = Project::new(images, 3);
        fs::write(project.path("agent"), AGENT).unwrap();
        Self(project)
    }

    /// One rank on each of the first `hosts`. Each notes its host's name in `hostRANK`.
    fn start(&self, hosts: usize, run: &str, words: &str) -> Child {
        let names = Vec::from_iter((1..=hosts).map(|n| format!("node{n}"))).join(",");
        let agent = format!("sh {}", self.0.path("agent").display());
        let mut command = Command::new("mpirun");
        command.current_dir(self.0.path("")).args(["--allow-run-as-root", "--timeout", "120"]);
        command.args(["--mca", "plm_rsh_agent", &agent, "--mca", "plm_rsh_no_tree_spawn", "1"]);
        command.args(["--mca", "btl", "self,tcp", "--mca", "mpi_yield_when_idle", "1"]);
        command.args(["--bind-to", "none", "--host", &names, "sh", "-c"]);
        command.arg(format!(
            "hostname > host$OMPI_COMM_WORLD_RANK; \
             exec '{}' train -c job.yml -d cpu --threads 1 --output-dir {run} {words}",
            env!("CARGO_BIN_EXE_railkit")
        ));
        command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }

    fn train(&self, hosts: usize, run: &str, words: &str) -> String {
        ended_with(0, self.start(hosts, run, words).wait_with_output().unwrap())
    }

    /// Runs `fault` once a job on two hosts has checkpoints.
    fn broken_by(&self, fault: &str, words: &str) -> Output {
        let mut job = self.start(2, "broken", words);
        while self.0.column("broken", "train", "step").len() < 10 {
            assert!(job.try_wait().unwrap().is_none(), "{:?}", job.wait_with_output());
            std::thread::sleep(Duration::from_millis(2));
        }
        shell(fault);
        job.wait_with_output().unwrap()
    }

    fn assert_resumes(&self, hosts: usize) {
        let stderr = self.train(hosts, "broken", &format!("-r {STILL}"));
        assert!(stderr.contains("resuming after step"), "{stderr}");
        self.0.train(1, "unbroken", STILL);
        assert!(self.0.loss_gap(["unbroken", "broken"], 75) < ROUNDING);
    }

    fn bytes_sent_by(&self, host: usize) -> u64 {
        let file = "/sys/class/net/eth0/statistics/tx_bytes";
        shell(&format!("ip netns exec node{host} cat {file}")).trim().parse().unwrap()
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        for n in 1..=HOSTS {
            shell(&format!("ip netns pids node{n} | xargs -r kill -s KILL || true"));
            shell(&format!("ip link delete port{n}; ip netns delete node{n}"));
        }
    }
}

#[test]
#[ignore = "run by `cargo xtask hosts`"]
fn two_and_four_hosts_follow_one_rank() {
    let cluster = Cluster::new(48);
    cluster.0.train(1, "1", "");
    for hosts in [2, 4] {
        cluster.train(hosts, &hosts.to_string(), "");
        assert!(cluster.0.loss_gap(["1", &hosts.to_string()], 6) < ROUNDING);
        for rank in 0..hosts {
            let name = fs::read_to_string(cluster.0.path(format!("host{rank}"))).unwrap();
            assert_eq!(name.trim(), format!("node{}", rank + 1));
        }
        assert!(cluster.bytes_sent_by(hosts) > 1_000_000, "the gradients took another way");
    }
    cluster.0.train(2, "loopback", "--threads 1");
    assert_eq!(cluster.0.loss_gap(["2", "loopback"], 6), 0.0);
}

#[test]
#[ignore = "run by `cargo xtask hosts`"]
fn a_slow_link_changes_no_bit_and_is_no_hang() {
    const BYTES_PER_SECOND: u64 = 500_000;
    let cluster = Cluster::new(80);
    cluster.train(2, "quick", "");
    let limit = format!("rate {BYTES_PER_SECOND}bps burst 16k latency 200ms");
    shell(&format!("ip netns exec node2 tc qdisc add dev eth0 root tbf {limit}"));
    let (before, started) = (cluster.bytes_sent_by(2), Instant::now());
    cluster.train(2, "slow", "-u dist_timeout=5");
    let least_seconds = (cluster.bytes_sent_by(2) - before) / BYTES_PER_SECOND;
    assert!(least_seconds > 5 && started.elapsed().as_secs() >= least_seconds, "{least_seconds}");
    assert_eq!(cluster.0.loss_gap(["quick", "slow"], 10), 0.0);
}

#[test]
#[ignore = "run by `cargo xtask hosts`"]
fn a_host_that_dies_ends_the_job_which_resumes_on_more_hosts() {
    let cluster = Cluster::new(200);
    let output = cluster.broken_by("ip netns pids node2 | xargs kill -s KILL", STILL);
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(!matches!(output.status.code(), Some(0 | 110)) && stderr.contains("node2"), "{stderr}");
    cluster.assert_resumes(4);
}

#[test]
#[ignore = "run by `cargo xtask hosts`"]
fn a_host_that_falls_silent_ends_the_job_which_resumes_on_fewer_hosts() {
    let cluster = Cluster::new(200);
    let output = cluster.broken_by("ip link set port2 down", &format!("{STILL} dist_timeout=3"));
    let stderr = ended_with(1, output);
    assert!(stderr.contains("rank 0: another rank has not answered for 3 s"), "{stderr}");
    assert_eq!(shell("ip netns pids node1"), "");
    cluster.assert_resumes(1);
}
