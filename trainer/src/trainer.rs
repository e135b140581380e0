//! The entry point: a run's parts are gathered here, and then trained or evaluated.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::journal::Bookmark;
use crate::record::Audience;
use crate::run::Run;
use crate::splits::Split;
use crate::state::Position;
use crate::{
    Collective, Ending, Error, Evaluator, Hook, Model, OptimizerSettings, Outcome, Result,
    RunFolder, Settings, Task, TrainData, collective, import_weights, start, weights,
};

/// One run of a task of type `T`. With several ranks, each builds the same and makes the same call.
pub struct Trainer<'a, T: ?Sized> {
    pub(crate) settings: Settings,
    pub(crate) folder: RunFolder,
    pub(crate) splits: Vec<Split<'a, T>>,
    pub(crate) hooks: Vec<Box<dyn Hook + 'a>>,
    pub(crate) config: Option<Value>,
    pub(crate) metadata: BTreeMap<String, String>,
}

impl<'a, T: Model + ?Sized> Trainer<'a, T> {
    /// A run that writes to `folder`, with no splits to evaluate and no hooks.
    pub fn new(settings: Settings, folder: RunFolder) -> Self {
        let (splits, hooks, metadata) = Default::default();
        Self { settings, folder, splits, hooks, config: None, metadata }
    }

    /// Adds a split that is evaluated between epochs. The first one added picks the best model.
    #[must_use]
    pub fn valid(mut self, split: impl Into<String>, evaluator: impl Evaluator<T> + 'a) -> Self {
        self.splits.push(Split::new(split.into(), false, Box::new(evaluator)));
        self
    }

    /// Adds a split that is evaluated once, after training, on the best model.
    #[must_use]
    pub fn test(mut self, split: impl Into<String>, evaluator: impl Evaluator<T> + 'a) -> Self {
        self.splits.push(Split::new(split.into(), true, Box::new(evaluator)));
        self
    }

    /// Adds a hook, such as [`Signals`](crate::Signals) or a progress bar.
    #[must_use]
    pub fn hook(mut self, hook: impl Hook + 'a) -> Self {
        self.hooks.push(Box::new(hook));
        self
    }

    /// Describes the whole run. It is logged, the ranks must agree on it, and a resumed run shows
    /// how it differs. Without this, the trainer's own settings serve.
    #[must_use]
    pub fn config(self, config: Value) -> Self {
        Self { config: Some(config), ..self }
    }

    /// Adds text to every weights file, such as what rebuilds the model.
    #[must_use]
    pub fn metadata(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.metadata.insert(key.into(), value.into());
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
        let collective = self.folder.collective.clone();
        let run = Run::start(self, task, data, optimizer)?;
        ending_all_ranks(&*collective, || run.train(data))
    }

    /// Evaluates every split once, on the weights of the folder's checkpoint if it was opened to
    /// resume, and otherwise on the task's own.
    pub fn evaluate(mut self, task: &mut T) -> Result<Outcome> {
        let collective = &*self.folder.collective.clone();
        let mut position = Position::default();
        let prepare = || {
            if self.splits.is_empty() {
                return Err(Error::NothingToEvaluate);
            }
            let layouts = weights::layouts(task)?;
            if let Some(resumed) = self.folder.resumed.take() {
                let saved = resumed.ema.unwrap_or(resumed.model);
                weights::check_fit(&layouts, &saved, true)?;
                import_weights(task, &saved)?;
                position = resumed.state.position();
            }
            Ok((layouts, Audience::new(self.hooks, &self.folder, Bookmark::END)?))
        };
        let (layouts, mut audience) = collective::all_succeed(collective, { prepare }())?;
        start::agree(collective, self.config.as_ref(), &layouts, &self.splits)?;

        ending_all_ranks(collective, || {
            let position = collective::gather(collective, &position)?[0];
            start::broadcast(collective, task, &layouts, |_| true)?;
            let evaluate = |split: &mut Split<'a, T>| {
                let row = split.evaluate(task, &self.folder, &mut audience, position)?;
                audience.log(&row)?;
                split.keep(&self.folder, &row)?;
                Ok(row)
            };
            let evaluations = self.splits.iter_mut().map(evaluate).collect::<Result<_>>()?;
            let (ending, step) = (Ending::Completed, position.step);
            let outcome = Outcome { ending, step, skipped_steps: 0, best: None, evaluations };
            audience.finish(&outcome, &self.folder)?;
            Ok(outcome)
        })
    }
}

/// Runs `work`. If this rank alone fails or panics in it, the others would wait for it forever.
fn ending_all_ranks<R>(collective: &dyn Collective, work: impl FnOnce() -> Result<R>) -> Result<R> {
    struct OnPanic<'a>(&'a dyn Collective);
    impl Drop for OnPanic<'_> {
        fn drop(&mut self) {
            if std::thread::panicking() {
                self.0.abort("a panic");
            }
        }
    }
    let _guard = OnPanic(collective);
    work().inspect_err(|error| {
        // Every rank takes that decision by itself.
        if !matches!(error, Error::NonFinite { .. }) {
            collective.abort(&error.with_causes());
        }
    })
}
