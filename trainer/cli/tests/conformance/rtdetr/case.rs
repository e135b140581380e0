//! Finding the corpus's cases, building their models, and comparing within their tolerance.

use std::path::{Path, PathBuf};

use railkit::kernels::Device;
use railkit::models::{Runtime, VisionTask};
use railkit::vision::{Batch, Image, Normalization, Pixels, Target};
use railkit_checkpoint::{Tensor, Weights};
use railkit_config::Loader;
use serde_json::Value;

use crate::shared;

/// One JSON file below `corpus/detr`.
pub struct Case {
    pub path: PathBuf,
    pub json: Value,
}

pub fn files_below(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let mut entries = Vec::from_iter(folder.read_dir().unwrap().map(|entry| entry.unwrap().path()));
    entries.sort();
    let files = entries
        .into_iter()
        .flat_map(|it| if it.is_dir() { files_below(&it, extension) } else { vec![it] });
    files.filter(|file| file.extension().is_some_and(|own| own == extension)).collect()
}

/// Runs `check` on every case that has `key`, prints each one's name, and fails if any has faults.
pub fn for_each_case(key: &str, check: impl Fn(&Case, &mut Faults)) {
    let root = shared("corpus/detr");
    let cases = files_below(&root, "json").into_iter().map(Case::open);
    let (mut count, mut failed) = (0, Vec::new());
    for case in cases.filter(|case| case.json.get(key).is_some()) {
        let (name, mut faults) =
            (case.path.strip_prefix(&root).unwrap().display(), Faults::default());
        check(&case, &mut faults);
        let Faults { compared, worst, list } = faults;
        let verdict = if list.is_empty() { "ok" } else { "FAILED" };
        println!(
            "{name}: {verdict}; {compared} comparisons use at most {worst:.2} of their tolerance"
        );
        list.iter().take(12).for_each(|fault| println!("    {fault}"));
        count += 1;
        failed.extend((!list.is_empty() || compared == 0).then(|| name.to_string()));
    }
    assert!(count > 0 && failed.is_empty(), "{count} cases, of which these failed: {failed:?}");
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap()
}

pub fn numbers(list: &Value) -> Vec<f64> {
    items(list).iter().map(|number| number.as_f64().unwrap()).collect()
}

/// The corpus's stream of numbers from -1 up to 1 for this name.
fn stream(name: &str) -> impl Iterator<Item = f64> + use<> {
    let start = u64::from(crc32fast::hash(name.as_bytes())) << 32;
    (0..).map(move |index: u64| {
        let z = (start + index).wrapping_add(0x9e37_79b9_7f4a_7c15);
        let z = (z ^ (z >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((z ^ (z >> 31)) >> 40) as f64 / f64::from(1 << 23) - 1.0
    })
}

impl Case {
    pub fn open(path: PathBuf) -> Self {
        Self { json: serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap(), path }
    }

    /// The file whose name is the text `name`.
    pub fn beside(&self, name: &Value) -> PathBuf {
        self.path.with_file_name(name.as_str().unwrap())
    }

    pub fn data(&self) -> Weights {
        Weights::load(self.beside(&self.json["data"])).unwrap()
    }

    pub fn entry(&self) -> PathBuf {
        let is_dfine = self.json["repository"].as_str().unwrap().contains("D-FINE");
        let usual = shared("corpus/config").join(if is_dfine { "dfine" } else { "rtdetr" });
        let folders = self.path.ancestors().take(4).chain([&*usual]);
        folders
            .map(|it| it.join(self.json["entry"].as_str().unwrap()))
            .find(|it| it.is_file())
            .unwrap()
    }

    pub fn overrides(&self) -> Vec<String> {
        serde_json::from_value(self.json["overrides"].clone()).unwrap()
    }

    pub fn config(&self, more: &[String]) -> Value {
        Loader::new()
            .overrides([&self.overrides(), more].concat())
            .load(self.entry())
            .unwrap()
            .to_value()
    }

    /// The state dict that the corpus's formula gives.
    pub fn weights(&self) -> Weights {
        let (mut weights, data) = (Weights::default(), self.data());
        for tensor in items(&self.json["tensors"]) {
            let name = tensor["name"].as_str().unwrap();
            let shape: Vec<usize> = serde_json::from_value(tensor["shape"].clone()).unwrap();
            let made =
                data.tensors.get(&format!("constant.{name}")).cloned().unwrap_or_else(|| {
                    let [offset, scale] =
                        ["offset", "scale"].map(|key| tensor[key].as_f64().unwrap());
                    let values = stream(name)
                        .take(shape.iter().product())
                        .map(|u| (offset + scale * u) as f32);
                    Tensor::from_f32(&shape, &Vec::from_iter(values)).unwrap()
                });
            weights.tensors.insert(name.into(), made);
        }
        weights
    }

    /// The task of `config`, with those of `weights` that it has.
    pub fn task(config: &Value, weights: &Weights) -> VisionTask {
        let (mut task, mut weights) = (untrained(config), weights.clone());
        let own = task.tensor_shapes();
        weights.tensors.retain(|name, _| own.contains_key(name));
        assert_eq!(weights.tensors.len(), own.len());
        task.load_state_dict(&weights).unwrap();
        task
    }

    /// The case's images, with as many `targets` as it has.
    pub fn batch(&self, targets: impl Fn(usize, &Image) -> Target) -> Batch {
        let names = self.json["images"]
            .as_array()
            .cloned()
            .unwrap_or_else(|| vec![self.json["image"].clone()]);
        let images =
            Vec::from_iter(names.iter().map(|name| Image::open(self.beside(name)).unwrap()));
        let bytes = images.iter().flat_map(Image::pixels).copied().collect();
        let pixels = Pixels::U8(bytes, Normalization::IDENTITY.standardized([0.0; 3], [255.0; 3]));
        Batch::new(
            images[0].size(),
            pixels,
            images.iter().enumerate().map(|(at, it)| targets(at, it)).collect(),
        )
    }
}

pub fn untrained(config: &Value) -> VisionTask {
    let (registry, runtime) =
        (railkit::components::builtin().unwrap(), Runtime::new(Device::cpu(0).unwrap()));
    railkit::components::task(&registry, config, &runtime).unwrap()
}

/// What lies outside `10 * f32 + 1e-5 * size`.
#[derive(Default)]
pub struct Faults {
    compared: usize,
    worst: f64,
    list: Vec<String>,
}

pub fn largest_gap(a: &[f32], b: &[f32]) -> f64 {
    assert_eq!(a.len(), b.len());
    a.iter().zip(b).map(|(a, b)| f64::from((a - b).abs())).max_by(f64::total_cmp).unwrap_or(0.0)
}

pub fn tolerance(rounding: &Value, size: f64) -> f64 {
    10.0 * rounding.as_f64().unwrap() + 1e-5 * size.abs()
}

pub fn tolerance_of(rounding: &Value, expected: &[f32]) -> f64 {
    tolerance(rounding, largest_gap(expected, &vec![0.0; expected.len()]))
}

impl Faults {
    pub fn require(&mut self, holds: bool, fault: impl FnOnce() -> String) {
        self.compared += 1;
        self.list.extend((!holds).then(fault));
    }

    pub fn within(&mut self, name: &str, error: f64, allowed: f64) {
        self.worst = self.worst.max(error.abs() / allowed);
        self.require(error.abs() <= allowed, || {
            format!("{name} is off by {error:.2e}, not {allowed:.2e}")
        });
    }

    pub fn scalar(&mut self, name: &str, ours: f64, expected: &Value, rounding: &Value) {
        let expected = expected.as_f64().unwrap();
        self.within(name, ours - expected, tolerance(rounding, expected));
    }

    pub fn digest(&mut self, what: &str, name: &str, ours: &[f32], digest: &Value) {
        let values = || ours.iter().copied().map(f64::from);
        let norm = digest["norm"].as_f64().unwrap();
        let dot: f64 = values().zip(stream(&format!("probe:{name}"))).map(|(a, b)| a * b).sum();
        let head = digest.get("head").map(numbers).unwrap_or_default();
        let whole = [
            values().map(|it| it * it).sum::<f64>().sqrt() - norm,
            dot - digest["dot"].as_f64().unwrap(),
        ];
        let errors =
            whole.into_iter().chain(values().zip(head).map(|(ours, theirs)| ours - theirs));
        let error = errors.map(f64::abs).max_by(f64::total_cmp).unwrap();
        self.within(&format!("{what} of {name}"), error, tolerance(&digest["f32"], norm));
    }
}
