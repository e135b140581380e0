//! `railkit data check`.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::io::Write;
use std::path::PathBuf;

use railkit_vision::Dataset;
use railkit_vision::dataset::{DataFolder, Depth, OnBadFile, Problem, Split};
use serde::Serialize;

use crate::commands::flags::LabelFlags;
use crate::console::{printable, printable_json, shown, stdout, table};
use crate::data::{Division, EarlierSplit, Files, Pools, Source};

/// COCO's limits of small and medium areas.
const AREAS: [f64; 2] = [32.0 * 32.0, 96.0 * 96.0];

#[derive(clap::Args)]
pub struct Args {
    /// A data folder, or one of its label files
    dir: PathBuf,
    /// Check each image as `train` does, without decoding its pixels
    #[arg(long)]
    quick: bool,
    #[command(flatten)]
    labels: LabelFlags,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Report {
    layout: String,
    splits: BTreeMap<Split, Census>,
    /// How many images a run takes for each purpose.
    used: BTreeMap<Split, usize>,
    notes: Vec<String>,
}

#[derive(Serialize)]
struct Census {
    images: usize,
    without_labels: usize,
    /// Images that an EXIF orientation turns or mirrors.
    oriented: usize,
    /// The number of `copies`.
    also_in_train: usize,
    /// Its images that the training split has too, each with its name there.
    copies: Vec<[String; 2]>,
    /// The least, the median and the greatest image by area.
    image_sizes: Option<[String; 3]>,
    classes: Vec<ClassCensus>,
    problems: Vec<Problem>,
    #[serde(skip)]
    classification: bool,
}

#[derive(Serialize)]
struct ClassCensus {
    id: i64,
    name: String,
    images: usize,
    boxes: usize,
    small_medium_large: [usize; 3],
    /// The least, the median and the greatest square root of a box's area.
    box_sides: Option<[f64; 3]>,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let mut folder = DataFolder::new(&args.dir, Split::Train);
    folder.label_format = args.labels.label_format;
    let mut files = Files::default();
    files.verify = if args.quick { Depth::Headers } else { Depth::Pixels };
    files.exif = args.labels.exif.unwrap_or_default();
    let pools = Pools::of_folder(&Source::in_folder(folder, files))?;
    let trains = pools.own_splits().any(|(split, _)| split == Split::Train);
    // The very steps of `train`, so that the two cannot disagree.
    let division = trains.then(|| pools.divide(&EarlierSplit::default(), false)).transpose();
    let divided = division.as_ref().ok().and_then(Option::as_ref);
    let used = divided.iter().flat_map(|division| &division.splits);
    let report = Report {
        layout: pools.layouts().map(ToString::to_string).collect(),
        splits: pools
            .own_splits()
            .map(|(split, set)| (split, Census::of(set, split, divided)))
            .collect(),
        used: used.map(|(split, data)| (*split, data.dataset().len())).collect(),
        notes: divided.map(|division| division.notes.clone()).unwrap_or_default(),
    };

    let mut stdout = stdout();
    if args.json {
        writeln!(stdout, "{}", printable_json(&serde_json::to_string_pretty(&report)?))?;
    } else {
        report.print(&mut stdout)?;
    }
    let problems = report.splits.values().flat_map(|census| &census.problems);
    let fatal: BTreeSet<_> = problems.filter(|problem| problem.kind.is_fatal()).collect();
    if let (Some(first), false) = (fatal.first(), args.labels.on_bad_file == Some(OnBadFile::Skip))
    {
        anyhow::bail!(
            "{} file(s) cannot be used, and would stop a run without --on-bad-file skip (first {first})",
            fatal.len()
        );
    }
    division.map(drop)
}

impl Report {
    fn print(&self, out: &mut impl Write) -> std::io::Result<()> {
        writeln!(out, "{}", printable(&self.layout))?;
        if let Some(trained) = self.used.get(&Split::Train) {
            write!(out, "A run trains on {trained} images")?;
            match (self.used.get(&Split::Val), self.splits.contains_key(&Split::Val)) {
                (Some(count), true) => writeln!(out, " and validates on {count}.")?,
                (Some(count), false) => writeln!(out, " and holds {count} out for validation.")?,
                (None, _) => writeln!(out, ".")?,
            }
        }
        self.notes.iter().try_for_each(|note| writeln!(out, "Note: {}.", printable(note)))?;
        self.splits.iter().try_for_each(|(split, census)| {
            write!(out, "\n{split}: ")?;
            census.print(out)
        })
    }
}

/// The least, the median and the greatest of sorted values.
fn spread<T: Copy>(sorted: &[T]) -> Option<[T; 3]> {
    Some([*sorted.first()?, sorted[sorted.len() / 2], *sorted.last()?])
}

impl Census {
    fn of(dataset: &Dataset, split: Split, division: Option<&Division>) -> Self {
        let records = dataset.records();
        let own: HashSet<_> = records.iter().map(|record| &record.path).collect();
        let copies = division.filter(|_| split != Split::Train).into_iter().flat_map(|d| &d.copies);
        let copies = copies.filter(|(scored, _)| own.contains(scored));
        let copies: Vec<_> = copies.map(|(scored, trained)| [scored, trained].map(shown)).collect();
        let mut seen = vec![(0, Vec::new()); dataset.categories().len()];
        for record in records {
            let classes = record.annotations.iter().map(|object| object.class).chain(record.class);
            classes.collect::<HashSet<_>>().into_iter().for_each(|class| seen[class].0 += 1);
            for object in &record.annotations {
                seen[object.class].1.push(object.bbox[2].max(0.0) * object.bbox[3].max(0.0));
            }
        }
        let classes =
            dataset.categories().iter().zip(seen).map(|(category, (images, mut areas))| {
                areas.sort_by(f64::total_cmp);
                let [small, below_large] =
                    AREAS.map(|limit| areas.partition_point(|&area| area < limit));
                ClassCensus {
                    id: category.id,
                    name: category.name.clone(),
                    images,
                    boxes: areas.len(),
                    small_medium_large: [small, below_large - small, areas.len() - below_large],
                    box_sides: spread(&areas).map(|areas| areas.map(f64::sqrt)),
                }
            });
        let mut sizes: Vec<_> = records.iter().filter_map(|record| record.size).collect();
        sizes.sort_by_key(|size| size.area());
        Self {
            images: records.len(),
            without_labels: records
                .iter()
                .filter(|r| r.annotations.is_empty() && r.class.is_none())
                .count(),
            oriented: dataset.oriented_images(),
            also_in_train: copies.len(),
            copies,
            image_sizes: spread(&sizes).map(|sizes| sizes.map(|size| size.to_string())),
            classes: classes.collect(),
            problems: dataset.problems(),
            classification: dataset.is_classification(),
        }
    }

    fn print(&self, out: &mut impl Write) -> std::io::Result<()> {
        write!(out, "{} usable images", self.images)?;
        match &self.image_sizes {
            Some([least, _, most]) if least == most => write!(out, " of {least}")?,
            Some([least, median, most]) => {
                write!(out, " from {least} to {most} (median {median})")?
            }
            None => {}
        }
        for (count, what) in [
            (self.without_labels, "without boxes"),
            (self.oriented, "with an EXIF orientation"),
            (self.also_in_train, "also in train"),
        ] {
            if count > 0 {
                write!(out, ", {count} {what}")?;
            }
        }
        let header = [
            "class",
            "id",
            "images",
            "boxes",
            "small",
            "medium",
            "large",
            "least side",
            "median",
            "greatest",
        ];
        let header = if self.classification { &header[..3] } else { &header };
        let rows = self.classes.iter().map(|class| {
            let counts = [class.images, class.boxes].into_iter().chain(class.small_medium_large);
            let sides = class.box_sides.into_iter().flatten().map(|side| format!("{side:.0}"));
            let names = [class.name.clone(), class.id.to_string()].into_iter();
            names
                .chain(counts.map(|count| count.to_string()))
                .chain(sides)
                .take(header.len())
                .collect()
        });
        write!(out, "\n{}", table(header, rows))?;

        for [own, trained] in &self.copies {
            writeln!(out, "  {own} is in train as {trained}")?;
        }
        let mut by_kind = BTreeMap::<_, Vec<_>>::new();
        self.problems
            .iter()
            .for_each(|problem| by_kind.entry(problem.kind).or_default().push(problem));
        for (kind, problems) in by_kind {
            writeln!(out, "{}: {}", kind.description(), problems.len())?;
            for problem in problems {
                writeln!(out, "  {}", printable(&problem.to_string()))?;
            }
        }
        Ok(())
    }
}
