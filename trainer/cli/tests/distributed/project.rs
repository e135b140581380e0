//! A folder with a small data set and a config, and the jobs that train in it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use railkit_vision::dataset::Shapes;
use serde_json::Value;
use tempfile::TempDir;

/// Plain SGD, because Adam's division would blow rounding errors up where gradients vanish.
const CONFIG: &str = "\
__include__: [builtin:shapes.yml]
data: data
image_size: [64, 64]
CenterNet: {neck: 16}
epochs: 1
print_freq: 1
sync_bn: true
optimizer: {type: SGD, lr: 0.002}
lr_warmup_scheduler: {warmup_duration: 1}
train_dataloader: {total_batch_size: 8}
val_dataloader: {batch_size: 4}
";

pub struct Project(TempDir);

impl Project {
    pub fn new(train_images: usize, val_images: usize) -> Self {
        let project = Self(tempfile::tempdir().unwrap());
        project.draw("train", train_images);
        project.draw("val", val_images);
        fs::write(project.path("job.yml"), CONFIG).unwrap();
        project
    }

    pub fn draw(&self, split: &str, images: usize) {
        let mut shapes = Shapes::default();
        (shapes.images, shapes.width, shapes.height) = (images, 64, 64);
        shapes.seed = (split == "val").into();
        shapes.write(&self.path("data"), split).unwrap();
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    /// `mpirun`, ready for a program. Its time limit turns a hang into the exit code 110.
    pub fn mpirun(&self, ranks: usize) -> Command {
        let mut command = Command::new("mpirun");
        command.current_dir(self.0.path()).env("RAILKIT", env!("CARGO_BIN_EXE_railkit"));
        command.args(["--allow-run-as-root", "--oversubscribe", "--timeout", "120"]);
        // There may be more ranks than cores, so those that wait must not spin.
        command.args(["--mca", "mpi_yield_when_idle", "1"]);
        command.args(["--bind-to", "none", "--mca", "oob_tcp_if_include", "lo"]);
        command.args(["--mca", "btl_tcp_if_include", "lo", "-n", &ranks.to_string()]);
        command
    }

    /// `railkit train` into `run`, through a shell, which notes each rank's process id in `pidRANK`.
    pub fn job(&self, ranks: usize, run: &str, words: &str) -> Command {
        let mut command = self.mpirun(ranks);
        let train = format!("\"$RAILKIT\" train -c job.yml -d cpu --output-dir {run} {words}");
        command.args(["sh", "-c", &format!("echo $$ > pid$OMPI_COMM_WORLD_RANK; exec {train}")]);
        command
    }

    /// Runs a job that must succeed, and returns its standard error.
    pub fn train(&self, ranks: usize, run: &str, words: &str) -> String {
        ended_with(0, self.job(ranks, run, words).output().expect("mpirun is not installed"))
    }

    pub fn json(&self, name: &str) -> Value {
        serde_json::from_slice(&fs::read(self.path(name)).unwrap()).unwrap()
    }

    /// One column of the complete rows of one split.
    pub fn column(&self, run: &str, split: &str, name: &str) -> Vec<f64> {
        let text = fs::read_to_string(self.path(run).join("metrics.jsonl")).unwrap_or_default();
        let rows = text.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        rows.filter(|row| row["split"] == split).map(|row| row[name].as_f64().unwrap()).collect()
    }

    /// The largest relative difference between two runs' losses, which must both have `steps`.
    pub fn loss_gap(&self, runs: [&str; 2], steps: usize) -> f64 {
        let [a, b] = runs.map(|run| {
            let numbers: Vec<_> = (1..=steps).map(|step| step as f64).collect();
            assert_eq!(self.column(run, "train", "step"), numbers, "{run}");
            self.column(run, "train", "loss")
        });
        a.iter().zip(b).map(|(a, b)| (a - b).abs() / a).fold(0.0, f64::max)
    }
}

#[track_caller]
pub fn ended_with(code: i32, output: Output) -> String {
    let stderr = String::from_utf8_lossy(&output.stderr).into_owned();
    assert_eq!(
        output.status.code(),
        Some(code),
        "{}{stderr}",
        String::from_utf8_lossy(&output.stdout)
    );
    stderr
}

/// The standard output of commands that must all succeed.
#[track_caller]
pub fn shell(script: &str) -> String {
    let output = Command::new("sh").args(["-ec", script]).output().unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// For tests that would otherwise change the machine's network, or serve on it.
pub fn require_sandbox() {
    assert!(std::env::var_os("RAILKIT_TEST_SANDBOX").is_some(), "start this with `cargo xtask`");
}
