//! Building the optimiser for a run of known length.

use railkit_components::{RunLength, SchedulerSpec};
use railkit_optim_groups::{Decay, Schedule, Warmup};
use railkit_registry::{Arguments, Scope};
use railkit_trainer::{Ema, OptimizerSettings, Scaler, Timeline};

use crate::recipe::Settings;

/// The optimiser with its schedule. The average and the scaler go into `settings`.
pub fn build(
    scope: &Scope,
    run: &Settings,
    timeline: &Timeline,
    settings: &mut railkit_trainer::Settings,
) -> anyhow::Result<OptimizerSettings> {
    let length = RunLength::new(timeline.epochs(), timeline.steps(), settings.accum_grad_iters);
    let given = Arguments::new().provide(&length);
    fn optional<T: 'static>(
        scope: &Scope,
        key: &str,
        given: &Arguments,
    ) -> anyhow::Result<Option<T>> {
        Ok(scope.has(key).then(|| scope.build(key, given)).transpose()?)
    }
    let curve =
        optional(scope, "lr_scheduler", &given)?.unwrap_or(SchedulerSpec::from(Decay::Constant));
    let warmup = optional::<Warmup>(scope, "lr_warmup_scheduler", &given)?.or(curve.warmup);
    let fitted = warmup.map(|ramp| ramp.fitted(timeline.steps(), timeline.steps_per_epoch()));
    if fitted != warmup {
        tracing::info!("the warm-up would outlast the run, and takes a twelfth of it instead");
    }
    let mut optimizer: OptimizerSettings = scope.build("optimizer", &given)?;
    optimizer.schedule = Schedule::new(curve.decay, fitted)?;
    if run.use_ema {
        settings.ema = Some(optional::<Ema>(scope, "ema", &given)?.unwrap_or_default());
    }
    if run.use_amp {
        settings.scaler = optional::<Option<Scaler>>(scope, "scaler", &given)?.flatten();
    }
    Ok(optimizer)
}
