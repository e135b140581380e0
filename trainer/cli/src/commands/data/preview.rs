//! `railkit data preview`.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use railkit_checkpoint::write_atomically;
use railkit_registry::{Arguments, Registry, Scope};
use railkit_sampler::Value;
use railkit_vision::{Batch, Category, Image, Interpolation, Sample, Size, draw};

use crate::commands::flags::SourceFlags;
use crate::commands::signature::Signature;
use crate::console::{fail_with_all, printable, shown, stdout};
use crate::data::{Loader, LoaderOptions, LoaderSpec};
use crate::recipe::{self, DataStatistics, Facts, FinalConfig, LOADERS, Source};

/// Smaller pictures are enlarged, so that labels fit on them.
const LEAST_SIDE: u32 = 192;

#[derive(clap::Args)]
pub struct Args {
    /// A data folder; without -c, the recipe that suits it gives the transforms
    #[arg(conflicts_with = "data")]
    dir: Option<PathBuf>,
    #[command(flatten)]
    source: SourceFlags,
    /// Whose loader to run
    #[arg(long, default_value = "train", value_parser = LOADERS.map(|(split, _)| split))]
    split: String,
    /// The number of batches, each on one picture
    #[arg(long, default_value_t = 2, value_name = "N")]
    batches: usize,
    /// The epoch, counted from 0, for transforms that end early
    #[arg(long, default_value_t = 0, value_name = "N")]
    epoch: u64,
    /// Keys the order and the transforms
    #[arg(long, default_value_t = 0, value_name = "N")]
    seed: u64,
    /// Where the pictures go
    #[arg(long, default_value = "preview", value_name = "DIR")]
    output_dir: PathBuf,
    /// Replace files that no preview wrote
    #[arg(long)]
    force: bool,
}

pub fn run(mut args: Args, registry: &Registry) -> anyhow::Result<()> {
    args.source.data = args.dir.take().or(args.source.data);
    let loader = open(&args, registry)?;
    let folder = &args.output_dir;
    let file_of = |step: u64| folder.join(format!("{}_{step}.jpg", args.split));
    let per_epoch = loader.reader().steps_per_epoch();
    let steps = (args.epoch.saturating_mul(per_epoch)..u64::MAX).take(args.batches);
    for file in steps.take(per_epoch.try_into()?).map(file_of) {
        ensure!(
            args.force || is_free(&file),
            "{} exists, and is not as a preview wrote it; choose another --output-dir, or give --force to replace it",
            shown(&file)
        );
    }
    fs::create_dir_all(folder).with_context(|| format!("cannot create {}", shown(folder)))?;
    let mut stdout = stdout();
    for batch in loader.reader().epoch(args.epoch).take(args.batches) {
        let (batch, dataset) = (batch?, loader.dataset());
        let file = file_of(batch.step);
        let pictures = pictures(batch.data, dataset.categories())?;
        let sheet = draw::sheet(&pictures, pictures.len().isqrt() + 1)?;
        write_atomically(&file, &Signature::PREVIEW.sign(sheet.to_jpeg()?))?;
        writeln!(stdout, "{}", shown(&file))?;
    }
    if !loader.field_names().is_empty() {
        let first = loader.field_reader()?.epoch(args.epoch).next().transpose()?;
        let row = first.iter().flat_map(|batch| batch.data.first()).flatten();
        for (name, value) in loader.field_names().iter().zip(row) {
            writeln!(stdout, "{}: {}", printable(name), describe(value))?;
        }
    }
    Ok(())
}

/// Whether `file` is absent, or still as an earlier preview wrote it.
fn is_free(file: &Path) -> bool {
    file.symlink_metadata().is_err() || (!file.is_symlink() && Signature::PREVIEW.is_intact(file))
}

/// The loader as a run would have it, with its sizes derived from the same data.
fn open(args: &Args, registry: &Registry) -> anyhow::Result<Loader> {
    let draft = Source::from(&args.source).load(registry)?.with_paddle_readers()?;
    let (_, key) =
        LOADERS.into_iter().find(|(split, _)| *split == args.split).context("no such split")?;
    let spec = |scope: Scope| -> anyhow::Result<LoaderSpec> {
        match scope.build(key, &Arguments::new()) {
            Err(railkit_registry::Error::Config(problems)) => {
                let shown = problems.iter().map(|problem| recipe::show(&draft, problem));
                fail_with_all(&Vec::from_iter(shown))?;
                Err(railkit_registry::Error::Config(problems).into())
            }
            built => Ok(built?),
        }
    };
    let data = crate::data::read(&spec(draft.placeholder_scope(registry)?)?)?;
    let mut facts = Facts::new(DataStatistics::of(data.dataset()));
    facts.symmetry = recipe::symmetry_for(&draft, data.dataset());
    let config = FinalConfig::new(&draft, &facts, registry)?;
    let options = LoaderOptions { seed: args.seed, ..LoaderOptions::new(args.split == "train") };
    Loader::new(&spec(config.scope(registry)?)?, data, &options)
}

fn pictures(batch: Batch, categories: &[Category]) -> anyhow::Result<Vec<Image>> {
    let zoom = LEAST_SIDE.div_ceil(batch.size.width.max(batch.size.height));
    let size = Size::new(batch.size.width * zoom, batch.size.height * zoom);
    let mut pictures = Vec::new();
    for (index, target) in batch.targets.iter().enumerate() {
        let image = batch.image(index).context("a batch lacks an image")?;
        let mut sample = Sample::new(image, 0, index, target.clone());
        sample.resize(size, Interpolation::Nearest)?;
        draw::objects(&mut sample.image, &sample.target.objects, categories);
        let names = target.classes.iter().filter_map(|&(class, _)| categories.get(class));
        let names: Vec<&str> = names.map(|category| category.name.as_str()).collect();
        if !names.is_empty() {
            draw::caption(&mut sample.image, &names.join(" + "));
        }
        pictures.push(sample.image);
    }
    Ok(pictures)
}

fn describe(value: &Value) -> String {
    match value {
        Value::F32(shape, _) => format!("f32 {shape:?}"),
        Value::I32(shape, _) => format!("i32 {shape:?}"),
        Value::I64(shape, _) => format!("i64 {shape:?}"),
        Value::U8(shape, _) => format!("u8 {shape:?}"),
        Value::Polygons(objects) => format!("polygons of {} objects", objects.len()),
        _ => "text".to_owned(),
    }
}
