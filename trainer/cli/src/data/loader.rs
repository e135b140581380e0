//! An opened loader: this rank's batches, for training or for evaluation.

use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::sync::Arc;

use railkit_components::data::{DatasetPart, LoaderSpec};
use railkit_predict::{Prediction, Tiling, predict_transformed};
use railkit_sampler::{
    BatchSize, BoxError, Order, Part, Reader, Settings, Shard, Tail, Value, class_aware_weights,
};
use railkit_trainer::{Batches, Ranks, TrainData};
use railkit_vision::{Batch, Category, Dataset, Detection, Image, Pipeline, Sample, Size};

use super::class_balance;
use super::labels::Data;
use crate::console::{class_names, shown};

/// What a loader is for.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct LoaderOptions<'a> {
    /// Keys the order and the transforms.
    pub seed: u64,
    /// This process among those that share the data.
    pub ranks: Ranks,
    /// Otherwise every image is read exactly once, in order, whatever the block says.
    pub training: bool,
    /// The model's classes, to which the data set's are matched by name.
    pub classes: Option<&'a [Category]>,
    /// How evaluation cuts large images. If it applies to any, the batches hold one untransformed
    /// image each, for [`Loader::predict`].
    pub tiling: Option<Tiling>,
}

impl LoaderOptions<'_> {
    /// For one process alone, with seed 0 and the data set's own classes.
    pub fn new(training: bool) -> Self {
        Self { seed: 0, ranks: Ranks::ALONE, training, classes: None, tiling: None }
    }
}

/// This rank's batches of a data set.
pub struct Loader {
    dataset: Arc<Dataset>,
    reader: Reader<Sample, Batch>,
    spec: LoaderSpec,
    pipeline: Pipeline,
    settings: Settings,
    tiling: Option<Tiling>,
}

impl Loader {
    /// Joins a block with its `data`, and checks that they make batches.
    pub fn new(spec: &LoaderSpec, data: Data, options: &LoaderOptions) -> anyhow::Result<Self> {
        let Data { mut dataset, lengths, .. } = data;
        if let Some(classes) = options.classes {
            match_classes(&mut dataset, classes)?;
        }
        let mut settings = spec.settings.clone();
        let ranks = options.ranks.world_size;
        (settings.seed, settings.shard) = (options.seed, Shard::new(options.ranks.rank, ranks)?);
        if options.training {
            let batch = settings.batch_size.total(ranks)?;
            settings.order = order(spec, &dataset, &lengths, batch)?;
            // Holding images out can leave fewer than a batch, all of which `drop_last` would drop.
            if dataset.len() < batch {
                settings.tail = Tail::Pad;
            }
        } else {
            (settings.order, settings.tail) = (Order::Sequential, Tail::Exact);
            (settings.drop_empty, settings.mixup_epoch, settings.cutmix_epoch) = (false, 0, 0);
            if let BatchSize::Total(total) = settings.batch_size {
                settings.batch_size = BatchSize::PerRank(total.div_ceil(ranks));
            }
        }
        let sizes = || dataset.records().iter().filter_map(|record| record.image_size());
        let tiling = (options.tiling.filter(|_| !options.training))
            .filter(|tiling| sizes().any(|size| tiling.applies_to(size)));
        let mut pipeline = spec.pipeline_of_parts(&lengths);
        if tiling.is_some() {
            (pipeline, settings.batch_size) = (Pipeline::default(), BatchSize::PerRank(1));
        }
        let dataset = Arc::new(dataset);
        let reader = pipeline.reader(dataset.clone(), spec.loading, &settings)?;
        Ok(Self { dataset, reader, spec: spec.clone(), pipeline, settings, tiling })
    }

    /// What is in the images of one of its batches, given a function that predicts on transformed ones.
    pub fn predict(
        &self,
        batch: &Batch,
        run: &mut dyn FnMut(&Batch) -> Result<Vec<Prediction>, BoxError>,
    ) -> Result<Vec<Prediction>, BoxError> {
        let Some((tiling, image)) = self.tiling.and_then(|tiling| Some((tiling, batch.image(0)?)))
        else {
            return run(batch);
        };
        let pipeline = self.spec.pipeline();
        let detect = |tiles: &[Image]| -> Result<Vec<_>, BoxError> {
            let predictions = predict_transformed(&pipeline, tiles, &mut *run)?;
            Ok(predictions.into_iter().map(Prediction::into_objects).collect::<Result<_, _>>()?)
        };
        let tiles_at_once = self.spec.settings.batch_size.total(1)?;
        let as_labelled = |one: Detection| {
            Detection::new(batch.images[0].to_original(one.bbox), one.class, one.score)
        };
        let found = tiling.detect(&image, tiles_at_once, detect)?;
        Ok(vec![Prediction::Objects(found.into_iter().map(as_labelled).collect())])
    }

    /// Whether every image stays in the cache, at the size of `input` if it is resized first.
    pub(crate) fn fits_cache(&self, input: Option<Size>) -> bool {
        let is_resized = self.pipeline.transforms.first().is_some_and(|first| first.is_fixed());
        let sizes = self.dataset.records().iter().filter_map(|record| record.image_size());
        let bytes = sizes.map(|own| input.filter(|_| is_resized).unwrap_or(own).area() * 3);
        bytes.sum::<usize>() <= self.cache_bytes()
    }

    /// The same loader for about `count` of the images, spread over the data set, in a plain shuffle.
    pub(crate) fn of_few_images(&self, count: usize) -> anyhow::Result<Self> {
        let (mut dataset, mut settings) = (Dataset::clone(&self.dataset), self.settings.clone());
        let (step, mut places) = ((dataset.len() / count).max(1), 0usize..);
        dataset.retain(|_| places.next().is_some_and(|place| place % step == 0));
        (settings.order, settings.drop_empty) = (Order::Shuffled, false);
        let (dataset, pipeline) = (Arc::new(dataset), self.spec.pipeline());
        let reader = pipeline.reader(dataset.clone(), self.spec.loading, &settings)?;
        Ok(Self { dataset, reader, spec: self.spec.clone(), pipeline, settings, tiling: None })
    }

    /// The images and labels of all ranks.
    pub fn dataset(&self) -> &Arc<Dataset> {
        &self.dataset
    }

    /// The most batches that are prepared ahead.
    pub(crate) fn batches_ahead(&self) -> usize {
        self.settings.bufsize.unwrap_or(2 * self.settings.workers)
    }

    pub(crate) fn workers(&self) -> usize {
        self.settings.workers
    }

    pub(crate) fn cache_bytes(&self) -> usize {
        self.spec.loading.cache_bytes
    }

    /// The size that the transforms give the largest image, if they can be tried on it alone.
    pub(crate) fn input_of_largest(&self) -> Option<Size> {
        let records = self.dataset.records().iter();
        let largest = records.max_by_key(|record| record.image_size().map(Size::area))?;
        Some(self.spec.pipeline().apply_to([largest.image().ok()?]).ok()?.size)
    }

    /// The stacked batches.
    pub fn reader(&self) -> &Reader<Sample, Batch> {
        &self.reader
    }

    /// The names of a `Reader` block's `inputs_def`, if it has any.
    pub fn field_names(&self) -> &[String] {
        self.spec.fields.as_ref().map_or(&[], |fields| fields.names())
    }

    /// The same batches as rows of those fields, for a network of another framework.
    pub fn field_reader(&self) -> anyhow::Result<Reader<Sample, Vec<Vec<Value>>>> {
        let fields =
            self.spec.fields.clone().ok_or_else(|| anyhow::anyhow!("there is no `inputs_def`"))?;
        Ok(self.pipeline.reader_into(
            fields,
            self.dataset.clone(),
            self.spec.loading,
            &self.settings,
        )?)
    }
}

fn match_classes(dataset: &mut Dataset, classes: &[Category]) -> anyhow::Result<()> {
    dataset.align_classes(classes);
    let used: BTreeSet<usize> = dataset.records().iter().flat_map(|r| r.classes()).collect();
    let unknown = Vec::from_iter(used.range(classes.len()..).map(|&at| &dataset.categories()[at]));
    if unknown.is_empty() {
        return Ok(());
    }
    let (shares_any, source) = (unknown.len() < used.len(), shown(dataset.source()));
    let unknown = class_names(unknown);
    anyhow::ensure!(
        shares_any,
        "{source} has no class in common with the model: it has {unknown}, and the model {}",
        class_names(classes)
    );
    tracing::warn!(
        "{source} has classes that the model lacks, which count as never found: {unknown}"
    );
    Ok(())
}

fn order(
    spec: &LoaderSpec,
    dataset: &Dataset,
    lengths: &[usize],
    batch: usize,
) -> anyhow::Result<Order> {
    let part = |(part, &len): (&DatasetPart, _)| Some(Part { len, ratio: part.ratio? });
    if let Some(parts) = spec.dataset.parts.iter().zip(lengths).map(part).collect() {
        anyhow::ensure!(
            !spec.class_aware,
            "`ratios` and `class_aware_sampling` exclude each other"
        );
        // As in LAVIS, a batch comes from one data set, whose transforms may give it its own size.
        return Ok(Order::Mixed {
            parts,
            run: NonZeroUsize::new(batch).unwrap_or(NonZeroUsize::MIN),
        });
    }
    if !spec.class_aware {
        let is_shuffled = spec.settings.order == Order::Shuffled;
        let weights = class_balance::weights(dataset, spec.class_balance).filter(|_| is_shuffled);
        return Ok(weights.map_or_else(|| spec.settings.order.clone(), Order::Weighted));
    }
    let classes = dataset.records().iter().map(|record| {
        record.annotations.iter().map(|object| object.class).chain(record.class).collect()
    });
    Ok(Order::Weighted(class_aware_weights(classes)?))
}

impl TrainData for Loader {
    type Batch = Batch;

    fn batches_per_epoch(&self) -> u64 {
        self.reader.steps_per_epoch()
    }

    fn total_batch_size(&self) -> usize {
        self.reader.plan().total_batch_size()
    }

    fn batches_from(&mut self, first: u64) -> Result<Batches<'_, Batch>, BoxError> {
        let (per_epoch, mut replaced) = (self.reader.steps_per_epoch(), 0);
        Ok(Box::new(self.reader.steps(first..u64::MAX).map(move |batch| {
            let batch = batch?;
            replaced += batch.rejected;
            if (batch.step + 1) % per_epoch == 0 && replaced > 0 {
                let count = std::mem::take(&mut replaced);
                tracing::info!("{count} unreadable or emptied samples were replaced in this epoch");
            }
            Ok(batch.data)
        })))
    }

    fn fingerprint(&self) -> String {
        let (images, hash) = (self.dataset.len(), self.dataset.fingerprint());
        format!("{images} images, whose pixels and labels hash to {hash:016x}")
    }
}
