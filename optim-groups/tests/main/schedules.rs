use railkit_optim_groups::Rate::{Absolute, Factor};
use railkit_optim_groups::Time::{Epochs, Steps};
use railkit_optim_groups::{Decay, Schedule, Warmup};

/// With a base rate of 1 and two steps in an epoch.
#[track_caller]
fn assert_curve(decay: Decay, warmup: Option<Warmup>, expected: &[f64]) {
    let schedule = Schedule::new(decay, warmup).unwrap();
    let rates: Vec<_> =
        (0..expected.len() as u64).map(|step| schedule.rate(1.0, step, 2)).collect();
    assert!(rates.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-12), "{rates:?}");
}

#[test]
fn a_warmup_longer_than_an_epoch_moves_no_milestone() {
    let decay = Decay::MultiStep { milestones: vec![Epochs(3)], gamma: 0.1 };
    assert_curve(decay, Some(Warmup::rtdetr(5)), &[0.2, 0.4, 0.6, 0.8, 1.0, 1.0, 0.1]);
}

#[test]
fn a_warmup_longer_than_an_epoch_is_not_cut_off() {
    let decay = Decay::Exponential { every: Epochs(1), gamma: 0.5, floor: Absolute(0.4) };
    assert_curve(decay, Some(Warmup::lavis(4, 0.0)), &[0.0, 0.25, 0.25, 0.375, 0.4, 0.4, 0.4]);
}

#[test]
fn paddles_single_gamma_falls_by_tens() {
    assert_curve(
        Decay::paddle_piecewise([Steps(1), Epochs(1)], 0.5),
        None,
        &[1.0, 0.5, 0.05, 0.05],
    );
}

#[test]
fn a_cosine_in_epochs_moves_once_an_epoch_and_rises_again() {
    let decay = Decay::Cosine { period: Epochs(2), floor: Absolute(0.2) };
    assert_curve(decay, None, &[1.0, 1.0, 0.6, 0.6, 0.2, 0.2, 0.6]);
}

#[test]
fn a_cosine_after_the_warmup_starts_at_the_base_and_stays_at_the_floor() {
    let decay = Decay::CosineAfterWarmup { end: Steps(5), floor: Factor(0.0) };
    let warmup = Warmup::linear(Epochs(1), Factor(0.5));
    assert_curve(decay, Some(warmup), &[0.5, 0.75, 1.0, 0.75, 0.25, 0.0, 0.0]);
}

#[test]
fn a_flat_cosine_holds_the_base_after_a_quadratic_warmup() {
    let decay = Decay::FlatCosine { start: Epochs(2), end: Epochs(3), floor: Factor(0.5) };
    assert_curve(decay, Some(Warmup::deim(2)), &[0.0, 0.25, 1.0, 1.0, 1.0, 0.75, 0.5, 0.5]);
}

#[test]
fn a_polynomial_stops_short_of_zero() {
    let decay = Decay::Polynomial { end: Epochs(3), power: 1.0 };
    let warmup = Warmup::leading(Steps(2), Absolute(0.0));
    assert_curve(decay, Some(warmup), &[0.5, 1.0, 0.75, 0.5, 0.25, 0.25, 0.25]);
}

#[test]
fn rates_stay_between_zero_and_the_base_at_the_extremes() {
    let floor = Absolute(0.5);
    for time in [Steps(1), Epochs(3), Epochs(u64::MAX)] {
        for decay in [
            Decay::MultiStep { milestones: vec![time], gamma: 0.1 },
            Decay::Cosine { period: time, floor },
            Decay::CosineAfterWarmup { end: time, floor },
            Decay::Polynomial { end: time, power: 0.9 },
            Decay::Exponential { every: time, gamma: 0.9, floor },
        ] {
            for length in [Steps(0), Steps(100), Epochs(u64::MAX)] {
                let schedule =
                    Schedule::new(decay.clone(), Some(Warmup::leading(length, floor))).unwrap();
                for (step, per_epoch) in [(0, 0), (7, 1), (100, 10), (u64::MAX, u64::MAX)] {
                    let rate = schedule.rate(0.01, step, per_epoch);
                    assert!((0.0..=0.01).contains(&rate), "{rate} at {step} of {schedule:?}");
                }
            }
        }
    }
}

#[test]
fn meaningless_schedules_are_refused() {
    let refusal = |decay, warmup| Schedule::new(decay, warmup).unwrap_err().to_string();
    assert!(
        refusal(Decay::Cosine { period: Epochs(0), floor: Factor(0.0) }, None)
            .contains("length is 0")
    );
    assert!(refusal(Decay::paddle_piecewise([Epochs(1)], -0.1), None).contains("-0.1"));
    assert!(refusal(Decay::Constant, Some(Warmup::lavis(5, f64::NAN))).contains("NaN"));
}

#[test]
fn a_warm_up_that_would_outlast_the_run_takes_a_twelfth_of_it() {
    let ramp = Warmup::rtdetr(2000);
    assert_eq!(ramp.fitted(2001, 10), ramp);
    assert_eq!(ramp.fitted(120, 10), Warmup::rtdetr(10));
    assert_eq!(ramp.fitted(5, 5), Warmup::rtdetr(1));
}

#[test]
fn a_custom_curve_scales_the_base_rate_and_follows_a_warm_up() {
    let halving =
        Decay::custom(|step, steps_per_epoch| 0.5f64.powi((step / steps_per_epoch) as i32));
    let schedule = Schedule::new(halving, Some(Warmup::rtdetr(2))).unwrap();
    assert_eq!([0, 1, 3, 4, 8].map(|step| schedule.rate(8.0, step, 4)), [4.0, 8.0, 8.0, 4.0, 2.0]);
    assert_eq!(schedule, schedule.clone());
    assert_ne!(Decay::custom(|_, _| 1.0), Decay::custom(|_, _| 1.0));
}
