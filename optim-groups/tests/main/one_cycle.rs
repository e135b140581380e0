//! `OneCycleLR`. `xtask/peers/optimizer_values.py` wrote torch's values.

use railkit_optim_groups::{Decay, OneCycle, Schedule, Time};

fn schedule(cycle: OneCycle) -> Schedule {
    Schedule::new(Decay::OneCycle(cycle), None).unwrap()
}

#[test]
#[cfg(feature = "serde")]
fn rates_and_momenta_are_torchs() {
    #[derive(serde::Deserialize)]
    struct Case {
        settings: OneCycle,
        lr: Vec<f64>,
        momentum: Vec<Option<f64>>,
    }
    let cases: Vec<Case> = serde_json::from_str(include_str!("one_cycle.json")).unwrap();
    assert_eq!(cases.len(), 6);
    let is_close = |ours: f64, theirs: f64| (ours - theirs).abs() <= 1e-12 * theirs;
    for Case { settings, lr, momentum } in cases {
        assert_eq!(settings.end, Time::Steps(lr.len() as u64));
        for (step, (lr, momentum)) in (0..).zip(lr.into_iter().zip(momentum)) {
            let ours =
                (schedule(settings).rate(0.5, step, 7), schedule(settings).momentum(step, 7));
            let agrees =
                is_close(ours.0, lr) && is_close(ours.1.unwrap_or(9.0), momentum.unwrap_or(9.0));
            assert!(agrees, "{ours:?} at step {step} of {settings:?}, not {lr} and {momentum:?}");
        }
    }
}

/// torch raises an error in each of these cases.
#[test]
fn it_stays_at_its_end_and_takes_phases_of_no_length() {
    for (steps, pct_start, three_phase) in
        [(1, 0.3, false), (10, 0.1, false), (10, 0.1, true), (10, 1.0, true)]
    {
        let mut cycle = OneCycle::new(Time::Steps(steps));
        (cycle.pct_start, cycle.three_phase) = (pct_start, three_phase);
        let rate = |step| schedule(cycle).rate(1.0, step, 1);
        assert!((0..steps).all(|step| rate(step) > 0.0 && rate(step) <= 1.0), "{cycle:?}");
        assert_eq!(rate(u64::MAX), rate(steps - 1));
    }
}
