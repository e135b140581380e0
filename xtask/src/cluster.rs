//! Runs the tests that build a cluster: several hosts, or a Slurm.
//!
//! They get namespaces of their own for the network, mounts, host name and processes. So they
//! neither reach nor change anything outside, and all that they start ends with them.

use std::process::{Command, Stdio};

use anyhow::Result;

use crate::workspace;

const SET_UP: &str = "set -e; mount -t tmpfs tmpfs /run; ip link set lo up; hostname login
    ip link add name switch type bridge; ip address add 10.0.0.254/24 dev switch; ip link set switch up
    printf '127.0.0.1 localhost\\n10.0.0.254 login\\n' >/run/hosts; mount --bind /run/hosts /etc/hosts";

pub fn hosts() -> Result<()> {
    let rights = "ip netns add trial; ip link add name near type veth peer name far
        tc qdisc add dev near root tbf rate 1mbit burst 16k latency 1s";
    run("hosts::", &["mpirun", "ip", "tc"], rights)
}

pub fn slurm() -> Result<()> {
    run("slurm::", &["mpirun", "ip", "slurmctld", "slurmd", "sbatch"], "")
}

fn sandboxed(script: &str) -> Command {
    let mut command = Command::new("unshare");
    command.args(["--net", "--uts", "--mount-proc", "--pid", "--kill-child", "sh", "-c"]);
    command.arg(format!("{SET_UP}\n{script}")).env("RAILKIT_TEST_SANDBOX", "1");
    command
}

fn obstacle(programs: &[&str], rights: &str) -> Option<String> {
    let is_missing = |name: &&&str| {
        let mut search = Command::new("sh");
        search.args(["-c", &format!("command -v {name}")]).stdout(Stdio::null());
        !search.status().is_ok_and(|status| status.success())
    };
    if let Some(name) = programs.iter().chain(&["unshare"]).find(is_missing) {
        return Some(format!("`{name}` is not on the PATH"));
    }
    let cause = match sandboxed(rights).output() {
        Ok(output) if output.status.success() => return None,
        Ok(output) => String::from_utf8_lossy(&output.stderr).trim().to_owned(),
        Err(error) => error.to_string(),
    };
    Some(format!("it needs root's right to make namespaces and links ({cause})"))
}

fn run(tests: &str, programs: &[&str], rights: &str) -> Result<()> {
    if let Some(reason) = obstacle(programs, rights) {
        println!("skipped: {reason}");
        return Ok(());
    }
    let mut cargo = workspace::cargo(&["test", "--workspace", "--features", "railkit/mpi"]);
    let built = workspace::programs(cargo.args(["--test", "distributed", "--no-run"]))?;
    // The shell stays, as the first process of a namespace must collect the orphans.
    let script = format!("\"$0\" --ignored --test-threads=1 {tests} & wait $!");
    workspace::run(sandboxed(&script).arg(built("distributed")?))
}
