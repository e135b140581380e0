use crate::{BatchSize, Error, Order, Shard, Tail};

/// How a [`Reader`](crate::Reader) orders, batches and prefetches.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// For each rank, or for all.
    pub batch_size: BatchSize,
    /// Sequential by default.
    pub order: Order,
    /// Keys the order and every transform. All ranks use the same seed.
    pub seed: u64,
    /// This process's part of each batch; all of it by default.
    pub shard: Shard,
    /// What becomes of an epoch's last, incomplete batch; padded by default.
    pub tail: Tail,
    /// Leaves out samples without labels, and replaces those that a transform empties. Off by default.
    pub drop_empty: bool,
    /// What a sample that fails to load does; it stops the reader by default.
    pub on_unreadable: OnUnreadable,
    /// How often one slot of a batch is drawn again before the reader gives up; 100 by default.
    pub max_redraws: usize,
    /// Mixup partners are given in epochs below this one; 0 by default.
    pub mixup_epoch: u64,
    /// Cutmix partners are given in epochs below this one; 0 by default.
    pub cutmix_epoch: u64,
    /// Threads that prepare batches, at most 256. With 0, the default, the caller's thread does.
    pub workers: usize,
    /// The most batches that are waiting or being prepared; twice the workers by default.
    pub bufsize: Option<usize>,
    /// The most bytes that those batches may take, judged by the largest batch so far.
    /// One batch is always allowed.
    pub memsize: Option<u64>,
}

impl Settings {
    /// The defaults, with a batch size.
    pub fn new(batch_size: BatchSize) -> Self {
        Self {
            batch_size,
            order: Order::default(),
            seed: 0,
            shard: Shard::WHOLE,
            tail: Tail::default(),
            drop_empty: false,
            on_unreadable: OnUnreadable::default(),
            max_redraws: 100,
            mixup_epoch: 0,
            cutmix_epoch: 0,
            workers: 0,
            bufsize: None,
            memsize: None,
        }
    }
}

/// What happens when [`Source::load`](crate::Source::load) fails.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum OnUnreadable {
    /// The error is the reader's last item.
    #[default]
    Stop,
    /// The sample is reported once and another takes its slot; with [`Tail::Exact`], none does.
    Skip,
}

/// Reads a size such as `3G` or `512M` for [`Settings::memsize`]. Units are powers of 1024.
pub fn parse_memsize(text: &str) -> Result<u64, Error> {
    let size = parse_size::Config::new().with_binary().parse_size(text.trim());
    size.map_err(|cause| Error::Memsize { text: text.to_owned(), cause: cause.to_string() })
}

/// A way of blending two samples that ends at a set epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mix {
    /// Until [`Settings::mixup_epoch`](crate::Settings::mixup_epoch).
    Mixup,
    /// Until [`Settings::cutmix_epoch`](crate::Settings::cutmix_epoch).
    Cutmix,
}
