//! The table of `--profile`.

use std::fmt::Display;
use std::time::Duration;

/// Where the time of some batches went.
pub struct StepTimes {
    pub batches: u32,
    pub total: Duration,
    pub waiting_for_data: Duration,
    pub forward_and_backward: Duration,
}

impl StepTimes {
    /// `operations` is the model's own table, whose precision is its number of rows.
    pub fn show(&self, operations: impl Display) {
        let Self { batches, total, waiting_for_data, forward_and_backward } = *self;
        let line = |name: &str, time: Duration| {
            let (each, share) =
                (time.as_secs_f64() * 1e3 / f64::from(batches), time.div_duration_f64(total));
            format!("  {name:26}{each:9.2} ms {:5.1}%\n", 100.0 * share)
        };
        let rest = total.saturating_sub(waiting_for_data + forward_and_backward);
        tracing::info!(
            "profile, for each of {batches} batches:\n{}{}{}\nforward and backward in detail:\n{operations:.12}",
            line("waiting for data", waiting_for_data),
            line("forward and backward", forward_and_backward),
            line("update, reduction and log", rest),
        );
    }
}
