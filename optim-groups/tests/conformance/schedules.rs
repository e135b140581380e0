use railkit_optim_groups::Rate::{Absolute, Factor};
use railkit_optim_groups::Time::{Epochs, Steps};
use railkit_optim_groups::{Decay, Schedule, Warmup};
use serde_json::{Value, from_value};

use crate::{corpus, items};

struct Case(Value);

fn cases(name: &str) -> Vec<Case> {
    items(&corpus(&format!("optim/lr/{name}"))["cases"]).iter().cloned().map(Case).collect()
}

impl Case {
    fn get(&self, key: &str) -> &Value {
        &self.0["settings"][key]
    }

    fn real(&self, key: &str) -> f64 {
        self.get(key).as_f64().unwrap()
    }

    fn whole(&self, key: &str) -> u64 {
        self.get(key).as_u64().unwrap()
    }

    fn reals(&self, key: &str) -> Vec<f64> {
        from_value(self.get(key).clone()).unwrap()
    }

    fn wholes(&self, key: &str) -> impl Iterator<Item = u64> {
        items(self.get(key)).iter().map(|number| number.as_u64().unwrap())
    }

    /// Upstream's steps and rates, for one group if it has several.
    fn curve(&self, group: usize) -> Vec<(u64, f64)> {
        let point = |(n, rate): (usize, &Value)| {
            (
                self.0["at_steps"][n].as_u64().unwrap_or(n as u64),
                rate.get(group).unwrap_or(rate).as_f64().unwrap(),
            )
        };
        items(&self.0["lr"]).iter().enumerate().map(point).collect()
    }

    fn check(&self, decay: Decay, warmup: Option<Warmup>, base: f64, expected: &[(u64, f64)]) {
        let schedule = Schedule::new(decay, warmup).unwrap();
        for &(step, theirs) in expected {
            let ours = schedule.rate(base, step, self.get("steps_per_epoch").as_u64().unwrap_or(1));
            assert!(
                (ours - theirs).abs() <= 1e-12 * base,
                "{ours} != {theirs} at {step} of {schedule:?}"
            );
        }
    }
}

#[test]
#[ignore = "needs the shared folder"]
fn rtdetr_multi_step() {
    for case in cases("rtdetr_multistep_warmup") {
        let (warmup, per_epoch) =
            (case.get("warmup_duration").as_u64(), case.whole("steps_per_epoch"));
        // Upstream's scheduler sleeps through the epochs that end during the warm-up. Ours does
        // not, so it gives upstream's curve only when its milestones are delayed by as much.
        let delay = warmup.map_or(0, |steps| (steps - 1) / per_epoch);
        let milestones: Vec<_> = case.wholes("milestones").map(|at| Epochs(at + delay)).collect();
        for (group, base) in case.reals("base_lrs").into_iter().enumerate() {
            let decay =
                Decay::MultiStep { milestones: milestones.clone(), gamma: case.real("gamma") };
            case.check(decay, warmup.map(Warmup::rtdetr), base, &case.curve(group));
        }
    }
}

#[test]
#[ignore = "needs the shared folder"]
fn torch_cosine() {
    for case in cases("torch_cosine") {
        let decay = Decay::Cosine {
            period: Steps(case.whole("T_max")),
            floor: Absolute(case.real("eta_min")),
        };
        case.check(decay, None, case.real("base_lr"), &case.curve(0));
    }
}

#[test]
#[ignore = "needs the shared folder"]
fn lavis_cosine_and_step() {
    for case in
        ["lavis_linear_warmup_cosine_lr", "lavis_linear_warmup_step_lr"].into_iter().flat_map(cases)
    {
        let floor = Absolute(case.real("min_lr"));
        let decay = match case.get("decay_rate").as_f64() {
            Some(gamma) => Decay::Exponential { every: Epochs(1), gamma, floor },
            None => Decay::Cosine { period: Epochs(case.whole("max_epoch")), floor },
        };
        let warmup = Warmup::lavis(case.whole("warmup_steps"), case.real("warmup_start_lr"));
        // Upstream drops the part of the ramp that lies beyond the first epoch.
        let cut_off = case.whole("steps_per_epoch")..case.whole("warmup_steps");
        let mut curve = case.curve(0);
        curve.retain(|(step, _)| !cut_off.contains(step));
        case.check(decay, Some(warmup), case.real("init_lr"), &curve);
    }
}

#[test]
#[ignore = "needs the shared folder"]
fn paddle_piecewise() {
    for case in cases("paddle_piecewise_warmup") {
        let steps = case.whole("warmup_steps");
        let (decay, start, base) = if case.0["api"] == "PaddleDetection" {
            let milestones = case.wholes("milestones").map(Epochs);
            let decay = match case.get("gamma").as_f64() {
                Some(gamma) => Decay::paddle_piecewise(milestones, gamma),
                None => Decay::Piecewise(
                    milestones.zip(case.reals("gamma").into_iter().map(Factor)).collect(),
                ),
            };
            (decay, Factor(case.real("start_factor")), case.real("base_lr"))
        } else {
            // Paddle's own `LinearWarmup` counts boundaries from its end.
            let boundaries = case.wholes("boundaries").map(|at| Steps(steps + at));
            let rates = case.reals("values").into_iter().skip(1).map(Absolute);
            (
                Decay::Piecewise(boundaries.zip(rates).collect()),
                Absolute(case.real("start_lr")),
                case.real("end_lr"),
            )
        };
        case.check(decay, Some(Warmup::linear(Steps(steps), start)), base, &case.curve(0));
    }
}

#[test]
#[ignore = "needs the shared folder"]
fn nndetection_polynomial() {
    for case in cases("nndetection_warmup_poly") {
        let decay = Decay::Polynomial {
            end: Steps(case.whole("num_iterations")),
            power: case.real("poly_gamma"),
        };
        let warmup =
            Warmup::leading(Steps(case.whole("warm_iterations")), Absolute(case.real("warm_lr")));
        case.check(decay, Some(warmup), case.real("base_lr"), &case.curve(0));
    }
}
