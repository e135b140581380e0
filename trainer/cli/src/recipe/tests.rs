use std::sync::{Arc, Mutex};

use railkit_config::Dialect;
use railkit_kernels::Device;
use railkit_models::Runtime;
use railkit_registry::Precedence;
use serde_json::{Value, json};

use super::*;
use crate::components::{self, TaskBuilder, TaskParts};

const LAVIS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/lavis.yaml");

fn source(config: &str, update: &[&str]) -> Source {
    let update = update.iter().map(|word| word.to_string()).collect();
    Source { config: Some(config.into()), update, ..Source::default() }
}

fn resolve(config: &str, update: &[&str]) -> anyhow::Result<Value> {
    Ok(source(config, update).resolve(&components::builtin()?)?.tree().clone())
}

/// Resolves `text` on top of a recipe.
fn resolve_file(text: &str, update: &[&str]) -> Value {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, format!("__include__: ['builtin:centernet_r18.yml']\n{text}")).unwrap();
    resolve(file.path().to_str().unwrap(), update).unwrap()
}

#[test]
fn every_recipe_is_sound_and_builds_its_model() {
    let registry = components::builtin().unwrap();
    for (name, _) in recipes() {
        let source = source(name, &[]);
        let findings = source.load(&registry).unwrap().check(&registry, Purpose::Inspect).unwrap();
        assert_eq!([findings.errors, findings.warnings].concat(), [""; 0], "{name}");
        let config = source.resolve(&registry).unwrap().tree().clone();
        assert!(!config.to_string().contains("\"auto\""), "{name}: {config}");
        // A mirror image may be another class, unless data shows otherwise. The baseline repeats its peer.
        let ops = config[TRAIN_LOADER]["dataset"]["transforms"]["ops"].as_array().unwrap();
        let mirrors = ops.iter().any(|op| op.to_string().contains("Flip") && op["p"] != 0.0);
        assert_eq!(mirrors, name == "centernet_baseline", "{name}");
        if !name.contains("_r") {
            components::task(&registry, &config, &Runtime::new(Device::reference())).unwrap();
        }
    }
}

#[test]
fn image_size_reaches_every_resize_and_keeps_the_spread_of_scales() {
    let sizes = |config: &Value| {
        let size = |loader: &str| config[loader]["dataset"]["transforms"]["ops"][0]["size"].clone();
        json!([size("train_dataloader"), size("val_dataloader"), config["eval_spatial_size"]])
    };
    let exact = resolve("centernet_r18", &["image_size=[96, 160]"]).unwrap();
    assert_eq!(sizes(&exact), json!([[96, 160], [96, 160], [96, 160]]));
    let halved = resolve_file(
        "val_dataloader: {dataset: {transforms: {ops: [{type: Resize, size: [320, 640]}]}}}
train_dataloader: {collate_fn: {type: BatchImageCollateFunction, scales: [512, 640, 768]}}",
        &["image_size=320"],
    );
    assert_eq!(sizes(&halved), json!([[160, 320], [160, 320], [160, 320]]));
    assert_eq!(halved["train_dataloader"]["collate_fn"]["scales"], json!([256, 320, 384]));
    assert!(resolve("shapes", &["image_size=0"]).is_err());
}

#[test]
fn image_size_keeps_a_crops_share_and_yields_to_a_typed_size() {
    let ops = "[{type: Resize, size: 256}, {type: CenterCrop, size: 224}]";
    let text = format!("val_dataloader: {{dataset: {{transforms: {{ops: {ops}}}}}}}");
    let config = resolve_file(&text, &["image_size=448"]);
    let ops = &config["val_dataloader"]["dataset"]["transforms"]["ops"];
    assert_eq!((&ops[0]["size"], &ops[1]["size"]), (&json!(512), &json!([448, 448])));

    for word in
        ["val_dataloader.dataset.transforms.ops.0.size=[64, 96]", "eval_spatial_size=[64, 96]"]
    {
        let config = resolve("shapes", &[word]).unwrap();
        for loader in ["train_dataloader", "val_dataloader"] {
            assert_eq!(config[loader]["dataset"]["transforms"]["ops"][0]["size"], json!([64, 96]));
        }
    }
}

#[test]
fn either_spelling_of_epochs_overrides_the_other() {
    assert_eq!(resolve("shapes", &["epoches=7"]).unwrap()["epochs"], 7);
    assert_eq!(resolve_file("epoches: 5", &["epochs=2"])["epochs"], 2);
    let config = loader().overrides(["epochs=3"]).load_str("epoches: 72").unwrap();
    assert_eq!(
        Draft::new(&config, &components::builtin().unwrap()).unwrap().to_value(),
        json!({"epochs": 3})
    );
    let by_iteration = resolve("shapes", &["max_iters=5"]).unwrap();
    assert_eq!((&by_iteration["max_iters"], &by_iteration["epochs"]), (&json!(5), &Value::Null));
}

#[test]
fn the_average_and_the_scaler_need_no_type() {
    let words = ["use_ema=true", "ema.decay=0.9", "use_amp=true", "scaler.enabled=false"];
    let config = resolve("shapes", &words).unwrap();
    assert_eq!(config["ema"], json!({"decay": 0.9, "type": "ModelEMA"}));
    assert_eq!(config["scaler"]["type"], "GradScaler");
    assert!(resolve("shapes", &["use_ema=true", "ema.type=Other"]).is_err());
}

#[test]
fn unused_keys_in_a_file_only_warn_unless_they_are_slips() {
    let registry = components::builtin().unwrap();
    let findings = |text: &str| {
        let config = loader().load_str(&format!("__include__: ['builtin:shapes.yml']\n{text}"));
        let found = Draft::new(&config.unwrap(), &registry)
            .unwrap()
            .check(&registry, Purpose::Train)
            .unwrap();
        (found.errors.len(), found.warnings.len())
    };
    assert_eq!(findings("PResNet: {depth: 18}\nuse_focal_loss: true"), (0, 2));
    assert_eq!(findings("use_emma: true"), (1, 0));
}

#[test]
fn lavis_becomes_the_one_shape() {
    let config = resolve(LAVIS, &["run.beta2=0.98"]).unwrap();
    assert_eq!(config["model"], json!({"type": "CenterNet", "model_type": "tiny", "neck": 32}));
    assert_eq!((&config["max_iters"], &config["epochs"]), (&json!(300), &Value::Null));
    assert_eq!(config["optimizer"]["betas"], json!([0.9, 0.98]));
    assert_eq!(config["lr_scheduler"]["type"], "linear_warmup_cosine_lr");
    assert_eq!(config["train_dataloader"]["dataset"]["ratios"], json!([2, 1]));
    assert_eq!(config["train_dataloader"]["batch_size"], 16);
    assert_eq!(config["val_dataloader"]["dataset"]["seed"], 1);
    assert!(config["test_dataloader"].is_null());
    let own = resolve(LAVIS, &["optimizer.lr=0.5"]).unwrap();
    assert_eq!(
        (&own["optimizer"]["lr"], &own["optimizer"]["type"]),
        (&json!(0.5), &json!("AdamW"))
    );

    let refusal = |word| format!("{:#}", resolve(LAVIS, &[word]).unwrap_err());
    assert!(refusal("run.num_beams=5").contains("nothing uses `num_beams`"));
    assert!(refusal("run.max_epoch=5").contains("has no effect"));
    assert!(refusal("run.num_beams=many").contains("num_beams"));
    assert!(refusal("run.lr_sched=linear_warmup_cosin_lr").contains("`linear_warmup_cosine_lr`?"));
    assert!(refusal("run.train_dataset_ratios.other=1").contains("must name each data set"));
}

#[test]
fn a_data_folder_keeps_the_transforms_of_mixed_data_sets() {
    let config = resolve(LAVIS, &["data=somewhere"]).unwrap();
    let dataset = &config["train_dataloader"]["dataset"];
    assert_eq!(dataset["type"], "DataFolder");
    assert_eq!(dataset["transforms"]["ops"][0]["type"], "Resize");
}

#[test]
fn generation_and_retrieval_keys_reach_a_task_that_shares_them() {
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Captioning {
        max_len: u32,
        num_beams: u32,
        k_test: u32,
    }
    let (mut registry, seen) = (components::builtin().unwrap(), Arc::new(Mutex::new(None)));
    let record = seen.clone();
    let task = registry.add("captioning", move |s: Captioning, _| {
        *record.lock().unwrap() = Some([s.max_len, s.num_beams, s.k_test]);
        Ok(Box::new(TaskParts::build) as TaskBuilder)
    });
    task.unwrap().share(["max_len", "num_beams", "k_test"]);
    let words = ["run.task=captioning", "run.max_len=30", "run.num_beams=5", "run.k_test=128"];
    let config = source(LAVIS, &words).resolve(&registry).unwrap();
    components::task(&registry, config.tree(), &Runtime::new(Device::reference())).unwrap();
    assert_eq!(*seen.lock().unwrap(), Some([30, 5, 128]));
}

fn construction(config: &Value, precedence: Precedence) -> Value {
    let registry = components::builtin().unwrap();
    let scope = registry.scope(config).unwrap().precedence(precedence);
    let present = targets::targets().into_iter().filter(|target| scope.has(target.key()));
    let plan = scope.dry_run(&Vec::from_iter(present));
    assert!(plan.problems.is_empty(), "{:?}", plan.problems);
    plan.calls.iter().map(|(key, call)| (key.clone(), call.to_json())).collect()
}

/// The recipe `shapes`, with blocks that mean something else under PaddleDetection's rules.
fn paddle_tree() -> Value {
    let mut tree = resolve("shapes", &[]).unwrap();
    tree["model"] = json!({"type": "CenterNet", "model_type": "resnet18", "num_classes": 5});
    tree["CenterNet"] = json!({"neck": 24});
    tree["ResNet"] = json!({"freeze_norm": true, "depth": 50});
    tree["AdamW"] = json!({"eps": 0.001, "lr": 9.0});
    tree["DataLoader"] = json!({"num_workers": 1});
    tree
}

#[test]
fn a_final_config_builds_what_paddles_rules_meant_without_them() {
    let (registry, written) = (components::builtin().unwrap(), paddle_tree());
    let meant = construction(&written, Precedence::Paddle);
    let model = &meant["model"]["args"];
    assert_eq!([&model["num_classes"], &model["neck"]], [5, 24]);
    assert_eq!(model["backbone"]["args"]["freeze_norm"], true);
    assert_eq!(model["backbone"]["args"]["depth"], 18);

    let facts = Facts { classes: Some(80), ..Facts::new(DataStatistics::PLACEHOLDER) };
    let finalize = |loaded: Config| {
        let draft = Draft::new(&loaded, &registry).unwrap();
        assert_eq!(draft.check(&registry, Purpose::Train).unwrap().warnings, [""; 0]);
        FinalConfig::new(&draft, &facts, &registry).unwrap()
    };
    let config = finalize(loader().dialect(Dialect::PpDet).load_str(&written.to_string()).unwrap());
    assert_eq!(construction(config.tree(), Precedence::RtDetr), meant);
    assert!(!config.to_yaml().contains("precedence"));
    let resumed = finalize(loader().load_str(&config.to_yaml()).unwrap());
    assert_eq!(resumed.tree(), config.tree());

    let mut stored = written;
    stored["_paddle_precedence"] = true.into();
    assert_eq!(FinalConfig::migrate(&stored, &facts, &registry).unwrap(), config.shareable());
    let carried = Source::default().load_carried(&stored, "w".as_ref(), true, &registry).unwrap();
    assert_eq!(construction(&carried.to_value(), Precedence::RtDetr), meant);
    assert!(!carried.contains("_paddle_precedence"));
}

#[test]
fn weights_that_describe_only_their_model_get_its_recipe() {
    let carried = json!({"model": "CenterNet", "CenterNet": {"backbone": "TinyNet"}});
    let source = Source { update: vec!["optimizer.lr=0.5".into()], ..Source::default() };
    let draft = source.load_carried(&carried, "w".as_ref(), true, &components::builtin().unwrap());
    let config = draft.unwrap().to_value();
    assert_eq!(config["CenterNet"], json!({"backbone": "TinyNet", "box_size": "auto"}));
    assert_eq!(config["optimizer"]["lr"], 0.5);
    assert_eq!(config["lr_scheduler"]["type"], "CosineDecay");
}
