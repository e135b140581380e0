//! The labels of `--gt`, and which of their images results or given files belong to.

mod choice;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use railkit_vision::Dataset;
use railkit_vision::dataset::{DataFolder, ImageMention, LabelFormat, Layout, Split};
use railkit_vision::eval::detection_cap;

pub use self::choice::{Choice, Place};
use crate::console::{counted, shown};
use crate::data::EarlierSplit;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Which images of --gt [default: the split that the results or images belong to]
    #[arg(long, requires = "gt")]
    split: Option<Images>,
    /// Read only labels of this format: coco, yolo, voc, labelme, cvat, csv or classes
    #[arg(long, value_name = "FORMAT", requires = "gt")]
    label_format: Option<LabelFormat>,
}

impl Args {
    pub fn names_split(&self) -> bool {
        self.split.is_some()
    }
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Images {
    Train,
    #[value(aliases = ["valid", "validation"])]
    Val,
    Test,
    All,
}

/// A data folder or label file, with each of its own splits read.
pub struct GroundTruth {
    path: PathBuf,
    /// Whether `path` holds the labels themselves, unlike a folder or a `data.yaml`.
    is_label_file: bool,
    label_format: Option<LabelFormat>,
    wanted: Option<Images>,
    splits: Vec<(Split, Dataset)>,
}

impl GroundTruth {
    pub fn open(path: &Path, args: &Args) -> Result<Self> {
        let is_special = path.exists() && !path.is_file() && !path.is_dir();
        ensure!(!is_special, "{} is neither a file nor a folder", shown(path));
        let layout = Layout::detect_as(path, args.label_format)?;
        let mut splits: Vec<(Split, Dataset)> = Vec::new();
        for split in Split::ALL.into_iter().filter(|&split| layout.has(split)) {
            let mut dataset = layout.open(split)?;
            // A run numbers the classes of every split as those of its training split.
            if let Some((Split::Train, train)) = splits.first() {
                dataset.align_classes(train.categories());
            }
            splits.push((split, dataset));
        }
        let is_label_file = path.is_file() && layout.format() != LabelFormat::Yolo;
        // `val.json` is the val split, and has none to hold out.
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let is_the_file = |images: Images| match images {
            _ if !is_label_file || splits.len() != 1 => false,
            Images::Val => name.replace("trainval", "").contains("val"),
            Images::Test => name.contains("test"),
            Images::Train | Images::All => false,
        };
        let wanted =
            args.split.map(|images| if is_the_file(images) { Images::All } else { images });
        Ok(Self {
            path: path.to_owned(),
            is_label_file,
            label_format: args.label_format,
            wanted,
            splits,
        })
    }

    pub fn is_classification(&self) -> bool {
        self.splits.iter().any(|(_, dataset)| dataset.is_classification())
    }

    /// How many detections cover the most crowded image.
    pub fn detection_cap(&self) -> usize {
        self.splits.iter().map(|(_, dataset)| detection_cap(dataset)).max().unwrap_or(0)
    }

    /// The images that a run has recorded as its `role` split, if they are here and `--split` asks
    /// for no others.
    pub fn recorded(&self, record: &EarlierSplit, role: Split) -> Result<Option<Choice>> {
        if self.wanted.is_some() || record.record.is_none() {
            return Ok(None);
        }
        let mut best: Option<Choice> = None;
        // Last comes the split of that name, which so wins over copies of its images.
        let mut splits: Vec<_> = self.splits.iter().map(|(split, _)| *split).collect();
        splits.sort_by_key(|&split| split == role);
        let all = (splits.len() > 1).then(|| self.all(&[]));
        for choice in all.into_iter().chain(splits.into_iter().map(|split| self.own_split(split))) {
            let mut choice = choice?;
            choice.dataset.hash_images();
            choice.dataset.retain(|image| record.has(image, role));
            if choice.dataset.len() >= best.as_ref().map_or(1, |best| best.dataset.len()) {
                best = Some(Choice { title: "the images that the run scored".into(), ..choice });
            }
        }
        best.map(Choice::checked).transpose()
    }

    /// The split of `--split`, or else the one that `mentions` belong to. `hint` breaks a tie.
    pub fn choose(&self, mentions: &[ImageMention], hint: Option<Split>) -> Result<Choice> {
        let choice = match self.wanted {
            Some(images) => self.take(images, mentions)?,
            None => self.best_fit(mentions, hint)?,
        };
        choice.checked()
    }

    fn best_fit(&self, mentions: &[ImageMention], hint: Option<Split>) -> Result<Choice> {
        let mut order = match self.splits.len() {
            // One file is scored whole, as pycocotools scores it.
            1 if self.is_label_file => vec![Images::All],
            1 => vec![Images::Val, Images::Test, Images::All],
            _ => vec![Images::Val, Images::Test, Images::Train, Images::All],
        };
        order.sort_by_key(|&images| (images, hint) != (Images::Test, Some(Split::Test)));
        let mut best: Option<(_, Images, Choice)> = None;
        for images in order {
            let choice = match (images, self.own(Split::Train)) {
                (Images::Train, Some(_)) => self.own_split(Split::Train),
                _ => self.take(images, mentions),
            };
            let Ok(choice) = choice else { continue };
            let fit = choice.fit(mentions);
            match &best {
                Some((as_good, Images::Val, val)) if *as_good == fit && images == Images::Test => {
                    ensure!(
                        !val.names_other_files(&choice, mentions),
                        "the names fit the images of both the val and the test split of {}; \
                         choose one with --split",
                        shown(&self.path)
                    );
                }
                Some((better, ..)) if *better >= fit => {}
                _ => best = Some((fit, images, choice)),
            }
        }
        best.map_or_else(|| self.take(Images::All, mentions), |(.., choice)| Ok(choice))
    }

    fn take(&self, images: Images, mentions: &[ImageMention]) -> Result<Choice> {
        let split = match images {
            Images::Train => Split::Train,
            Images::Val => Split::Val,
            Images::Test => Split::Test,
            Images::All => return self.all(mentions),
        };
        if split == Split::Test || self.own(Split::Val).is_some() {
            return self.own_split(split);
        }
        let mut choice = self.own_split(Split::Train)?;
        choice.others.push(choice.dataset.clone());
        let held_out = self.held_out()?;
        choice.dataset.retain(|record| held_out.contains(&record.id) == (split == Split::Val));
        if split == Split::Val {
            choice.title = "the held-out val split".to_owned();
        }
        Ok(choice)
    }

    /// The ids of the training images that validate where there is no split for that.
    fn held_out(&self) -> Result<HashSet<i64>> {
        let mut folder = DataFolder::new(&self.path, Split::Val);
        folder.label_format = self.label_format;
        Ok(folder.open()?.records().iter().map(|record| record.id).collect())
    }

    fn own(&self, split: Split) -> Option<&Dataset> {
        self.splits.iter().find(|(own, _)| *own == split).map(|(_, dataset)| dataset)
    }

    fn own_split(&self, split: Split) -> Result<Choice> {
        let lacking = || format!("{} has no {split} split", shown(&self.path));
        let others = self.splits.iter().filter(|(own, _)| *own != split);
        Ok(Choice {
            dataset: self.own(split).with_context(lacking)?.clone(),
            title: format!("the {split} split"),
            others: others.map(|(_, dataset)| dataset.clone()).collect(),
        })
    }

    fn all(&self, mentions: &[ImageMention]) -> Result<Choice> {
        let mut splits = self.splits.iter().map(|(_, dataset)| dataset.clone());
        let mut dataset = splits.next().context("there are no labels")?;
        for mut split in splits {
            let paths: HashSet<_> = dataset.records().iter().map(|record| &record.path).collect();
            split.retain(|record| !paths.contains(&record.path));
            let ids: HashSet<i64> = dataset.records().iter().map(|record| record.id).collect();
            ensure!(
                mentions.iter().all(|image| image.name.is_some() || image.text_id.is_some())
                    || !split.records().iter().any(|record| ids.contains(&record.id)),
                "the splits of {} have image ids in common, so results for all of them need a `file_name`",
                shown(&self.path)
            );
            dataset.append(split);
        }
        Ok(Choice { dataset, title: "all the images".to_owned(), others: Vec::new() })
    }

    /// As in "the val split of my-data (87 images)".
    pub fn describe(&self, choice: &Choice) -> String {
        let images = counted(choice.dataset.len(), "image");
        format!("{} of {} ({images})", choice.title, shown(&self.path))
    }
}
