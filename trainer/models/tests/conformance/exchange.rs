//! Tensors to and from `peer.py`.

use std::path::{Path, PathBuf};
use std::process::Command;

use railkit_checkpoint::{Checkpoint, Report, Weights, transfer};
use railkit_kernels::Device;
use railkit_kernels::ops::Dims;
use railkit_models::{
    Backbone, CenterNet, CenterNetCriterion, CenterNetPostprocessor, CenterNetSettings, Classifier,
    CrossEntropyCriterion, Runtime, SoftmaxPostprocessor, VisionTask,
};
use railkit_nn::{Input, Mode};
use railkit_trainer::import_weights;
use railkit_vision::Batch;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

pub fn required(variable: &str) -> PathBuf {
    std::env::var_os(variable).unwrap_or_else(|| panic!("{variable} is not set")).into()
}

/// Runs one of the peer's cases on the files in `folder`, and returns its tensors.
pub fn peer(case: &str, folder: &Path) -> Weights {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let mut python = Command::new(required("RAILKIT_PYTHON"));
    python.arg(root.join("tests/conformance/peer.py")).arg(case).arg(folder);
    let output = python
        .arg(required("RAILKIT_SHARED"))
        .env("PYTHONDONTWRITEBYTECODE", "1")
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Weights::load(folder.join("peer.safetensors")).unwrap()
}

pub fn floats(weights: &Weights, name: &str) -> Vec<f32> {
    weights.tensors.get(name).unwrap_or_else(|| panic!("no `{name}`")).to_f32().unwrap()
}

/// The length of the difference, as a share of the length of `expected`.
pub fn distance(actual: &[f32], expected: &[f32]) -> f64 {
    assert_eq!(actual.len(), expected.len());
    let squares = |values: &mut dyn Iterator<Item = f32>| {
        values.map(|value| f64::from(value).powi(2)).sum::<f64>()
    };
    let differences = squares(&mut actual.iter().zip(expected).map(|(a, b)| a - b));
    (differences / squares(&mut expected.iter().copied())).sqrt()
}

pub fn classifier(backbone: impl Backbone + 'static) -> VisionTask {
    let model = Box::new(Classifier::new(Box::new(backbone), 1000).unwrap());
    let mut criterion = CrossEntropyCriterion::default();
    criterion.label_smoothing = 0.1;
    let runtime = Runtime::new(Device::cpu(0).unwrap());
    VisionTask::new(model, Box::new(criterion), Box::new(SoftmaxPostprocessor::default()), &runtime)
        .unwrap()
}

pub fn detector(backbone: impl Backbone + 'static) -> VisionTask {
    detector_with(backbone, false)
}

pub fn detector_with(backbone: impl Backbone + 'static, box_voting: bool) -> VisionTask {
    let model = Box::new(CenterNet::new(Box::new(backbone), CenterNetSettings::new(3)).unwrap());
    let (criterion, mut postprocessor) =
        (CenterNetCriterion::default(), CenterNetPostprocessor::default());
    postprocessor.box_voting = box_voting;
    let runtime = Runtime::new(Device::cpu(0).unwrap());
    VisionTask::new(model, Box::new(criterion), Box::new(postprocessor), &runtime).unwrap()
}

/// Loads a file of the backbone's weights by the model's own rules.
pub fn load_backbone(task: &mut VisionTask, path: impl AsRef<Path>) -> Report {
    let rules = task.architecture().pretrained().unwrap().rules;
    let shapes = task.network().tensors().iter().map(|tensor| (&tensor.name, &tensor.shape));
    let (weights, report) =
        transfer(&Checkpoint::open(path.as_ref()).unwrap(), &rules, shapes).unwrap();
    import_weights(task, &weights).unwrap();
    report
}

/// Gives the norms of a new network ordinary scales, and the statistics of `batch`.
pub fn settle(task: &mut VisionTask, batch: &Batch) {
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    for parameter in task.network_mut().lend().unwrap() {
        if parameter.declaration.shape.len() == 1 && parameter.declaration.name.ends_with("weight")
        {
            parameter.values.host::<f32>().unwrap().fill_with(|| rng.random_range(0.5..1.5));
        }
    }
    (0..40).for_each(|_| drop(outputs(task, batch, Mode::Training)));
}

/// The network's outputs, channels-last.
pub fn outputs(task: &mut VisionTask, batch: &Batch, mode: Mode) -> Vec<Vec<f32>> {
    let dims = Dims::new(batch.len(), batch.size.height as usize, batch.size.width as usize, 3);
    let images = batch.pixels.to_f32();
    let pass = task.network_mut().forward(dims, Input::Values(images[..].into()), mode).unwrap();
    pass.read().unwrap()
}
