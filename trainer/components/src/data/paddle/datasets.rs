//! The data set blocks of PaddleDetection's static-graph configs.

use std::path::PathBuf;
use std::sync::Arc;

use railkit_registry::{Error, Registry};
use railkit_sampler::BoxError;
use railkit_vision::dataset::{Coco, Record, Voc, image_files};
use railkit_vision::transform::{self, Transform};
use railkit_vision::{Dataset, Sample};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::data::datasets::DatasetSpec;
use crate::data::transforms::TransformList;

const VOC_CLASSES: &str = "aeroplane bicycle bird boat bottle bus car cat chair cow diningtable \
    dog horse motorbike person pottedplant sheep sofa train tvmonitor";

pub(super) fn register(registry: &mut Registry) -> Result<(), Error> {
    registry.add("COCODataSet", |block: CocoDataSet, _| Ok(block.spec()))?;
    registry.add("VOCDataSet", |block: VocDataSet, _| Ok(block.spec()))?;
    registry.add("ImageFolder", |block: ImageFolder, _| Ok(block.spec()))?;
    Ok(())
}

/// What all of PaddleDetection's data sets have.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct DatasetPaths {
    /// The folder that the other paths start from.
    dataset_dir: PathBuf,
    /// The folder of images.
    image_dir: PathBuf,
    /// The annotation file, or the list of images and XML files.
    anno_path: PathBuf,
    /// Only this many images are used, if it is above 0.
    sample_num: i64,
    /// Whether the `gt_class` field counts from 1.
    with_background: bool,
}

impl Default for DatasetPaths {
    fn default() -> Self {
        let [dataset_dir, image_dir, anno_path] = Default::default();
        Self { dataset_dir, image_dir, anno_path, sample_num: -1, with_background: true }
    }
}

impl DatasetPaths {
    fn spec(
        self,
        open: impl Fn(&Self) -> railkit_vision::Result<Dataset> + Send + Sync + 'static,
    ) -> DatasetSpec {
        let transforms: TransformList = vec![Arc::new(Background(self.with_background))];
        let open = move || {
            let mut dataset = open(&self)?;
            let mut numbers = 1..;
            dataset.retain(|_| self.sample_num < 1 || numbers.next() <= Some(self.sample_num));
            Ok(dataset)
        };
        DatasetSpec::new(open, transforms)
    }
}

struct Background(bool);

impl Transform for Background {
    fn apply(&self, sample: &mut Sample, _: &mut transform::Context) -> Result<(), BoxError> {
        sample.format.background = self.0;
        Ok(())
    }

    fn is_fixed(&self) -> bool {
        true
    }
}

/// Boxes and polygons in COCO JSON.
#[derive(Deserialize, JsonSchema)]
struct CocoDataSet {
    #[serde(flatten)]
    paths: DatasetPaths,
}

impl CocoDataSet {
    fn spec(self) -> DatasetSpec {
        self.paths.spec(|paths| {
            let mut coco = Coco::new(paths.dataset_dir.join(&paths.anno_path));
            coco.img_folder = Some(paths.dataset_dir.join(&paths.image_dir));
            coco.return_masks = true;
            coco.open()
        })
    }
}

/// Boxes in Pascal VOC's XML.
#[derive(Deserialize, JsonSchema)]
struct VocDataSet {
    #[serde(flatten)]
    paths: DatasetPaths,
    /// Whether the classes are Pascal VOC's twenty.
    #[serde(default)]
    use_default_label: bool,
    /// Otherwise, the file of class names; by default `label_list.txt`.
    #[serde(default)]
    label_list: Option<PathBuf>,
}

impl VocDataSet {
    fn spec(self) -> DatasetSpec {
        let names = self.label_list.unwrap_or_else(|| "label_list.txt".into());
        self.paths.spec(move |paths| {
            let mut voc = Voc::new(paths.dataset_dir.join(&paths.image_dir));
            voc.list = Some(paths.dataset_dir.join(&paths.anno_path));
            voc.label_file = Some(paths.dataset_dir.join(&names));
            voc.classes =
                self.use_default_label.then(|| VOC_CLASSES.split(' ').map(String::from).collect());
            voc.open()
        })
    }
}

/// Images without labels. For classification, see `ClassFolders`.
#[derive(Deserialize, JsonSchema)]
struct ImageFolder {
    #[serde(flatten)]
    paths: DatasetPaths,
    /// Makes no difference, nor does `anno_path`: a model's weights carry its classes.
    #[serde(default, rename = "use_default_label")]
    _default_label: Option<bool>,
}

impl ImageFolder {
    fn spec(self) -> DatasetSpec {
        self.paths.spec(|paths| {
            let dir = paths.dataset_dir.join(&paths.image_dir);
            if dir.as_os_str().is_empty() {
                let requirement = "must name the folder of images".into();
                return Err(railkit_vision::Error::Setting { key: "image_dir", requirement });
            }
            let records = (0..).zip(image_files(&dir)?).map(|(id, path)| Record::new(id, path));
            Dataset::new(dir, Vec::new(), records.collect())
        })
    }
}
