//! Where a line chart's ticks and points lie.

/// The plot's edges in the 400 x 230 picture; the rest holds the axes' labels.
const PLOT: Edges = Edges { left: 52.0, top: 10.0, right: 384.0, bottom: 194.0 };
/// Longer series are averaged down to this many points, about one per pixel.
const MAX_POINTS: usize = 400;
/// Short series get a dot, with a tooltip, at each point.
const MAX_DOTS: usize = 40;
/// The first six are Okabe and Ito's, which readers with any colour vision can tell apart.
const COLORS: [&str; 10] = [
    "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#8f63d2", "#9a9a1e",
    "#a0662f", "#808080",
];

pub(crate) struct Series<'a> {
    pub name: &'a str,
    /// Finite `[x, y]`.
    pub points: Vec<[f64; 2]>,
    /// The index of the class that it is about, by which a reader can pick it out.
    pub class: Option<usize>,
}

pub(crate) struct Chart<'a> {
    pub title: String,
    pub x_label: &'static str,
    /// Whether it has a line for each class, and one for all of them.
    pub is_by_class: bool,
    pub plot: Edges,
    pub x_ticks: Vec<Tick>,
    pub y_ticks: Vec<Tick>,
    pub lines: Vec<Line<'a>>,
}

pub(crate) struct Edges {
    pub left: f64,
    top: f64,
    pub right: f64,
    pub bottom: f64,
}

pub(crate) struct Tick {
    pub at: f64,
    pub label: String,
}

pub(crate) struct Line<'a> {
    pub name: &'a str,
    pub class: Option<usize>,
    pub color: &'static str,
    pub points: Vec<Point>,
}

pub(crate) struct Point {
    pub x: f64,
    pub y: f64,
    pub at: f32,
    pub value: f32,
}

impl<'a> Chart<'a> {
    /// Values over steps or epochs, as `x_label` says.
    pub fn over_time(title: String, x_label: &'static str, series: &[&Series<'a>]) -> Self {
        let lines: Vec<_> = series.iter().map(|series| thinned(&series.points)).collect();
        let along = |axis: usize| lines.iter().flatten().map(move |point| point[axis]);
        let axes = [Axis::around(along(0), 1.0), Axis::around(along(1), 1e-30).ending_on_ticks()];
        Self::new(title, x_label, axes, series.iter().copied().zip(lines))
    }

    /// Shares from 0 to 1, for each class and for all.
    pub fn by_class(title: &str, x_label: &'static str, series: &[Series<'a>]) -> Self {
        let xs = series.iter().flat_map(|series| &series.points).map(|point| point[0]);
        let axes = [Axis::around(xs, 1e-30), Axis::around([1.0].into_iter(), 1e-30)];
        let lines = series.iter().map(|series| (series, corners(&series.points)));
        Self { is_by_class: true, ..Self::new(title.into(), x_label, axes, lines) }
    }

    fn new<'s>(
        title: String,
        x_label: &'static str,
        [across, up]: [Axis; 2],
        lines: impl Iterator<Item = (&'s Series<'a>, Vec<[f64; 2]>)>,
    ) -> Self
    where
        'a: 's,
    {
        let x = |at| across.place(at, PLOT.left, PLOT.right);
        let y = |value| up.place(value, PLOT.bottom, PLOT.top);
        let point = |[at, value]: [f64; 2]| Point {
            x: x(at),
            y: y(value),
            at: at as f32,
            value: value as f32,
        };
        let lines = lines.zip(COLORS.into_iter().cycle()).map(|((series, points), color)| Line {
            name: series.name,
            class: series.class,
            color,
            points: points.into_iter().map(point).collect(),
        });
        Self {
            title,
            x_label,
            is_by_class: false,
            plot: PLOT,
            x_ticks: across.ticks().map(|at| Tick { at: x(at), label: across.label(at) }).collect(),
            y_ticks: up.ticks().map(|at| Tick { at: y(at), label: up.label(at) }).collect(),
            lines: lines.collect(),
        }
    }

    /// Whether there are too many classes to tell apart by colour.
    pub fn is_crowded(&self) -> bool {
        self.lines.iter().filter(|line| line.class.is_some()).count() > COLORS.len()
    }

    pub fn has_dots(&self, line: &Line) -> bool {
        !self.is_by_class && line.points.len() <= MAX_DOTS
    }

    pub fn color(&self, line: &Line) -> &'static str {
        match line.class {
            None if self.is_by_class => "CanvasText",
            Some(_) if self.is_crowded() => COLORS[5],
            _ => line.color,
        }
    }
}

/// From `low` to `high`, with a tick at each multiple of `step`.
struct Axis {
    low: f64,
    high: f64,
    step: f64,
}

impl Axis {
    /// Holds zero and all of `values`, with about five round ticks that are at least `least_step` apart.
    fn around(values: impl Iterator<Item = f64>, least_step: f64) -> Self {
        let (low, high) =
            values.fold((0f64, 0f64), |(low, high), value| (low.min(value), high.max(value)));
        let high = if high > low { high } else { 1.0 };
        let rough = ((high - low) / 5.0).max(least_step);
        let decade = 10f64.powf(rough.log10().floor());
        let step =
            [1.0, 2.0, 5.0].map(|factor| factor * decade).into_iter().find(|&step| step >= rough);
        Self { low, high, step: step.unwrap_or(10.0 * decade) }
    }

    fn ending_on_ticks(self) -> Self {
        Self {
            low: ((self.low / self.step).floor() * self.step).max(f64::MIN),
            high: ((self.high / self.step).ceil() * self.step).min(f64::MAX),
            ..self
        }
    }

    fn ticks(&self) -> impl Iterator<Item = f64> {
        // The margin keeps a tick that rounding has moved just beyond an end.
        let first = (self.low / self.step - 1e-6).ceil() as i64;
        let last = (self.high / self.step + 1e-6).floor() as i64;
        (first..=last).map(|index| index as f64 * self.step)
    }

    fn place(&self, value: f64, from: f64, to: f64) -> f64 {
        from + (value - self.low) / (self.high - self.low) * (to - from)
    }

    fn label(&self, tick: f64) -> String {
        match self.step {
            _ if tick == 0.0 => "0".into(),
            step if !(1e-3..1e6).contains(&step) => format!("{tick:.1e}"),
            step => format!("{tick:.*}", (-step.log10()).ceil().max(0.0) as usize),
        }
    }
}

fn thinned(points: &[[f64; 2]]) -> Vec<[f64; 2]> {
    let mean = |run: &[[f64; 2]]| {
        [0, 1].map(|axis| run.iter().map(|point| point[axis]).sum::<f64>() / run.len() as f64)
    };
    points.chunks(points.len().div_ceil(MAX_POINTS).max(1)).map(mean).collect()
}

/// `points` without those inside a level stretch, which is most of a class's curve.
fn corners(points: &[[f64; 2]]) -> Vec<[f64; 2]> {
    let stretches = points.chunk_by(|a, b| a[1] == b[1]);
    stretches.flat_map(|level| level.iter().step_by((level.len() - 1).max(1))).copied().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ticks_are_round_and_enclose_the_values() {
        let labels = |values: &[f64]| {
            let axis = Axis::around(values.iter().copied(), 1e-30).ending_on_ticks();
            axis.ticks().map(|tick| axis.label(tick)).collect::<Vec<_>>().join(" ")
        };
        assert_eq!(labels(&[0.1, 0.93]), "0 0.2 0.4 0.6 0.8 1.0");
        assert_eq!(labels(&[-3.0, 12.0]), "-5 0 5 10 15");
        assert_eq!(labels(&[3e-4]), "0 1.0e-4 2.0e-4 3.0e-4");
        assert_eq!(labels(&[]), "0 0.2 0.4 0.6 0.8 1.0");
    }

    #[test]
    fn no_tick_lies_left_of_an_axis_that_starts_between_two() {
        let axis = Axis::around([-7.0, 9.0].into_iter(), 1e-30);
        assert_eq!(Vec::from_iter(axis.ticks()), [-5.0, 0.0, 5.0]);
    }

    #[test]
    fn the_largest_float_does_not_get_endless_ticks() {
        for value in [f64::MAX, f64::MIN] {
            let axis = Axis::around([value].into_iter(), 1e-30).ending_on_ticks();
            assert!(axis.ticks().take(100).count() < 10, "{value}");
        }
    }
}
