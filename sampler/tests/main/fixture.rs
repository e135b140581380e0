//! A source of numbered samples, and transforms made from closures.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use proptest::test_runner::{Config, RngSeed};
use railkit_sampler::{
    BatchContext, BatchSize, BatchTransform, BoxError, Collect, Context, Order, Pipeline, Reader,
    Rng, Settings, Source, Transform,
};
use rand_chacha::rand_core::Rng as _;

#[derive(Clone, Debug, PartialEq)]
pub struct Item {
    pub index: usize,
    pub labelled: bool,
    pub notes: Vec<u64>,
}

#[derive(Default)]
pub struct Items {
    pub len: usize,
    pub unlabelled: Vec<usize>,
    pub unreadable: Vec<usize>,
    pub loads: Arc<AtomicUsize>,
}

impl Source for Items {
    type Sample = Item;

    fn len(&self) -> usize {
        self.len
    }

    fn load(&self, index: usize) -> Result<Item, BoxError> {
        self.loads.fetch_add(1, Ordering::SeqCst);
        if self.unreadable.contains(&index) {
            return Err("truncated".into());
        }
        Ok(Item { index, labelled: self.is_labelled(index), notes: Vec::new() })
    }

    fn name(&self, index: usize) -> String {
        format!("{index}.jpg")
    }

    fn is_labelled(&self, index: usize) -> bool {
        !self.unlabelled.contains(&index)
    }

    fn has_labels(&self, item: &Item) -> bool {
        item.labelled
    }
}

pub fn items(len: usize) -> Items {
    Items { len, ..Items::default() }
}

pub type Steps = Pipeline<Item, Vec<Item>>;
type OnItem = fn(&mut Item, &mut Context<'_, Item>) -> Result<(), BoxError>;
type OnBatch = fn(&mut [Item], &mut BatchContext<'_, Item>) -> Result<(), BoxError>;

struct Named<F>(&'static str, F);

impl Transform<Item> for Named<OnItem> {
    fn name(&self) -> &str {
        self.0
    }

    fn apply(&self, item: &mut Item, context: &mut Context<'_, Item>) -> Result<(), BoxError> {
        self.1(item, context)
    }
}

impl BatchTransform<Item> for Named<OnBatch> {
    fn name(&self) -> &str {
        self.0
    }

    fn apply(
        &self,
        items: &mut [Item],
        context: &mut BatchContext<'_, Item>,
    ) -> Result<(), BoxError> {
        self.1(items, context)
    }
}

pub fn each(name: &'static str, apply: OnItem) -> Box<dyn Transform<Item>> {
    Box::new(Named(name, apply))
}

pub fn together(name: &'static str, apply: OnBatch) -> Box<dyn BatchTransform<Item>> {
    Box::new(Named(name, apply))
}

pub fn plain() -> Steps {
    Pipeline::new(Collect)
}

pub fn draw(rng: &mut Rng) -> u64 {
    rng.next_u64()
}

pub fn settings(total: usize, order: Order) -> Settings {
    let mut settings = Settings::new(BatchSize::Total(total));
    settings.order = order;
    settings
}

pub fn reader(items: Items, steps: Steps, settings: &Settings) -> Reader<Item, Vec<Item>> {
    Reader::new(Arc::new(items), steps, settings).unwrap()
}

pub fn seeded() -> Config {
    Config {
        cases: 48,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}
