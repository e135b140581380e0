//! A run's figures, from each step's losses to `metrics.jsonl` and TensorBoard.

mod arguments;
mod hparams;
mod meter;
mod metrics_log;
mod pending;
mod row;
mod tensorboard;
mod totals;

pub(crate) use arguments::log_arguments;
pub use meter::{Meter, Meters};
pub(crate) use metrics_log::{LogOffset, METRICS, MetricsLog};
pub(crate) use pending::PendingMetrics;
pub use row::Row;
pub use tensorboard::time_spent;
pub(crate) use totals::Totals;
