//! A model as the Hugging Face hub stores it, translated into a railkit config.

mod detr;
mod preprocessor;
mod resnet;
mod rtdetr;
mod rtdetr_tensors;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use railkit_checkpoint::{Rule, Weights};
use railkit_vision::Category;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use self::preprocessor::Preprocessor;
use crate::error::{Error, Result};

const CONFIG: &str = "config.json";
const PREPROCESSOR: &str = "preprocessor_config.json";
/// Far above the 1.5 MB that ImageNet-22k's names take.
const MAX_BYTES: u64 = 64 << 20;

/// One of transformers' model classes that railkit has too.
struct Architecture {
    name: &'static str,
    model_type: &'static str,
    translate: fn(&JsonFile) -> Result<Model>,
}

const ARCHITECTURES: [Architecture; 4] = [
    Architecture { name: "DetrForObjectDetection", model_type: "detr", translate: detr::translate },
    Architecture {
        name: "RTDetrForObjectDetection",
        model_type: "rt_detr",
        translate: rtdetr::translate,
    },
    Architecture {
        name: "RTDetrV2ForObjectDetection",
        model_type: "rt_detr_v2",
        translate: rtdetr::translate,
    },
    Architecture {
        name: "DFineForObjectDetection",
        model_type: "d_fine",
        translate: rtdetr::translate,
    },
];

/// Makes a file's tensors those of the model of this config.
type Restack = fn(Weights, &Value) -> Result<Weights>;

/// What an architecture makes of its `config.json`.
pub(super) struct Model {
    /// The model, its criterion and its postprocessor.
    pub config: Value,
    /// From the names in the weights file to the model's.
    pub renames: Vec<Rule>,
    /// In place of those, where transformers also divides the tensors differently.
    pub restack: Option<Restack>,
    /// The least score that transformers reports by default.
    pub threshold: f32,
}

#[derive(Deserialize)]
struct Common {
    model_type: Option<String>,
    architectures: Option<Vec<String>>,
    id2label: Option<BTreeMap<u32, String>>,
    num_labels: Option<u16>,
}

struct JsonFile {
    path: PathBuf,
    bytes: Vec<u8>,
}

impl JsonFile {
    fn fetch(repository: &Path, name: &str) -> Result<Option<Self>> {
        let Some(path) = railkit_hub::fetch_file(repository, name)? else { return Ok(None) };
        let mut file = Self { path, bytes: Vec::new() };
        if file.path.metadata().is_ok_and(|found| found.len() > MAX_BYTES) {
            return Err(file.fault(format!("it is larger than {} MiB", MAX_BYTES >> 20)));
        }
        file.bytes = std::fs::read(&file.path).map_err(|cause| file.fault(cause))?;
        Ok(Some(file))
    }

    fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        let (text, ..) = encoding_rs::UTF_8.decode(&self.bytes);
        serde_json::from_str(&text).map_err(|cause| self.fault(cause))
    }

    fn fault(&self, cause: impl ToString) -> Error {
        Error::HubLayout { path: self.path.clone(), cause: cause.to_string() }
    }

    /// The error for a setting that would make the model another one than railkit's.
    fn lacks(&self, what: &str) -> Error {
        self.fault(format!("railkit does not have {what}"))
    }

    fn require(&self, holds: bool, what: &str) -> Result<()> {
        holds.then_some(()).ok_or_else(|| self.lacks(what))
    }
}

/// The model of a hub name, of a folder in that layout or of the weights file in one, and its classes.
/// `None` if there is no `config.json` of transformers.
pub(super) fn describe(source: &Path) -> Result<Option<(Model, Vec<Category>)>> {
    let is_its_file =
        ["model.safetensors", "pytorch_model.bin"].iter().any(|name| source.ends_with(name));
    let beside = source.with_file_name(".");
    let repository = if is_its_file && source.is_file() { &beside } else { source };
    let Some(file) = JsonFile::fetch(repository, CONFIG)? else { return Ok(None) };
    let Common { model_type, architectures, id2label, num_labels } = file.parse()?;
    let Some(model_type) = model_type else { return Ok(None) };
    let name = architectures.into_iter().flatten().next();
    let is_meant = |known: &&Architecture| {
        known.model_type == model_type && name.as_ref().is_none_or(|name| name == known.name)
    };
    let Some(architecture) = ARCHITECTURES.iter().find(is_meant) else {
        let known = ARCHITECTURES.iter().map(|known| known.name).collect();
        return Err(Error::UnknownArchitecture {
            path: file.path,
            name: name.unwrap_or(model_type),
            known,
        });
    };

    let unnamed =
        || (0..num_labels.unwrap_or(2).into()).map(|id| (id, format!("LABEL_{id}"))).collect();
    let labels = id2label.unwrap_or_else(unnamed);
    // transformers takes the number of rows from the number of names, whatever their ids are.
    let rows = 0..labels.len() as u32;
    let name = |id| labels.get(&id).cloned().unwrap_or_else(|| format!("LABEL_{id}"));
    let categories =
        with_coco_ids(rows.map(|id| Category { id: id.into(), name: name(id) }).collect());

    let preprocessor = JsonFile::fetch(repository, PREPROCESSOR)?;
    let preprocessor =
        preprocessor.ok_or_else(|| file.fault(format!("{PREPROCESSOR} is missing beside it")))?;
    let mut settings = preprocessor.parse::<Preprocessor>()?;
    if model_type != "detr" {
        settings.take_rtdetr_defaults();
    }
    let (ops, mut model) = (settings.transforms(&preprocessor)?, (architecture.translate)(&file)?);
    if ops[0]["size"].is_array() {
        model.config["eval_spatial_size"] = ops[0]["size"].clone();
    }
    model.config["num_classes"] = categories.len().into();
    // Pictures keep their shapes, and padding one for another's sake would change its result.
    let dataset = json!({"type": "DataFolder", "transforms": {"type": "Compose", "ops": ops}});
    model.config["val_dataloader"] =
        json!({"type": "DataLoader", "dataset": dataset, "batch_size": 1});
    Ok(Some((model, categories)))
}

/// Models that number COCO's classes from 0 to 79 get COCO's own ids and names. The hub spells a few
/// of those as Pascal VOC does, such as `aeroplane` and `sofa`.
fn with_coco_ids(categories: Vec<Category>) -> Vec<Category> {
    const MOST_RESPELT: usize = 8;
    let coco = Category::of_coco();
    let respelt = categories.iter().zip(&coco).filter(|(own, coco)| own.name != coco.name).count();
    if categories.len() == coco.len() && respelt <= MOST_RESPELT { coco } else { categories }
}
