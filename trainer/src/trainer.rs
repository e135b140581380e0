//! The entry point: a run's parts are gathered here, and then trained or evaluated.

use serde_json::Value;

use crate::run::{Run, Setup, Split, SplitKind, ending_all_ranks};
use crate::{
    Evaluator, Hook, Model, OptimizerSettings, Outcome, Result, RunFolder, Settings, Task,
    TrainData,
};

/// One run of a task of type `T`. With several ranks, each builds the same and makes the same call.
pub struct Trainer<'a, T: ?Sized> {
    setup: Setup<'a, T>,
}

impl<'a, T: Model + ?Sized> Trainer<'a, T> {
    /// A run that writes to `folder`, with no splits to evaluate and no hooks.
    pub fn new(settings: Settings, folder: RunFolder) -> Self {
        let (splits, hooks, metadata) = Default::default();
        Self { setup: Setup { settings, folder, splits, hooks, config: None, metadata } }
    }

    /// Adds a split that is evaluated between epochs. The first one added picks the best model.
    #[must_use]
    pub fn valid(self, split: impl Into<String>, evaluator: impl Evaluator<T> + 'a) -> Self {
        self.split(split.into(), SplitKind::Validation, evaluator)
    }

    /// Adds a split that is evaluated once, after training, on the best model.
    #[must_use]
    pub fn test(self, split: impl Into<String>, evaluator: impl Evaluator<T> + 'a) -> Self {
        self.split(split.into(), SplitKind::Test, evaluator)
    }

    fn split(mut self, name: String, kind: SplitKind, evaluator: impl Evaluator<T> + 'a) -> Self {
        self.setup.splits.push(Split { name, kind, evaluator: Box::new(evaluator) });
        self
    }

    /// Adds a hook, such as [`Signals`](crate::Signals) or a progress bar.
    #[must_use]
    pub fn hook(mut self, hook: impl Hook + 'a) -> Self {
        self.setup.hooks.push(Box::new(hook));
        self
    }

    /// Describes the whole run. It is logged, the ranks must agree on it, and a resumed run shows
    /// how it differs. Without this, the trainer's own settings serve.
    #[must_use]
    pub fn config(mut self, config: Value) -> Self {
        self.setup.config = Some(config);
        self
    }

    /// Adds text to every weights file, such as what rebuilds the model.
    #[must_use]
    pub fn metadata(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.setup.metadata.insert(key.into(), value.into());
        self
    }

    /// Trains, from the folder's checkpoint if it has one, and evaluates the test splits.
    ///
    /// On return every file is on disk, and the task holds the weights of
    /// `model_last.safetensors`: the averaged ones, if the run keeps any.
    pub fn fit<D>(
        self,
        task: &mut T,
        data: &mut D,
        optimizer: &OptimizerSettings,
    ) -> Result<Outcome>
    where
        T: Task,
        D: TrainData<Batch = T::Batch> + ?Sized,
    {
        let collective = self.setup.folder.collective.clone();
        let run = Run::start(self.setup, task, data, optimizer)?;
        ending_all_ranks(&*collective, || run.train(data))
    }

    /// Evaluates every split once, on the weights of the folder's checkpoint if it was opened to
    /// resume, and otherwise on the task's own.
    pub fn evaluate(self, task: &mut T) -> Result<Outcome> {
        self.setup.evaluate(task)
    }
}
