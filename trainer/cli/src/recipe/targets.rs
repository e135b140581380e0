//! The top-level keys that hold components.

use railkit_components::data::LoaderSpec;
use railkit_components::{EvaluatorSpec, SchedulerSpec, task_targets};
use railkit_optim_groups::Warmup;
use railkit_registry::Target;
use railkit_trainer::{Ema, OptimizerSettings, Scaler};

use super::LOADERS;

pub fn targets() -> Vec<Target> {
    let loaders = LOADERS.map(|(_, key)| Target::new::<LoaderSpec>(key));
    let rest = [
        Target::new::<EvaluatorSpec>("evaluator"),
        Target::new::<OptimizerSettings>("optimizer"),
        Target::new::<SchedulerSpec>("lr_scheduler"),
        Target::new::<Warmup>("lr_warmup_scheduler"),
        Target::new::<Ema>("ema"),
        Target::new::<Option<Scaler>>("scaler"),
    ];
    task_targets().into_iter().chain(loaders).chain(rest).collect()
}
