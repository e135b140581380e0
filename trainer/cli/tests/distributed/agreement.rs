//! Several ranks give what one gives.

use std::fs;

use railkit::components;
use railkit::data::{Loader, LoaderOptions, LoaderSpec};
use railkit_checkpoint::Weights;
use railkit_kernels::Device;
use railkit_models::Runtime;
use railkit_registry::Arguments;
use railkit_trainer::collective::{Job, Launch};
use railkit_trainer::{
    Algorithm, OptimizerSettings, RunFolder, Settings, Start, Trainer, export_weights,
};
use serde_json::json;

use crate::project::{Project, ended_with};

/// Sums in another order differ by about 1e-7; another sample in a batch, by about 1e-2.
pub const ROUNDING: f64 = 1e-4;

fn weight_gap(project: &Project, runs: [&str; 2]) -> f32 {
    let [a, b] = runs.map(|run| {
        let weights = Weights::load(project.path(run).join("model_last.safetensors")).unwrap();
        weights.tensors.values().flat_map(|tensor| tensor.to_f32().unwrap()).collect::<Vec<_>>()
    });
    assert_eq!(a.len(), b.len());
    a.iter()
        .zip(b)
        .filter(|(a, b)| *a != b)
        .map(|(a, b)| (a - b).abs() / a.abs().max(1.0))
        .fold(0.0, f32::max)
}

#[test]
fn two_ranks_of_four_follow_one_rank_of_eight() {
    let project = Project::new(48, 3);
    project.train(1, "one", "");
    project.train(2, "two", "");
    project.train(2, "again", "");
    project.train(2, "unsynchronised", "-u sync_bn=false");
    assert!(project.loss_gap(["one", "two"], 6) < ROUNDING);
    assert!(f64::from(weight_gap(&project, ["one", "two"])) < ROUNDING);
    assert_eq!(weight_gap(&project, ["two", "again"]), 0.0);
    assert!(project.loss_gap(["one", "unsynchronised"], 6) > 10.0 * ROUNDING);
}

#[test]
fn accumulation_follows_one_rank_too() {
    let project = Project::new(40, 3);
    project.train(1, "one", "-u accum_grad_iters=2");
    project.train(4, "four", "-u accum_grad_iters=2");
    assert!(project.loss_gap(["one", "four"], 3) < ROUNDING);
    assert!(f64::from(weight_gap(&project, ["one", "four"])) < ROUNDING);
}

/// Only rank 0 saves, so this test starts itself as the job, to look at the others.
#[test]
fn all_ranks_hold_identical_weights_from_different_starts() {
    let launch = Launch::detect().unwrap();
    let ranks = launch.ranks();
    if ranks.world_size == 1 {
        let project = Project::new(1, 1);
        let mut job = project.mpirun(3);
        job.arg(std::env::current_exe().unwrap())
            .args(["--exact", std::thread::current().name().unwrap()]);
        ended_with(0, job.output().unwrap());
        let read = |name: &str| fs::read(project.path(name)).unwrap();
        assert!(read("before0") != read("before1") && read("before0") != read("after0"));
        assert!(read("after0") == read("after1") && read("after0") == read("after2"));
        return;
    }
    let job = Job::on_cpus(&launch).unwrap();
    let config = json!({
        "model": {"type": "CenterNet", "backbone": "TinyNet", "num_classes": 3},
        "criterion": "CenterNetCriterion",
        "postprocessor": "CenterNetPostprocessor",
        "loader": {"type": "DataLoader", "batch_size": 2, "dataset": {"type": "Shapes", "images": 24, "width": 64, "height": 64}},
    });
    let registry = components::builtin().unwrap();
    let mut runtime = Runtime::new(Device::cpu(1).unwrap());
    (runtime.seed, runtime.sync_bn) = (ranks.rank as u64, true);
    let mut task = components::task(&registry, &config, &runtime).unwrap();
    let spec: LoaderSpec =
        registry.scope(&config).unwrap().build("loader", &Arguments::new()).unwrap();
    let mut options = LoaderOptions::new(true);
    options.ranks = ranks;
    let mut loader = Loader::new(&spec, railkit::data::read(&spec).unwrap(), &options).unwrap();

    export_weights(&mut task).unwrap().save(format!("before{}", ranks.rank)).unwrap();
    let trainer = Trainer::new(
        Settings::epochs(1),
        RunFolder::open("run", Start::Fresh, job.collective()).unwrap(),
    );
    trainer.fit(&mut task, &mut loader, &OptimizerSettings::new(Algorithm::AdamW, 1e-3)).unwrap();
    export_weights(&mut task).unwrap().save(format!("after{}", ranks.rank)).unwrap();
    job.finish();
}

#[test]
fn ap_is_identical_on_any_number_of_ranks() {
    let project = Project::new(128, 21);
    project.train(1, "trained", "--epochs 4 -u optimizer.type=AdamW optimizer.lr=0.01");
    let evaluate = |ranks, run: &str, more| {
        project.train(ranks, run, &format!("--test-only -t trained/model_last.safetensors {more}"));
        let ap = project.column(run, "val", "AP");
        assert!(ap.len() == 1 && ap[0] > 0.0, "an AP of 0 would prove nothing: {ap:?}");
        (ap, project.json(&format!("{run}/detections.json")))
    };
    let alone = evaluate(1, "21-on-1", "");
    assert!(evaluate(2, "21-on-2", "") == alone);
    assert!(evaluate(4, "21-on-4", "") == alone);
    assert!(evaluate(2, "21-unshared", "-u use_dist_eval_sampler=false") == alone);

    project.draw("val", 3);
    assert!(evaluate(4, "3-on-4", "") == evaluate(1, "3-on-1", ""));
}

/// Rank 1 reads the odd positions, and in the second step no rank has a box.
fn with_few_boxes() -> Project {
    let project = Project::new(24, 3);
    let mut labels = project.json("data/train.json");
    let ids: Vec<_> =
        labels["images"].as_array().unwrap().iter().map(|image| image["id"].clone()).collect();
    let kept: Vec<_> = (0..8).chain(16..24).step_by(2).map(|position| &ids[position]).collect();
    labels["annotations"]
        .as_array_mut()
        .unwrap()
        .retain(|object| kept.contains(&&object["image_id"]));
    fs::write(project.path("data/train.json"), labels.to_string()).unwrap();
    project
}

#[test]
fn a_rank_without_boxes_hangs_nobody() {
    let project = with_few_boxes();
    let words = "-u train_dataloader.shuffle=false train_dataloader.drop_empty=false";
    project.train(1, "one", words);
    project.train(2, "two", words);
    assert!(project.loss_gap(["one", "two"], 3) < ROUNDING);
}

#[test]
fn two_ranks_of_a_dfine_follow_one_across_its_stages_with_or_without_boxes() {
    for project in [Project::new(24, 3), with_few_boxes()] {
        fs::write(project.path("job.yml"), include_str!("../fixtures/tiny_dfine.yml")).unwrap();
        // A random HGNetv2 turns any rounding into another curve within five steps, on one rank too.
        let words = "--data data --batch-size 8 -u train_dataloader.shuffle=false optimizer.type=SGD \
            optimizer.lr=0.005 epochs=3 second_stage_epoch=2 best_mode=min \
            DFINE.backbone=TinyNet DFINETransformer.num_levels=4";
        project.train(1, "one", words);
        project.train(2, "two", words);
        let gap = project.loss_gap(["one", "two"], 9);
        assert!(gap < ROUNDING, "{gap}");
        assert!(f64::from(weight_gap(&project, ["one", "two"])) < 10.0 * ROUNDING);
    }
}
