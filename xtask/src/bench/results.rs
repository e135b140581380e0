//! Medians and spreads, as a table and as JSON.

use serde_json::{Value, json};

use super::table::Benchmark;

/// All the timings of one variant of one side.
#[derive(Clone, Default)]
pub struct Timings {
    pub variant: String,
    pub seconds: Vec<f64>,
    /// Of the whole process.
    pub peak_bytes: Option<u64>,
    /// The lowest peak among all variants of this side.
    pub leanest_bytes: Option<u64>,
    /// COCO AP on the validation split, for a training run.
    pub ap: Option<f64>,
}

impl Timings {
    pub fn add(&mut self, seconds: impl IntoIterator<Item = f64>, peak_bytes: Option<u64>) {
        self.seconds.extend(seconds);
        self.seconds.sort_by(f64::total_cmp);
        self.peak_bytes = self.peak_bytes.max(peak_bytes);
    }

    fn quantile(&self, share: f64) -> f64 {
        let at = share * (self.seconds.len() - 1) as f64;
        let (below, above) = (self.seconds[at.floor() as usize], self.seconds[at.ceil() as usize]);
        below + (above - below) * at.fract()
    }

    pub fn median(&self) -> f64 {
        self.quantile(0.5)
    }

    /// Half the distance between the quartiles, as a share of the median.
    fn spread(&self) -> Option<f64> {
        (self.seconds.len() > 1)
            .then(|| (self.quantile(0.75) - self.quantile(0.25)) / 2. / self.median())
    }

    pub fn cell(&self) -> String {
        let median = self.median();
        let (scale, unit) = match median {
            1.0.. => (1.0, "s"),
            0.001.. => (1e3, "ms"),
            _ => (1e6, "µs"),
        };
        let spread =
            self.spread().map_or(String::new(), |spread| format!("±{:.0}%", spread * 100.));
        let memory =
            self.peak_bytes.map_or(String::new(), |bytes| format!("{} MB", bytes / 1_000_000));
        format!("{:>7.2} {unit:<2} {spread:<4} {memory:>8}", median * scale)
    }
}

pub struct Row {
    pub benchmark: &'static Benchmark,
    pub ours: Timings,
    /// The peer's fastest variant.
    pub peer: Option<Timings>,
}

impl Row {
    pub fn heading() -> String {
        format!("{:<26} {:^24} {:^24} {:>7}  notes", "name", "ours", "peer", "ratio")
    }

    fn ratio(&self) -> Option<f64> {
        Some(self.peer.as_ref()?.median() / self.ours.median())
    }

    pub fn line(&self) -> String {
        let peer = self.peer.as_ref();
        let mut notes = Vec::new();
        if let (Some(goal), Some(ratio)) = (self.benchmark.goal, self.ratio()) {
            notes.push(format!("goal {goal} {}", if ratio >= goal { "met" } else { "MISSED" }));
        }
        notes.extend(self.ours.ap.map(|ap| format!("our AP {ap:.3}")));
        notes.extend(peer.and_then(|peer| peer.ap).map(|ap| format!("peer's AP {ap:.3}")));
        notes.extend(peer.map(|peer| format!("peer: {}", peer.variant)));
        let leanest =
            peer.and_then(|it| it.leanest_bytes.filter(|_| it.leanest_bytes < it.peak_bytes));
        notes.extend(leanest.map(|bytes| format!("its leanest variant: {} MB", bytes / 1_000_000)));
        let ratio = self.ratio().map_or("-".to_owned(), |ratio| format!("{ratio:.2}"));
        let (name, peer) = (self.benchmark.name, peer.map_or("-".to_owned(), Timings::cell));
        format!("{name:<26} {} {peer:^24} {ratio:>7}  {}", self.ours.cell(), notes.join("; "))
    }

    pub fn json(&self) -> Value {
        let (ours, peer) = (&self.ours, self.peer.as_ref());
        json!({
            "name": self.benchmark.name,
            "ours": ours.median(),
            "peer": peer.map(Timings::median),
            "ratio": self.ratio(),
            "unit": "s",
            "goal": self.benchmark.goal,
            "ours_spread": ours.spread(),
            "peer_spread": peer.and_then(Timings::spread),
            "ours_peak_bytes": ours.peak_bytes,
            "peer_peak_bytes": peer.and_then(|peer| peer.peak_bytes),
            "peer_leanest_bytes": peer.and_then(|peer| peer.leanest_bytes),
            "ours_ap": ours.ap,
            "peer_ap": peer.and_then(|peer| peer.ap),
            "peer_variant": peer.map(|peer| &peer.variant),
        })
    }
}

#[test]
fn a_ratio_above_one_means_that_we_are_faster() {
    let (mut ours, mut peer) = (Timings::default(), Timings::default());
    ours.add([3.0, 1.0], Some(5));
    ours.add([2.0, 100.0, 2.0], Some(4));
    peer.add([4.0, 8.0], None);
    let row = Row { benchmark: &super::table::BENCHMARKS[0], ours, peer: Some(peer) }.json();
    assert_eq!([&row["ours"], &row["peer"], &row["ratio"]], [2.0, 6.0, 3.0]);
    assert_eq!(row["ours_spread"], 0.25);
    assert_eq!(row["ours_peak_bytes"], 5);
}
