//! `railkit data check`.

use std::collections::{BTreeMap, HashSet};
use std::io::Write;
use std::path::PathBuf;

use railkit_vision::dataset::{Depth, Layout, Problem, Split};
use railkit_vision::{Dataset, MAX_PIXELS};
use serde::Serialize;

use crate::console::printable;
use crate::data::tables::table;

/// COCO's limits of small and medium areas.
const AREAS: [f64; 2] = [32.0 * 32.0, 96.0 * 96.0];

#[derive(clap::Args)]
pub struct Args {
    /// A data folder, a COCO file or a data.yaml
    dir: PathBuf,
    /// Read only each image's header, which does not show a truncated file
    #[arg(long)]
    quick: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Report {
    layout: String,
    splits: BTreeMap<Split, Census>,
}

#[derive(Serialize)]
struct Census {
    images: usize,
    without_labels: usize,
    /// Image files that the training split has too.
    also_in_train: usize,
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
    let layout = Layout::detect(&args.dir)?;
    let mut report = Report { layout: layout.to_string(), splits: BTreeMap::new() };
    let mut trained = HashSet::new();
    for split in Split::ALL.into_iter().filter(|&split| layout.has(split)) {
        let mut dataset = layout.open(split)?;
        dataset.inspect_images(if args.quick { Depth::Headers } else { Depth::Pixels }, MAX_PIXELS);
        report.splits.insert(split, Census::of(&dataset, &trained));
        if split == Split::Train {
            trained.extend(dataset.records().iter().map(|record| record.path.clone()));
        }
    }

    let mut stdout = std::io::stdout().lock();
    if args.json {
        writeln!(stdout, "{}", serde_json::to_string_pretty(&report)?)?;
    } else {
        writeln!(stdout, "{}", printable(&report.layout))?;
        if layout.has(Split::Train) && !layout.has(Split::Val) {
            writeln!(stdout, "There is no validation split, so training holds some images out.")?;
        }
        for (split, census) in &report.splits {
            write!(stdout, "\n{split}: ")?;
            census.print(&mut stdout)?;
        }
    }
    let problems = report.splits.values().flat_map(|census| &census.problems);
    let fatal = problems.filter(|problem| problem.kind.is_fatal()).count();
    anyhow::ensure!(fatal == 0, "{fatal} file(s) cannot be used, and would stop a run");
    Ok(())
}

/// The least, the median and the greatest of sorted values.
fn spread<T: Copy>(sorted: &[T]) -> Option<[T; 3]> {
    Some([*sorted.first()?, sorted[sorted.len() / 2], *sorted.last()?])
}

impl Census {
    fn of(dataset: &Dataset, trained: &HashSet<PathBuf>) -> Self {
        let records = dataset.records();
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
            also_in_train: records.iter().filter(|record| trained.contains(&record.path)).count(),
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
            (self.also_in_train, "also in train, which flatters the scores"),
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
