//! LAVIS's `run`, `model` and `datasets`, rewritten in the shape of the recipes.
//!
//! Each value keeps the place where it was written as its origin, so errors still name that line.

use anyhow::bail;
use railkit_config::{Config, KeyPath};
use serde_json::{Value, json};

use crate::recipe::overrides::is_overridden;
use crate::recipe::{LOADERS, TRAIN_LOADER, VAL_LOADER, builtin};

/// Keys of `run`, and where each goes. The others keep their names at the top level, where a
/// task can share them.
const MOVED: [(&str, &[&str]); 18] = [
    ("evaluate", &["test_only"]),
    ("resume_ckpt_path", &["resume"]),
    ("amp", &["use_amp"]),
    ("max_epoch", &["epochs"]),
    ("iters_per_epoch", &["iters_per_inner_epoch"]),
    ("log_freq", &["print_freq"]),
    ("val_freq", &["eval_freq"]),
    ("init_lr", &["optimizer.lr"]),
    ("weight_decay", &["optimizer.weight_decay"]),
    ("beta2", &["optimizer.betas.1"]),
    ("lr_sched", &["lr_scheduler.type"]),
    ("min_lr", &["lr_scheduler.min_lr"]),
    ("warmup_lr", &["lr_scheduler.warmup_lr"]),
    ("warmup_steps", &["lr_scheduler.warmup_steps"]),
    ("lr_decay_rate", &["lr_scheduler.lr_decay_rate"]),
    ("batch_size_train", &["train_dataloader.batch_size"]),
    ("batch_size_eval", &["val_dataloader.batch_size", "test_dataloader.batch_size"]),
    (
        "num_workers",
        &[
            "train_dataloader.num_workers",
            "val_dataloader.num_workers",
            "test_dataloader.num_workers",
        ],
    ),
];
const SPLIT_KEYS: [&str; 3] = ["train_splits", "valid_splits", "test_splits"];

struct Translation<'a> {
    from: &'a Config,
    tree: Value,
    to: Config,
}

pub(super) fn translate(config: &Config) -> anyhow::Result<Config> {
    let tree = config.to_value();
    let classifies =
        tree["run"]["task"] == "classification" || tree["model"]["arch"] == "Classifier";
    let base = if classifies { "classification" } else { "detection" };
    let to = builtin::loader().load(format!("builtin:include/{base}.yml"))?;
    let mut translation = Translation { from: config, tree, to };
    translation.model()?;
    translation.loaders()?;
    translation.run()?;
    for (key, value) in entries(&translation.tree) {
        if !["run", "model", "datasets"].contains(&key.as_str()) {
            translation.keep_overrides(&mut vec![key], &value)?;
        }
    }
    Ok(translation.to)
}

fn entries(value: &Value) -> Vec<(String, Value)> {
    value.as_object().cloned().unwrap_or_default().into_iter().collect()
}

impl Translation<'_> {
    fn set(&mut self, key: &str, value: impl Into<Value>, source: &str) -> anyhow::Result<()> {
        Ok(self.to.set_from(key, value, self.from, source)?)
    }

    /// LAVIS reads nothing beside its three blocks, so what is typed there is one of our own keys.
    fn keep_overrides(&mut self, keys: &mut Vec<String>, value: &Value) -> anyhow::Result<()> {
        let path = KeyPath::from_iter(&*keys);
        if !value.is_object() && is_overridden(self.from, &path) {
            self.to.set_from(&path, value.clone(), self.from, &path)?;
        }
        for (key, inner) in entries(value) {
            keys.push(key);
            self.keep_overrides(keys, &inner)?;
            keys.pop();
        }
        Ok(())
    }

    fn model(&mut self) -> anyhow::Result<()> {
        let model = self.tree["model"].clone();
        self.set("model", json!({}), "model")?;
        for (key, value) in entries(&model) {
            let target = match key.as_str() {
                "arch" => "model.type".to_owned(),
                "criterion" | "postprocessor" | "image_size" | "num_classes" => key.clone(),
                "finetuned" if model["load_finetuned"] != false && value != "" => "tuning".into(),
                "pretrained" if model["load_pretrained"] != false => key.clone(),
                "load_pretrained" if value == false => "pretrained".to_owned(),
                "finetuned" | "load_finetuned" | "pretrained" | "load_pretrained" => continue,
                _ => format!("model.{key}"),
            };
            self.set(&target, value, &format!("model.{key}"))?;
        }
        Ok(())
    }

    fn run(&mut self) -> anyhow::Result<()> {
        // LAVIS's one optimiser; it spares the one-dimensional tensors from decay.
        let optimizer = json!({
            "type": "AdamW", "weight_decay": 0.05, "betas": [0.9, 0.999], "no_decay": ["one_dimensional"],
        });
        self.set("optimizer", optimizer, "run")?;
        self.set("lr_scheduler", json!({"type": "constant_lr"}), "run")?;
        let run = self.tree["run"].clone();
        let by_iteration = run["runner"] == "runner_iter";
        if by_iteration && run["max_iters"].is_null() {
            bail!("{}", self.from.report("run.runner", "`runner_iter` needs `max_iters`"));
        }
        for (key, value) in entries(&run).into_iter().filter(|(_, value)| !value.is_null()) {
            let source = format!("run.{key}");
            match key.as_str() {
                "runner" | "train_dataset_ratios" => {}
                key if SPLIT_KEYS.contains(&key) => {}
                "max_epoch" if by_iteration => {
                    self.without_effect(&source, "runner_iter counts `max_iters`")?
                }
                "max_iters" | "iters_per_inner_epoch" if !by_iteration => {
                    self.without_effect(&source, "only runner_iter counts batches")?;
                }
                "lr_decay_rate" if run["lr_sched"] != "linear_warmup_step_lr" => {
                    self.without_effect(&source, "only linear_warmup_step_lr has drops")?;
                }
                "rank" | "gpu" | "dist_backend" => {
                    self.without_effect(&source, "the launcher decides")?
                }
                "save_last" if value == true => {}
                "save_freq" => self.set("checkpoint_freq", value.as_u64().unwrap_or(0), &source)?,
                "lr_layer_decay" => {
                    self.set("optimizer.layer_decay", json!({"factor": value}), &source)?
                }
                _ => {
                    let own = [key.as_str()];
                    let moved = MOVED.iter().find(|(name, _)| *name == key);
                    for target in moved.map_or(&own[..], |(_, targets)| targets) {
                        let block = target.split_once('.').map(|(block, _)| block);
                        if block.is_none_or(|block| self.to.contains(block)) {
                            self.set(target, value.clone(), &source)?;
                        }
                    }
                }
            }
        }
        for (given, replaced) in [
            ("batch_size_train", "train_dataloader.total_batch_size"),
            ("max_iters", if by_iteration { "epochs" } else { "max_iters" }),
        ] {
            if !run[given].is_null() {
                self.to.remove(replaced);
            }
        }
        Ok(())
    }

    fn without_effect(&self, source: &str, reason: &str) -> anyhow::Result<()> {
        let report = self.from.report(source, format!("`{source}` has no effect")).at_key();
        let report = report.hint(reason);
        anyhow::ensure!(!is_overridden(self.from, source), "{report}");
        tracing::warn!("{report}");
        Ok(())
    }

    fn loaders(&mut self) -> anyhow::Result<()> {
        let standard = self.to.to_value();
        let names: Vec<_> =
            entries(&self.tree["datasets"]).into_iter().map(|(name, _)| name).collect();
        let ratios = self.tree["run"]["train_dataset_ratios"].clone();
        if ratios.is_object() && !names.iter().map(|name| &ratios[name]).all(Value::is_number)
            || entries(&ratios).iter().any(|(name, _)| !names.contains(name))
        {
            let message = format!("the ratios must name each data set: {}", names.join(", "));
            bail!("{}", self.from.report("run.train_dataset_ratios", message));
        }
        for (key, (_, loader)) in SPLIT_KEYS.into_iter().zip(LOADERS) {
            let source = format!("run.{key}");
            let splits: Vec<String> =
                self.from.get::<Option<_>>(source.as_str())?.unwrap_or_default();
            let trains = loader == TRAIN_LOADER;
            let mut block = standard[if trains { TRAIN_LOADER } else { VAL_LOADER }].clone();
            let transforms = block["dataset"]["transforms"].take();
            let (mut parts, mut weights) = (Vec::new(), Vec::new());
            for name in &names {
                for split in &splits {
                    if let Some(part) = self.dataset(name, split, trains, &transforms)? {
                        weights.push(ratios[name].clone());
                        parts.push((name, part));
                    }
                }
            }
            self.to.remove(loader);
            block["dataset"] = match &parts[..] {
                [] if splits.is_empty() => continue,
                [] => bail!("{}", self.from.report(source.as_str(), "no data set has this split")),
                [(_, only)] => only.clone(),
                // As in LAVIS, data sets are never joined for evaluation: their ids and classes differ.
                [(name, first), ..] if !trains => {
                    tracing::warn!(
                        "`{source}` matches {} data sets; `{name}` is the one evaluated",
                        parts.len()
                    );
                    first.clone()
                }
                _ => {
                    let datasets: Vec<_> = parts.iter().map(|(_, part)| part).collect();
                    let ratios = ratios.is_object().then_some(weights);
                    json!({"type": "Mixed", "datasets": datasets, "ratios": ratios})
                }
            };
            self.set(loader, block, "datasets")?;
        }
        Ok(())
    }

    /// One split of one data set, or `None` if it has no such split.
    fn dataset(
        &mut self,
        name: &str,
        split: &str,
        trains: bool,
        standard: &Value,
    ) -> anyhow::Result<Option<Value>> {
        let written = self.tree["datasets"][name].clone();
        let (info, source) = (&written["build_info"], format!("datasets.{name}"));
        let (images, labels) = (&info["images"]["storage"], &info["annotations"][split]["storage"]);
        let mut dataset = if info[split].is_object() {
            info[split].clone()
        } else if !labels.is_null() {
            json!({"type": "CocoDetection", "ann_file": labels, "img_folder": images})
        } else if !images.is_null() && info["annotations"].is_null() {
            json!({"type": "DataFolder", "dir": images, "split": split})
        } else if info.is_object() {
            return Ok(None);
        } else {
            bail!(
                "{}",
                self.from
                    .report(source.as_str(), format!("the data set `{name}` has no `build_info`"))
            );
        };
        for (key, _) in entries(&written).into_iter().filter(|_| trains) {
            if !["build_info", "vis_processor", "type", "data_type"].contains(&key.as_str()) {
                self.without_effect(
                    &format!("{source}.{key}"),
                    "only images and their labels are read",
                )?;
            }
        }
        let phase = if trains { "train" } else { "eval" };
        let (mut processor, source) =
            (written["vis_processor"][phase].clone(), format!("{source}.vis_processor.{phase}"));
        if let Some(size) =
            processor.as_object_mut().and_then(|block| block.shift_remove("image_size"))
        {
            let size = if size.is_number() { json!([size, size]) } else { size };
            self.set("image_size", size, &format!("{source}.image_size"))?;
        }
        let is_lavis = processor["name"]
            .as_str()
            .is_some_and(|name| name.ends_with(&format!("_image_{phase}")));
        if is_lavis {
            self.without_effect(
                &format!("{source}.name"),
                "the task's own transforms are used at this size",
            )?;
        }
        let is_own = !is_lavis && !entries(&processor).is_empty();
        dataset["transforms"] = if is_own { processor } else { standard.clone() };
        Ok(Some(dataset))
    }
}
