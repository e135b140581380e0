//! `cargo xtask chart`: the ratios that `bench --json` wrote, as bars.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

/// In pixels: the whole chart, the names before the bars, the longest bar, and a row.
const WIDTH: f64 = 720.0;
const LEFT: f64 = 190.0;
const LONGEST: f64 = 470.0;
const ROW: f64 = 28.0;

#[derive(clap::Args)]
pub struct Args {
    /// Results of `bench --json`
    #[arg(required = true)]
    results: Vec<PathBuf>,
    /// The processor that they were measured on
    #[arg(long, value_name = "NAME")]
    processor: String,
}

#[derive(Deserialize)]
struct Row {
    name: String,
    ratio: Option<f64>,
}

pub fn run(Args { results, processor }: Args) -> Result<()> {
    let mut bars = Vec::new();
    for file in results {
        let read = || Ok::<Vec<Row>, anyhow::Error>(serde_json::from_slice(&fs::read(&file)?)?);
        let rows = read().with_context(|| format!("cannot read {}", file.display()))?;
        bars.extend(rows.into_iter().filter_map(|row| Some((row.name, row.ratio?))));
    }
    ensure!(!bars.is_empty(), "no row has a ratio");
    print!("{}", svg(&bars, &processor));
    Ok(())
}

fn svg(bars: &[(String, f64)], processor: &str) -> String {
    let text = |text: &str| text.replace('&', "&amp;").replace('<', "&lt;");
    let unit = LONGEST / bars.iter().map(|bar| bar.1).fold(1.0, f64::max);
    let (bottom, even) = (32.0 + ROW * bars.len() as f64, (LEFT + unit).round());
    let (height, processor) = (bottom + 24.0, text(processor));
    let rows = String::from_iter(bars.iter().enumerate().map(|(row, (name, ratio))| {
        let (top, width, name) = (32.0 + ROW * row as f64, (unit * ratio).round(), text(name));
        let (line, before, after) = (top + 13.0, LEFT - 10.0, LEFT + width + 6.0);
        format!(
            r##"  <text x="{before}" y="{line}" text-anchor="end">{name}</text>
  <rect x="{LEFT}" y="{top}" width="{width}" height="16" fill="#2b6cb0"/><text x="{after}" y="{line}">{ratio:.2}</text>
"##
        )
    }));
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="14">
  <rect width="100%" height="100%" fill="#fff"/>
  <text x="{LEFT}" y="20" font-weight="bold">The peer's time over railkit's, on {processor}</text>
{rows}  <path d="M{even} 28V{bottom}" stroke="#000" stroke-dasharray="3 3"/>
  <text x="{even}" y="{}" text-anchor="middle" font-size="12">as fast as the peer</text>
</svg>
"##,
        bottom + 15.0
    )
}

#[test]
fn bars_are_as_long_as_their_ratios_and_names_stay_text() {
    let chart = svg(&[("a<b".into(), 2.0), ("c".into(), 0.5)], "R&D");
    for part in [r#"width="470""#, r#"width="118""#, "M425 28", "a&lt;b", "R&amp;D"] {
        assert!(chart.contains(part), "{part} is not in {chart}");
    }
}
