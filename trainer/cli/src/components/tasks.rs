//! Putting a model, a criterion and a postprocessor together.

use railkit_models::{Architecture, Criterion, Postprocessor, Runtime, VisionTask};
use railkit_registry::{Arguments, BoxError, Error, Registry, Target};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

/// What a config's `model`, `criterion` and `postprocessor` have built.
#[non_exhaustive]
pub struct Parts {
    /// The network.
    pub model: Box<dyn Architecture>,
    /// Its loss.
    pub criterion: Box<dyn Criterion>,
    /// What turns its outputs into predictions.
    pub postprocessor: Box<dyn Postprocessor>,
}

impl Parts {
    /// The task that uses these parts as they are.
    pub fn assemble(self, runtime: &Runtime) -> Result<VisionTask, BoxError> {
        Ok(VisionTask::new(self.model, self.criterion, self.postprocessor, runtime)?)
    }
}

/// What `task` builds. A task of your own may change the parts first; it gets top-level keys,
/// such as LAVIS's `num_beams` or `k_test`, by sharing them.
pub type Assemble = Box<dyn FnOnce(Parts, &Runtime) -> Result<VisionTask, BoxError>>;

/// Finds objects' boxes and classes.
#[derive(Deserialize, JsonSchema)]
struct Detection {}

/// Gives each image one class.
#[derive(Deserialize, JsonSchema)]
struct Classification {}

pub(super) fn register(registry: &mut Registry) -> Result<(), Error> {
    registry.label::<Assemble>("task");
    registry.add("detection", |_: Detection, _| Ok(Box::new(Parts::assemble) as Assemble))?;
    registry
        .add("classification", |_: Classification, _| Ok(Box::new(Parts::assemble) as Assemble))?;
    Ok(())
}

pub(crate) fn task_targets() -> [Target; 4] {
    [
        Target::new::<Assemble>("task"),
        Target::new::<Box<dyn Architecture>>("model"),
        Target::new::<Box<dyn Criterion>>("criterion"),
        Target::new::<Box<dyn Postprocessor>>("postprocessor"),
    ]
}

/// The task of a resolved config, with random weights.
pub fn task(registry: &Registry, config: &Value, runtime: &Runtime) -> anyhow::Result<VisionTask> {
    let (scope, none) = (crate::recipe::scope(registry, config)?, Arguments::new());
    let parts = Parts {
        model: scope.build("model", &none)?,
        criterion: scope.build("criterion", &none)?,
        postprocessor: scope.build("postprocessor", &none)?,
    };
    let assemble: Assemble =
        if scope.has("task") { scope.build("task", &none)? } else { Box::new(Parts::assemble) };
    assemble(parts, runtime).map_err(anyhow::Error::from_boxed)
}
