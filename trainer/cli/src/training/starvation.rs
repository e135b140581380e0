//! Notices when the loader, and not the model, sets the pace.

use std::time::Duration;

const OBSERVED: Duration = Duration::from_secs(30);
const MOST_IGNORED_BATCHES: u64 = 1000;

pub struct Starvation {
    /// The batches that are still to be ignored, as the first epoch fills the cache.
    ignored: u64,
    waited: Duration,
    total: Duration,
}

impl Starvation {
    pub fn new(batches_per_epoch: u64) -> Self {
        let ignored = batches_per_epoch.min(MOST_IGNORED_BATCHES);
        Self { ignored, waited: Duration::ZERO, total: Duration::ZERO }
    }

    /// Takes one batch's times. Returns the share of waiting, once, if that is most of the time.
    pub fn note(&mut self, waited: Duration, total: Duration) -> Option<f64> {
        if self.ignored > 0 || self.total >= OBSERVED {
            self.ignored = self.ignored.saturating_sub(1);
            return None;
        }
        self.waited += waited;
        self.total += total;
        let share = self.waited.div_duration_f64(self.total);
        (self.total >= OBSERVED && share > 0.5).then_some(share)
    }
}

#[test]
fn only_lasting_waits_after_the_first_epoch_are_told_and_only_once() {
    let told = |wait: fn(u64) -> u64| {
        let (mut starvation, seconds) = (Starvation::new(10), Duration::from_secs);
        Vec::from_iter(
            (0..50).filter_map(|batch| starvation.note(seconds(wait(batch)), seconds(4))),
        )
    };
    assert_eq!(told(|_| 3), [0.75]);
    assert!(told(|batch| if batch < 10 { 4 } else { 1 }).is_empty());
}
