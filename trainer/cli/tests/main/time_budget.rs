//! `--time`. How well a schedule fits its time is measured by hand; these hold on a machine of any speed.

use railkit_checkpoint::Weights;

use crate::project::Project;

fn tensors(project: &Project, run: &str) -> impl PartialEq + std::fmt::Debug + use<> {
    Weights::load(project.path(run).join("model_last.safetensors")).unwrap().tensors
}

#[test]
fn the_fitted_length_is_stored_and_the_trial_leaves_no_trace() {
    let project = Project::new();
    project.write("set", "train", 1..9);
    project.train("-c tiny.yml --data set --time 0.04 --output-dir run");
    // On a busy machine, the time may have run out.
    project.train("-c tiny.yml --data set --time 60 --output-dir run -r");
    let config = project.config("run");
    assert!(config["epochs"].as_u64() >= Some(12) || config["max_iters"].is_u64(), "{config}");
    project.train("-c run/config.yaml --output-dir again");
    assert_eq!(tensors(&project, "run"), tensors(&project, "again"));
}

#[test]
fn a_typed_length_is_cut_short_and_goes_on_exactly() {
    let project = Project::new();
    project.write("set", "train", 1..9);
    let told = project.train("-c tiny.yml --data set --epochs 3 --time 1e-9 --output-dir run");
    assert!(told.contains("time is up") && told.contains(" -r"), "{told}");
    assert_eq!(project.json("run/summary.json")["ending"], "out_of_time");
    project.train("--output-dir run -r --time 60");
    project.train("-c tiny.yml --data set --epochs 3 --output-dir unbroken");
    assert_eq!(tensors(&project, "run"), tensors(&project, "unbroken"));
    assert!(project.refusal("-c tiny.yml --data set --time 0").contains("minutes"));
}
