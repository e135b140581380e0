//! One rank's end is the job's end, and the job goes on from its checkpoint.

use std::fs;
use std::process::{Command, Stdio};
use std::time::Duration;

use crate::agreement::ROUNDING;
use crate::project::{Project, ended_with};

/// With the weights held still, a step's loss is a fingerprint of that step's samples.
const STILL: &str = "-u optimizer.lr=0 checkpoint_steps=3";

fn assert_resumes(project: &Project, ranks: usize, words: &str, steps: usize) {
    let stderr = project.train(ranks, "broken", &format!("-r {words}"));
    assert!(stderr.contains("resuming after step"), "{stderr}");
    project.train(1, "unbroken", words);
    assert!(project.loss_gap(["unbroken", "broken"], steps) < ROUNDING);
}

/// Sends `signal` to rank 1 of 2 once checkpoints exist.
fn signalled(project: &Project, signal: &str, words: &str) -> std::process::Output {
    let mut job = project
        .job(2, "broken", words)
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    while project.column("broken", "train", "step").len() < 10 && job.try_wait().unwrap().is_none()
    {
        std::thread::sleep(Duration::from_millis(2));
    }
    if job.try_wait().unwrap().is_none() {
        let pid = fs::read_to_string(project.path("pid1")).unwrap();
        Command::new("sh").args(["-c", &format!("kill -s {signal} {pid}")]).status().unwrap();
    }
    job.wait_with_output().unwrap()
}

#[test]
fn a_killed_rank_ends_the_job_which_resumes_on_more_ranks() {
    let project = Project::new(200, 3);
    let words = format!("--epochs 3 {STILL}");
    let stderr = ended_with(128 + 9, signalled(&project, "KILL", &words));
    assert!(stderr.contains("rank 1") && stderr.contains("signal 9"), "{stderr}");
    assert_resumes(&project, 4, &words, 75);
}

#[test]
fn a_rank_that_hangs_ends_the_job_after_the_time_limit() {
    let project = Project::new(200, 3);
    let stderr = ended_with(1, signalled(&project, "STOP", "--epochs 100 -u dist_timeout=3"));
    assert!(stderr.contains("rank 0: another rank has not answered for 3 s"), "{stderr}");
}

#[test]
fn sigterm_to_one_rank_saves_and_stops_all() {
    let project = Project::new(200, 3);
    let words = "--epochs 3 -u optimizer.lr=0 checkpoint_freq=0";
    ended_with(130, signalled(&project, "TERM", words));
    assert_resumes(&project, 1, words, 75);
}

#[test]
fn an_unreadable_image_ends_the_job_which_resumes_on_fewer_ranks() {
    let project = Project::new(128, 3);
    // Rank 1's, in step 14. Its header stays, so the check at the start lets it pass.
    let name =
        project.json("data/train.json")["images"][105]["file_name"].as_str().unwrap().to_owned();
    let path = project.path("data/train").join(&name);
    let intact = fs::read(&path).unwrap();
    let mut damaged = intact.clone();
    damaged[intact.len() / 2..][..16].fill(0xff);
    fs::write(&path, damaged).unwrap();

    let words = format!("{STILL} train_dataloader.shuffle=false");
    let stderr = ended_with(1, project.job(2, "broken", &words).output().unwrap());
    assert!(
        stderr.lines().any(|line| line.starts_with("error: rank 1: ") && line.contains(&name)),
        "{stderr}"
    );

    fs::write(&path, intact).unwrap();
    assert_resumes(&project, 1, &words, 16);
}

#[test]
fn ranks_with_different_configs_or_data_do_not_start() {
    let project = Project::new(16, 3);
    let refusal = |run, words| ended_with(1, project.job(2, run, words).output().unwrap());
    let stderr = refusal("rates", "-u optimizer.lr=0.$OMPI_COMM_WORLD_RANK");
    assert!(stderr.contains("optimizer.lr"), "{stderr}");

    // Two machines whose copies differ under the same path.
    fs::create_dir(project.path("0")).unwrap();
    fs::create_dir(project.path("1")).unwrap();
    for rank in ["0", "1"] {
        fs::copy(project.path("job.yml"), project.path(rank).join("job.yml")).unwrap();
        fs::rename(project.path("data"), project.path(rank).join("data")).unwrap();
        project.draw("train", 17);
        project.draw("val", 3);
    }
    let script = "cd $OMPI_COMM_WORLD_RANK; exec \"$RAILKIT\" train -c job.yml -d cpu --output-dir ../copies";
    let stderr = ended_with(1, project.mpirun(2).args(["sh", "-c", script]).output().unwrap());
    assert!(stderr.contains("job.data"), "{stderr}");
}
