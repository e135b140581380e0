/// What a source, a transform or a collation may fail with.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Why samples could not be ordered or read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message explains its fields")]
pub enum Error {
    #[error("rank {rank} does not exist among {ranks} ranks")]
    Rank { rank: usize, ranks: usize },
    #[error("the batch size must be between 1 and {limit} over all ranks")]
    BatchSize { limit: usize },
    #[error("give either `batch_size` or `total_batch_size`, and not both")]
    BatchSizeChoice,
    #[error("`total_batch_size` {total} is not a multiple of the {ranks} ranks")]
    Indivisible { total: usize, ranks: usize },
    #[error("{len} samples are more than the limit of {limit} for this order")]
    TooManySamples { len: usize, limit: u64 },
    #[error("{weights} weights were given for {samples} samples")]
    WeightCount { weights: usize, samples: usize },
    #[error("weight or ratio {index} is {value}; it must be finite and not negative")]
    Weight { index: usize, value: f64 },
    #[error("no sample can be drawn: the weights or ratios add up to {total}")]
    WeightTotal { total: f64 },
    #[error("class-aware sampling needs classes, and no sample has any")]
    NoClasses,
    #[error("the mixed data sets hold {parts} samples, but their source has {samples}")]
    PartLengths { parts: usize, samples: usize },
    #[error("data set {index} has a ratio above 0 but no usable sample")]
    EmptyPart { index: usize },
    #[error(
        "an epoch has no batch: {samples} usable samples ({dropped} more have no labels) do not \
         fill one of {batch}; lower the batch size, or turn off `drop_last` or `drop_empty`"
    )]
    NoBatches { samples: usize, dropped: usize, batch: usize },
    #[error("`memsize` {text:?} is not a size such as 3G, 1.5G or 512M: {cause}")]
    Memsize { text: String, cause: String },
    #[error("cannot load {sample}: {cause}")]
    Load { sample: String, cause: BoxError },
    #[error("{transform} failed on {sample}: {cause}")]
    Transform { transform: String, sample: String, cause: BoxError },
    #[error("{transform} failed on the batch of step {step} ({samples}): {cause}")]
    BatchTransform { transform: String, step: u64, samples: String, cause: BoxError },
    #[error("{attempts} samples in a row were unusable at step {step}; the last: {last}")]
    Redraws { step: u64, attempts: usize, last: String },
    #[error("the reader failed at step {step}: {cause}")]
    Worker { step: u64, cause: BoxError },
}
