//! The labels of `--gt`, and which of their images results or given files belong to.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use railkit_vision::Dataset;
use railkit_vision::dataset::{
    DataFolder, ImageIndex, ImageMention, LabelFormat, Layout, Lookup, OnBadFile, Split,
};
use railkit_vision::eval::detection_cap;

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

/// The images to score.
pub struct Choice {
    pub dataset: Dataset,
    /// As in "the val split".
    pub title: String,
    /// The other splits of the data set, or the whole of one that was parted.
    pub others: Vec<Dataset>,
}

/// What a mentioned image is to a [`Choice`].
#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    Record(usize),
    InOtherSplit,
    Unlabelled,
}

impl Place {
    pub fn record(self) -> Option<usize> {
        if let Self::Record(record) = self { Some(record) } else { None }
    }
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
        let wanted = args.split.map(|images| match images {
            Images::Val
                if is_label_file
                    && splits.len() == 1
                    && name.replace("trainval", "").contains("val") =>
            {
                Images::All
            }
            Images::Test if is_label_file && splits.len() == 1 && name.contains("test") => {
                Images::All
            }
            other => other,
        });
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
        best.map(readable).transpose()
    }

    /// The split of `--split`, or else the one that `mentions` belong to. `hint` breaks a tie.
    pub fn choose(&self, mentions: &[ImageMention], hint: Option<Split>) -> Result<Choice> {
        let choice = match self.wanted {
            Some(images) => self.take(images, mentions)?,
            None => self.best_fit(mentions, hint)?,
        };
        readable(choice)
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
            let fit = fit(&choice.dataset, mentions);
            match &best {
                Some((as_good, Images::Val, val)) if *as_good == fit && images == Images::Test => {
                    ensure!(
                        !names_other_files(&val.dataset, &choice.dataset, mentions),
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

impl Choice {
    /// The place of each of `mentions`. `remedy` ends the message if one could be several images.
    pub fn places(&self, mentions: &[ImageMention], remedy: &str) -> Result<Vec<Place>> {
        let (index, records) = (ImageIndex::new(&self.dataset), self.dataset.records());
        let others: Vec<_> = self.others.iter().map(ImageIndex::new).collect();
        let mut places = Vec::new();
        // For each record, how closely and by which mentions it is named at best.
        let mut claims = HashMap::<usize, Vec<(usize, usize)>>::new();
        for (number, image) in mentions.iter().enumerate() {
            let elsewhere = others.iter().filter_map(|other| closeness(other.find(image))).max();
            places.push(match index.find(image) {
                Lookup::Several(one, other) => bail!(
                    "the image {image} may be {} or {}; {remedy}",
                    shown(&records[one].path),
                    shown(&records[other].path)
                ),
                Lookup::Found { record, closeness } if Some(closeness) >= elsewhere => {
                    if image.name.is_some() {
                        claims.entry(record).or_default().push((closeness, number));
                    }
                    Place::Record(record)
                }
                _ if elsewhere.is_some() => Place::InOtherSplit,
                _ => Place::Unlabelled,
            });
        }
        let mut contested: Vec<_> = claims.into_iter().filter(|(_, by)| by.len() > 1).collect();
        contested.sort_unstable();
        for (record, mut claims) in contested {
            claims.sort_unstable_by(|a, b| b.cmp(a));
            let [one, other] = [claims[0], claims[1]].map(|(_, number)| &mentions[number]);
            let labelled = shown(&records[record].path);
            ensure!(
                claims[0].0 > claims[1].0,
                "the images {other} and {one} both fit {labelled}; {remedy}"
            );
            claims[1..].iter().for_each(|&(_, number)| places[number] = Place::Unlabelled);
        }
        Ok(places)
    }
}

/// Refuses unusable label files. Faults of single boxes bear on training only.
fn readable(choice: Choice) -> Result<Choice> {
    let mut unread = choice.dataset.clone();
    unread.retain(|_| false);
    unread.report_problems(OnBadFile::Stop)?;
    Ok(choice)
}

fn closeness(lookup: Lookup) -> Option<usize> {
    if let Lookup::Found { closeness, .. } = lookup { Some(closeness) } else { None }
}

/// How many of `mentions` are images of `dataset`, and then how closely they fit.
fn fit(dataset: &Dataset, mentions: &[ImageMention]) -> (usize, usize) {
    let index = ImageIndex::new(dataset);
    let found = mentions.iter().map(|image| index.find(image)).filter(|&l| l != Lookup::Nothing);
    found.fold((0, 0), |(count, sum), lookup| (count + 1, sum + closeness(lookup).unwrap_or(0)))
}

/// Whether a name among `mentions` is that of different files in the two data sets.
fn names_other_files(one: &Dataset, other: &Dataset, mentions: &[ImageMention]) -> bool {
    let indexed = [one, other].map(|dataset| (dataset, ImageIndex::new(dataset)));
    mentions.iter().filter(|image| image.name.is_some()).any(|image| {
        let [a, b] = indexed.each_ref().map(|(dataset, index)| match index.find(image) {
            Lookup::Found { record, .. } => Some(&dataset.records()[record].path),
            _ => None,
        });
        a != b
    })
}
