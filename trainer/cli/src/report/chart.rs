//! Line charts as inline SVG.

use std::fmt::{self, Write};

use super::html::Text;

const SIZE: [f64; 2] = [400.0, 230.0];
/// The plot's left, top, right and bottom edges; the rest holds the axes' labels.
const PLOT: [f64; 4] = [52.0, 10.0, 384.0, 194.0];
/// Longer series are averaged down to this many points, about one per pixel.
const MAX_POINTS: usize = 400;
/// Short series get a dot, with a tooltip, at each point.
const MAX_DOTS: usize = 40;
/// Okabe and Ito's, which readers with any colour vision can tell apart.
const COLORS: [&str; 6] = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9"];

pub(super) struct Series<'a> {
    pub name: &'a str,
    /// Finite `[step, value]`.
    pub points: Vec<[f64; 2]>,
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
            low: (self.low / self.step).floor() * self.step,
            high: (self.high / self.step).ceil() * self.step,
            ..self
        }
    }

    fn ticks(&self) -> impl Iterator<Item = f64> {
        let index = |value: f64| (value / self.step + 1e-6).floor() as i64;
        (index(self.low)..=index(self.high)).map(|index| index as f64 * self.step)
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

pub(super) fn chart(page: &mut String, title: &str, series: &[&Series]) -> fmt::Result {
    let lines: Vec<_> = series.iter().map(|series| thinned(&series.points)).collect();
    let [left, top, right, bottom] = PLOT;
    let steps = Axis::around(lines.iter().flatten().map(|point| point[0]), 1.0);
    let values =
        Axis::around(lines.iter().flatten().map(|point| point[1]), 1e-30).ending_on_ticks();
    let place = |[step, value]: [f64; 2]| {
        [steps.place(step, left, right), values.place(value, bottom, top)]
    };

    write!(page, "<figure><figcaption><b>{}</b>", Text(title))?;
    for (series, color) in series.iter().zip(COLORS.iter().cycle()).filter(|_| series.len() > 1) {
        write!(page, " <span class=key style=\"--color:{color}\">{}</span>", Text(series.name))?;
    }
    write!(
        page,
        "</figcaption><svg viewBox=\"0 0 {} {}\" role=img aria-label=\"{}\">",
        SIZE[0],
        SIZE[1],
        Text(title)
    )?;
    for tick in values.ticks() {
        let [_, y] = place([0.0, tick]);
        write!(page, "<path class=grid d=\"M{left} {y:.1}H{right}\"/>")?;
        write!(
            page,
            "<text x={} y={y:.1} dy=4 text-anchor=end>{}</text>",
            left - 6.0,
            values.label(tick)
        )?;
    }
    for tick in steps.ticks() {
        write!(
            page,
            "<text x={:.1} y={} text-anchor=middle>{}</text>",
            place([tick, 0.0])[0],
            bottom + 16.0,
            steps.label(tick)
        )?;
    }
    write!(
        page,
        "<text x={} y={} text-anchor=middle>step</text>",
        (left + right) / 2.0,
        bottom + 32.0
    )?;
    for (line, color) in lines.iter().zip(COLORS.iter().cycle()) {
        let points: String = line
            .iter()
            .map(|&point| place(point))
            .map(|[x, y]| format!("{x:.1},{y:.1} "))
            .collect();
        write!(page, "<polyline stroke=\"{color}\" points=\"{points}\"/>")?;
        for &[step, value] in line.iter().filter(|_| line.len() <= MAX_DOTS) {
            let [x, y] = place([step, value]);
            write!(
                page,
                "<circle cx={x:.1} cy={y:.1} r=2.5 fill=\"{color}\"><title>{} at step {step}</title></circle>",
                value as f32
            )?;
        }
    }
    writeln!(page, "</svg></figure>")
}

fn thinned(points: &[[f64; 2]]) -> Vec<[f64; 2]> {
    let mean = |run: &[[f64; 2]]| {
        [0, 1].map(|axis| run.iter().map(|point| point[axis]).sum::<f64>() / run.len() as f64)
    };
    points.chunks(points.len().div_ceil(MAX_POINTS).max(1)).map(mean).collect()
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
}
