//! Where a pass's time goes.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::time::Duration;

/// How a profile lists an instruction.
#[derive(Clone, Debug)]
pub(crate) struct Label {
    pub name: &'static str,
    shape: String,
    flops: usize,
}

impl Label {
    pub fn new(name: &'static str, shape: impl Display) -> Self {
        Self { name, shape: shape.to_string(), flops: 0 }
    }

    pub fn of_shape(name: &'static str, shape: &[usize]) -> Self {
        Self::new(name, format!("{shape:?}"))
    }

    /// `multiplications` counts each with its addition.
    pub fn counting(self, multiplications: usize) -> Self {
        Self { flops: multiplications.saturating_mul(2), ..self }
    }
}

/// The cost of some operations.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Timing {
    /// How many ran.
    pub calls: usize,
    /// How long they took together.
    pub time: Duration,
    /// Their floating-point operations as direct convolutions or matrix products; zero for other kinds.
    pub flops: f64,
}

impl Timing {
    fn add(&mut self, other: &Self) {
        self.calls += other.calls;
        self.time += other.time;
        self.flops += other.flops;
    }
}

/// Time by operation and shape. It prints as a table, whose precision (`{:.10}`) limits the number
/// of shapes shown.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Profile {
    /// The number of forward passes.
    pub passes: usize,
    /// The totals over all passes, by operation and shape.
    pub timings: BTreeMap<(&'static str, String), Timing>,
}

impl Profile {
    pub(crate) fn add(&mut self, label: &Label, time: Duration) {
        let timing = Timing { calls: 1, time, flops: label.flops as f64 };
        self.timings.entry((label.name, label.shape.clone())).or_default().add(&timing);
    }
}

impl Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (mut total, mut kinds) = (Timing::default(), BTreeMap::<_, Timing>::new());
        for ((name, _), timing) in &self.timings {
            total.add(timing);
            kinds.entry(name.to_string()).or_default().add(timing);
        }
        let shapes =
            self.timings.iter().map(|((name, shape), &timing)| (format!("{name} {shape}"), timing));
        let (passes, limit) = (self.passes.max(1) as f64, f.precision().unwrap_or(usize::MAX));
        let kinds: Vec<_> = kinds.into_iter().chain([("all".into(), total)]).collect();
        for (title, mut rows, limit) in
            [("operation", kinds, usize::MAX), ("shape", shapes.collect(), limit)]
        {
            writeln!(
                f,
                "{title:<58} {:>6} {:>9} {:>6} {:>8}",
                "calls", "ms/pass", "share", "GFLOP/s"
            )?;
            rows.sort_by_key(|(_, timing)| std::cmp::Reverse(timing.time));
            for (label, Timing { calls, time, flops }) in rows.into_iter().take(limit) {
                let calls = calls as f64 / passes;
                let milliseconds = 1e3 * time.as_secs_f64() / passes;
                let share = 100.0 * time.div_duration_f64(total.time);
                write!(f, "  {label:<56} {calls:>6.0} {milliseconds:>9.2} {share:>5.1}%")?;
                if flops > 0.0 {
                    write!(f, " {:>8.0}", flops / time.as_secs_f64() / 1e9)?;
                }
                writeln!(f)?;
            }
        }
        Ok(())
    }
}
