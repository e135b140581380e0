//! The data set blocks.

use std::path::PathBuf;
use std::sync::Arc;

use railkit_registry::{Context, Error, Inject, Registry};
use railkit_vision::dataset::{ClassFolders, Coco, DataFolder, Shapes, Split, Voc, Yolo};
use railkit_vision::{Dataset, Transform};
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::transforms::{TransformList, Transforms};

type Open = Arc<dyn Fn() -> railkit_vision::Result<Dataset> + Send + Sync>;

/// What a data set block builds: how to open it, and its transforms. It may mix several.
#[derive(Clone)]
#[non_exhaustive]
pub struct DatasetSpec {
    /// The data sets, of which there is at least one.
    pub parts: Vec<DatasetPart>,
}

/// One of the data sets of a [`DatasetSpec`].
#[derive(Clone)]
pub struct DatasetPart {
    open: Open,
    /// The settings of a data folder, whose splits a run opens together.
    pub folder: Option<DataFolder>,
    pub(super) transforms: TransformList,
    /// Its share of the draws; with none, it is just joined to the others.
    pub ratio: Option<f64>,
}

impl DatasetPart {
    /// Reads its labels.
    pub fn open(&self) -> railkit_vision::Result<Dataset> {
        (self.open)()
    }

    /// A split of a data folder, without transforms.
    pub fn in_folder(folder: DataFolder) -> Self {
        let own = folder.clone();
        Self {
            open: Arc::new(move || own.open()),
            folder: Some(folder),
            transforms: TransformList::new(),
            ratio: None,
        }
    }
}

impl DatasetSpec {
    /// One data set, which `open` reads when a loader needs it.
    pub fn new(
        open: impl Fn() -> railkit_vision::Result<Dataset> + Send + Sync + 'static,
        transforms: Vec<Arc<dyn Transform>>,
    ) -> Self {
        Self {
            parts: vec![DatasetPart {
                open: Arc::new(open),
                folder: None,
                transforms,
                ratio: None,
            }],
        }
    }
}

/// A format's own settings, and `transforms` beside them.
#[derive(Deserialize, JsonSchema)]
struct Block<S> {
    #[serde(flatten)]
    source: S,
    /// What is done to each sample.
    #[serde(default)]
    transforms: Option<Transforms>,
}

fn add<S: DeserializeOwned + JsonSchema + Send + Sync + 'static>(
    registry: &mut Registry,
    name: &str,
    open: fn(&S) -> railkit_vision::Result<Dataset>,
) -> Result<(), Error> {
    registry.add(name, move |block: Block<S>, context| spec(block, context, open))?;
    Ok(())
}

fn spec<S: Send + Sync + 'static>(
    Block { source, transforms }: Block<S>,
    context: &Context,
    open: fn(&S) -> railkit_vision::Result<Dataset>,
) -> Result<DatasetSpec, railkit_sampler::BoxError> {
    Ok(DatasetSpec::new(move || open(&source), Transforms::build(transforms.as_ref(), context)?))
}

pub(super) fn register(registry: &mut Registry) -> Result<(), Error> {
    registry.add("DataFolder", |block: Block<DataFolder>, context| {
        let transforms = Transforms::build(block.transforms.as_ref(), context)?;
        Ok(DatasetSpec {
            parts: vec![DatasetPart { transforms, ..DatasetPart::in_folder(block.source) }],
        })
    })?;
    add(registry, "Shapes", Shapes::open)?;
    add(registry, "ClassFolders", ClassFolders::open)?;
    add(registry, "YoloDetection", YoloDetection::open)?;
    add(registry, "VOCDetection", VocDetection::open)?;
    registry
        .add("CocoDetection", |block, context| spec(block, context, CocoDetection::open))?
        .share(["remap_mscoco_category"]);
    registry.add("Mixed", Mixed::build)?.check(Mixed::check);
    registry.label::<DatasetSpec>("data set");
    Ok(())
}

/// Boxes in COCO JSON.
#[derive(Deserialize, JsonSchema)]
struct CocoDetection {
    #[serde(flatten)]
    files: Coco,
    /// Makes no difference: classes are indexed in the order of their ids, and results use the ids.
    #[serde(default, rename = "remap_mscoco_category")]
    _remap: bool,
}

impl CocoDetection {
    fn open(&self) -> railkit_vision::Result<Dataset> {
        self.files.open()
    }
}

/// Boxes in Pascal VOC's XML.
#[derive(Deserialize, JsonSchema)]
struct VocDetection {
    /// The folder with `Annotations` and `JPEGImages`, or with XML files beside their images.
    root: PathBuf,
    /// The list of images, relative to `root`; by default all are used.
    #[serde(default)]
    ann_file: Option<PathBuf>,
    /// A file of class names, relative to `root`; by default those that occur, sorted.
    #[serde(default)]
    label_file: Option<PathBuf>,
}

impl VocDetection {
    fn open(&self) -> railkit_vision::Result<Dataset> {
        let mut voc = Voc::new(&self.root);
        voc.list = self.ann_file.as_ref().map(|file| self.root.join(file));
        voc.label_file = self.label_file.as_ref().map(|file| self.root.join(file));
        voc.open()
    }
}

/// Boxes in YOLO text.
#[derive(Deserialize, JsonSchema)]
struct YoloDetection {
    /// The `data.yaml`.
    data: PathBuf,
    /// Which of its lists of images to use.
    #[serde(default)]
    split: Split,
}

impl YoloDetection {
    fn open(&self) -> railkit_vision::Result<Dataset> {
        match Yolo::from_data_yaml(&self.data)?.into_iter().find(|(own, _)| *own == self.split) {
            Some((_, yolo)) => yolo.open(),
            None => {
                let cause = format!("has no {} split", self.split);
                Err(railkit_vision::Error::File { path: self.data.clone(), cause })
            }
        }
    }
}

/// Several data sets, each with its own transforms. Classes are joined by name.
#[derive(Deserialize, JsonSchema)]
struct Mixed {
    /// The data sets.
    datasets: Vec<Inject<DatasetSpec>>,
    /// Each one's share of the training batches; by default they are just joined.
    #[serde(default)]
    ratios: Option<Vec<f64>>,
}

impl Mixed {
    fn check(&self) -> Result<(), String> {
        match (self.datasets.len(), self.ratios.as_ref().map(Vec::len)) {
            (0, _) => Err("`datasets` is empty".into()),
            (sets, Some(ratios)) if sets != ratios => {
                Err(format!("{ratios} `ratios` for {sets} `datasets`"))
            }
            _ => Ok(()),
        }
    }

    fn build(self, context: &Context) -> Result<DatasetSpec, railkit_sampler::BoxError> {
        let mut parts = Vec::new();
        for (number, dataset) in self.datasets.iter().enumerate() {
            let [part] = &context.build(dataset)?.parts[..] else {
                return Err("a `Mixed` cannot hold another; list all the data sets in one".into());
            };
            let ratio = self.ratios.as_ref().and_then(|ratios| ratios.get(number).copied());
            parts.push(DatasetPart { ratio, ..part.clone() });
        }
        Ok(DatasetSpec { parts })
    }
}
