//! Putting a model, a criterion and a postprocessor together.

use railkit_models::{Architecture, Criterion, Postprocessor, Runtime, VisionTask};
use railkit_registry::{Arguments, BoxError, Registry, Scope, Target};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::error::{Error, Result};
use crate::scope::scope;

/// What a config's `model`, `criterion` and `postprocessor` have built.
#[non_exhaustive]
pub struct TaskParts {
    /// The network.
    pub model: Box<dyn Architecture>,
    /// Its loss, unless the model is built only to predict.
    pub criterion: Option<Box<dyn Criterion>>,
    /// What turns its outputs into predictions.
    pub postprocessor: Box<dyn Postprocessor>,
}

impl TaskParts {
    /// The task that uses these parts as they are.
    pub fn build(self, runtime: &Runtime) -> Result<VisionTask, BoxError> {
        Ok(match self.criterion {
            Some(criterion) => VisionTask::new(self.model, criterion, self.postprocessor, runtime)?,
            None => VisionTask::for_inference(self.model, self.postprocessor, runtime)?,
        })
    }
}

/// What `task` builds. A task of your own may change the parts first; it gets top-level keys,
/// such as LAVIS's `num_beams` or `k_test`, by sharing them.
pub type TaskBuilder = Box<dyn FnOnce(TaskParts, &Runtime) -> Result<VisionTask, BoxError>>;

/// Finds objects' boxes and classes.
#[derive(Deserialize, JsonSchema)]
struct Detection {}

/// Gives each image one class.
#[derive(Deserialize, JsonSchema)]
struct Classification {}

pub(super) fn register(registry: &mut Registry) -> Result<(), railkit_registry::Error> {
    registry.label::<TaskBuilder>("task");
    registry.add("detection", |_: Detection, _| Ok(Box::new(TaskParts::build) as TaskBuilder))?;
    registry.add("classification", |_: Classification, _| {
        Ok(Box::new(TaskParts::build) as TaskBuilder)
    })?;
    Ok(())
}

/// The top-level keys that [`task`] builds, for a dry run.
pub fn task_targets() -> [Target; 4] {
    [
        Target::new::<TaskBuilder>("task"),
        Target::new::<Box<dyn Architecture>>("model"),
        Target::new::<Box<dyn Criterion>>("criterion"),
        Target::new::<Box<dyn Postprocessor>>("postprocessor"),
    ]
}

/// The task of a resolved config, with random weights.
pub fn task(registry: &Registry, config: &Value, runtime: &Runtime) -> Result<VisionTask> {
    build(&scope(registry, config)?, true, runtime)
}

/// As [`task`], without the criterion, which need not be registered. It cannot be trained.
pub fn inference_task(
    registry: &Registry,
    config: &Value,
    runtime: &Runtime,
) -> Result<VisionTask> {
    build(&scope(registry, config)?, false, runtime)
}

fn build(scope: &Scope, with_criterion: bool, runtime: &Runtime) -> Result<VisionTask> {
    let none = Arguments::new();
    let parts = TaskParts {
        model: scope.build("model", &none)?,
        criterion: with_criterion.then(|| scope.build("criterion", &none)).transpose()?,
        postprocessor: scope.build("postprocessor", &none)?,
    };
    let builder: TaskBuilder =
        if scope.has("task") { scope.build("task", &none)? } else { Box::new(TaskParts::build) };
    builder(parts, runtime).map_err(Error::Task)
}
