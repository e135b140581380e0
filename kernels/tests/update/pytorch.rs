//! Ten steps of each optimiser as torch 2.16 took them, with clipping, loss scaling and averaging.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use railkit_kernels::Device;
use railkit_kernels::ops::{Algorithm, LossScaler, Update, UpdateRule, UpdateStatus};
use safetensors::{Dtype, SafeTensors};
use serde_json::Value;

use crate::{Tensor, assert_close, devices};

#[test]
fn every_level_follows_all_fifteen_trajectories() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/update/trajectories");
    let files = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let cases: Vec<_> = files.filter(|path| path.extension().unwrap() == "json").collect();
    assert_eq!(cases.len(), 15);
    for device in devices() {
        cases.iter().for_each(|case| follow(&device, case));
    }
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

fn read_floats(path: &Path) -> BTreeMap<String, Vec<f32>> {
    let bytes = fs::read(path).unwrap();
    let tensors = SafeTensors::deserialize(&bytes).unwrap().tensors().into_iter();
    let floats = |data: &[u8]| data.as_chunks().0.iter().map(|b| f32::from_le_bytes(*b)).collect();
    tensors.filter(|(_, t)| t.dtype() == Dtype::F32).map(|(n, t)| (n, floats(t.data()))).collect()
}

/// Buffers are in no group, and get no gradient, so any group's rule does for them.
fn rule_of(name: &str, case: &Value, step: &Value) -> UpdateRule {
    let groups = case["groups"].as_array().unwrap();
    let holds = |group: &Value| group["params"].as_array().unwrap().contains(&name.into());
    let index = groups.iter().position(holds).unwrap_or(0);
    let group = &groups[index];
    let betas = || [0, 1].map(|i| number(&group["betas"][i]));
    let algorithm = match case["optimizer"].as_str().unwrap() {
        "AdamW" => Algorithm::AdamW { betas: betas(), eps: number(&group["eps"]) },
        "Adam" => Algorithm::Adam { betas: betas(), eps: number(&group["eps"]) },
        _ => Algorithm::Sgd {
            momentum: number(&group["momentum"]),
            dampening: number(&group["dampening"]),
            nesterov: group["nesterov"] == true,
        },
    };
    UpdateRule::new(algorithm, number(&step["lr"][index]), number(&group["weight_decay"]))
}

fn follow(device: &Device, path: &Path) {
    let case: Value = serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
    let torch = read_floats(&path.with_extension("safetensors"));
    let check = |key: String, actual: &[f32]| {
        assert_close(actual, &torch[&key], &format!("{key} of {} on {device}", path.display()));
    };
    let fresh =
        |value: &[f32]| Tensor::new(value.to_vec()).amsgrad(case["groups"][0]["amsgrad"] == true);
    let mut tensors: BTreeMap<_, _> = (torch.iter())
        .filter_map(|(key, value)| Some((key.strip_prefix("init.")?, fresh(value))))
        .collect();
    let mut steps = vec![0.0f32; tensors.len()];
    let scaler = &case["grad_scaler"];
    let mut status =
        UpdateStatus::new(scaler["init_scale"].as_f64().unwrap_or(1.0) as f32).to_array();

    for step in case["steps"].as_array().unwrap() {
        let key = |kind: &str, name: &str| format!("step{}.{kind}.{name}", step["step"]);
        let lent = tensors.iter_mut().map(|(name, tensor)| {
            if name.contains("running") {
                tensor.value.clone_from(&torch[&key("param", name)]);
            }
            tensor.lend(rule_of(name, &case, step), torch.get(&key("grad", name)).map(|g| &g[..]))
        });
        let mut update = Update::new(lent.collect(), &mut steps[..], &mut status[..]);
        update.max_norm = case["clip_max_norm"].as_f64().map(|norm| norm as f32);
        update.average_decay = step["ema_decay"].as_f64().unwrap_or_default();
        update.scaler = scaler.is_object().then(|| LossScaler {
            growth_factor: number(&scaler["growth_factor"]) as f32,
            backoff_factor: number(&scaler["backoff_factor"]) as f32,
            growth_interval: number(&scaler["growth_interval"]) as u32,
        });
        device.run(update).unwrap();

        let status = UpdateStatus::from_array(status);
        assert_eq!(status.skipped, step["skipped"] == true);
        assert_eq!(f64::from(status.loss_scale), step["scale_after"].as_f64().unwrap_or(1.0));
        assert_eq!(u64::from(status.growth_tracker), step["growth_tracker"].as_u64().unwrap_or(0));
        if let Some(norm) = step["total_norm"].as_f64() {
            assert_close(&[status.gradient_norm], &[norm as f32], "the norm");
        }
        for (name, tensor) in &tensors {
            check(key("param", name), &tensor.value);
            if case["ema"].is_object() {
                check(key("ema", name), &tensor.average);
            }
        }
    }
    for key in torch.keys().filter(|key| key.starts_with("final.")) {
        let (state, name) = key["final.".len()..].split_once('.').unwrap();
        let index = tensors.keys().position(|known| *known == name).unwrap();
        let actual = match state {
            "step" => &steps[index..=index],
            "exp_avg_sq" => &tensors[name].second,
            "max_exp_avg_sq" => tensors[name].max_second.as_ref().unwrap(),
            _ => &tensors[name].first,
        };
        check(key.clone(), actual);
    }
}
