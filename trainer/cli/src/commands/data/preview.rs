//! `railkit data preview`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Context;
use railkit_config::Config;
use railkit_registry::{Arguments, Registry};
use railkit_sampler::Value;
use railkit_vision::{Batch, Category, Image, Interpolation, Sample, Size, draw};

use crate::data::{Feed, Loader, LoaderSpec, READER_BLOCKS};
use crate::recipe::{self, Known, LOADERS, Profile, Source};

/// Smaller pictures are enlarged, so that labels fit on them.
const LEAST_SIDE: u32 = 192;

#[derive(clap::Args)]
pub struct Args {
    /// A data folder; without -c, the recipe that suits it gives the transforms
    #[arg(conflicts_with = "data")]
    dir: Option<PathBuf>,
    #[command(flatten)]
    source: Source,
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
}

pub fn run(mut args: Args, registry: &Registry) -> anyhow::Result<()> {
    args.source.data = args.dir.take().or(args.source.data);
    let loader = open(&args, registry)?;
    let folder = &args.output_dir;
    std::fs::create_dir_all(folder)
        .with_context(|| format!("cannot create {}", folder.display()))?;
    let mut stdout = std::io::stdout().lock();
    for batch in loader.reader().epoch(args.epoch).take(args.batches) {
        let (batch, dataset) = (batch?, loader.dataset());
        let file = folder.join(format!("{}_{}.jpg", args.split, batch.step));
        let pictures = pictures(batch.data, dataset.categories())?;
        draw::sheet(&pictures, pictures.len().isqrt() + 1)?.save(&file)?;
        writeln!(stdout, "{}", file.display())?;
    }
    if !loader.field_names().is_empty() {
        let first = loader.field_reader()?.epoch(args.epoch).next().transpose()?;
        let row = first.iter().flat_map(|batch| batch.data.first()).flatten();
        for (name, value) in loader.field_names().iter().zip(row) {
            writeln!(stdout, "{name}: {}", describe(value))?;
        }
    }
    Ok(())
}

/// The loader as a run would have it, its sizes settled from the same data.
fn open(args: &Args, registry: &Registry) -> anyhow::Result<Loader> {
    let mut config = args.source.load()?;
    let tree = config.to_value();
    for ((_, key), block) in LOADERS.into_iter().zip(READER_BLOCKS) {
        if tree[key].is_null() && tree[block].is_object() {
            config.set(key, block, "the dialect")?;
        }
    }
    let spec = |config: &Config, key: &str| -> anyhow::Result<LoaderSpec> {
        match recipe::scope(registry, &config.to_value())?.build(key, &Arguments::new()) {
            Err(railkit_registry::Error::Config(problems)) => anyhow::bail!(
                "{}",
                problems
                    .iter()
                    .map(|problem| recipe::show(config, problem))
                    .collect::<Vec<_>>()
                    .join("\n")
            ),
            built => Ok(built?),
        }
    };
    let (_, key) =
        LOADERS.into_iter().find(|(split, _)| *split == args.split).context("no such split")?;
    let mut nominal = config.clone();
    recipe::settle_nominally(&mut nominal)?;
    let data = spec(&nominal, key)?.read()?;
    let profile = Profile::of(data.dataset());
    recipe::settle(
        &mut config,
        &Known { profile: &profile, ranks: 1, classes: None, trained_at: None },
    )?;
    let feed = Feed { seed: args.seed, ..Feed::new(args.split == "train") };
    Loader::new(&spec(&config, key)?, data, &feed)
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
