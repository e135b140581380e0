//! Retention, recovery and the reporting of failures.

use std::fs;
use std::path::Path;

use railkit_checkpoint::{
    Error, Fault, Goal, Mode, Retention, State, Store, find_models, newest_intact,
};

use crate::{listing, weights};

pub fn state(step: u64, metric: Option<f64>) -> State {
    let file = |name: &str, start| (name.to_owned(), weights(start, &[("w", &[16])]));
    State {
        step,
        metric,
        files: [file("model", step as f32), file("optimizer", -(step as f32))].into(),
    }
}

pub fn save_all(folder: &Path, retention: Retention, states: &[(u64, Option<f64>)]) {
    let mut store = Store::open(folder, retention).unwrap();
    states.iter().for_each(|&(step, metric)| store.save(state(step, metric)).unwrap());
    store.wait().unwrap();
}

fn steps(folder: &Path) -> Vec<u64> {
    listing(folder).iter().map(|name| name["step-".len()..].parse().unwrap()).collect()
}

#[test]
fn the_last_and_the_best_are_kept_across_restarts() {
    for (goal, kept) in [(Goal::Max, [2, 6, 7, 8]), (Goal::Min, [1, 5, 7, 8])] {
        let folder = tempfile::tempdir().unwrap();
        let retention = Retention::last(2).best(2, goal);
        save_all(
            folder.path(),
            retention,
            &[(1, Some(0.1)), (2, Some(0.9)), (3, Some(0.5)), (4, Some(f64::NAN))],
        );
        save_all(folder.path(), retention, &[(5, Some(0.2)), (6, Some(0.5)), (7, None), (8, None)]);
        assert_eq!(steps(folder.path()), kept);
    }
}

#[test]
fn a_damaged_newest_state_is_reported_and_the_one_before_is_used() {
    let damages: [fn(&Path); 5] = [
        |state| fs::remove_file(state.join("optimizer.safetensors")).unwrap(),
        |state| fs::write(state.join("state.json"), "").unwrap(),
        |state| {
            drop(fs::copy(
                state.join("../step-00000001/model.safetensors"),
                state.join("model.safetensors"),
            ))
        },
        |state| {
            fs::File::options()
                .write(true)
                .open(state.join("model.safetensors"))
                .unwrap()
                .set_len(100)
                .unwrap()
        },
        |state| {
            let mut bytes = fs::read(state.join("model.safetensors")).unwrap();
            *bytes.last_mut().unwrap() ^= 1;
            fs::write(state.join("model.safetensors"), bytes).unwrap();
        },
    ];
    for damage in damages {
        let folder = tempfile::tempdir().unwrap();
        save_all(folder.path(), Retention::last(2), &[(1, Some(0.25)), (9, None)]);
        damage(&folder.path().join("step-00000009"));
        let recovery = newest_intact(folder.path()).unwrap();
        assert_eq!(recovery.state.unwrap().1, state(1, Some(0.25)));
        assert!(
            matches!(&recovery.damaged[..], [error] if error.to_string().contains("step-00000009"))
        );

        // The damaged state must not push out the ones that follow, and saving its step again mends it.
        save_all(folder.path(), Retention::last(1), &[(5, None)]);
        assert_eq!(newest_intact(folder.path()).unwrap().state.unwrap().1.step, 5);
        save_all(folder.path(), Retention::last(1), &[(9, None)]);
        assert_eq!(newest_intact(folder.path()).unwrap().state.unwrap().1, state(9, None));
        assert_eq!(steps(folder.path()), [9]);
    }
}

#[test]
fn no_state_is_a_fresh_start_but_no_intact_state_is_an_error() {
    let folder = tempfile::tempdir().unwrap();
    assert!(newest_intact(folder.path().join("absent")).unwrap().state.is_none());
    save_all(folder.path(), Retention::last(1), &[(1, None)]);
    fs::remove_file(folder.path().join("step-00000001/state.json")).unwrap();
    assert!(matches!(newest_intact(folder.path()), Err(Error::AllDamaged { .. })));
}

#[test]
fn a_kill_between_the_two_renames_of_a_repeated_step_loses_nothing() {
    let folder = tempfile::tempdir().unwrap();
    save_all(folder.path(), Retention::last(1), &[(3, None)]);
    fs::rename(folder.path().join("step-00000003"), folder.path().join("step-00000003.replaced"))
        .unwrap();
    fs::create_dir(folder.path().join("step-00000003.partial")).unwrap();
    assert_eq!(newest_intact(folder.path()).unwrap().state.unwrap().1, state(3, None));
    save_all(folder.path(), Retention::last(1), &[]);
    assert_eq!(steps(folder.path()), [3]);
}

#[test]
fn a_background_failure_reaches_the_caller_once_and_later_writes_go_on() {
    let folder = tempfile::tempdir().unwrap();
    let mut store = Store::open(folder.path(), Retention::last(1)).unwrap();
    let nowhere = folder.path().join("absent/best.safetensors");
    store.export(&nowhere, weights(0.0, &[])).unwrap();
    assert!(matches!(store.wait(), Err(Error::Write { path, .. }) if path == nowhere));

    store.export(&nowhere, weights(0.0, &[])).unwrap();
    assert_eq!((1..=8).filter(|&step| store.save(state(step, None)).is_err()).count(), 1);
    drop(store);
    assert_eq!(steps(folder.path()), [8]);
}

#[test]
fn a_state_of_a_newer_format_is_refused_and_never_removed() {
    for (file, now, later) in [
        ("state.json", r#""version": 1"#, r#""version": 2"#),
        ("optimizer.safetensors", r#"version":"1""#, r#"version":"2""#),
    ] {
        let run = tempfile::tempdir().unwrap();
        let folder = run.path().join("checkpoints");
        save_all(&folder, Retention::last(2), &[(1, Some(0.1)), (2, Some(0.2))]);
        let path = folder.join("step-00000002").join(file);
        let mut bytes = fs::read(&path).unwrap();
        let at = bytes.windows(now.len()).position(|window| window == now.as_bytes()).unwrap();
        bytes[at..at + now.len()].copy_from_slice(later.as_bytes());
        fs::write(&path, &bytes).unwrap();

        let mut store = Store::open(&folder, Retention::last(1)).unwrap();
        store.save(state(2, None)).unwrap();
        let found =
            [Mode::Best, Mode::Latest].map(|mode| find_models(run.path(), mode, None).err());
        for error in [newest_intact(&folder).err(), store.wait().err()].into_iter().chain(found) {
            assert!(
                matches!(error, Some(Error::Read { fault: Fault::NewerVersion(2), .. })),
                "{error:?}"
            );
        }
        save_all(&folder, Retention::last(1), &[(3, None)]);
        assert_eq!((steps(&folder), fs::read(&path).unwrap()), (vec![2, 3], bytes));
    }
}

/// Without its feature `float_roundtrip`, `serde_json` reads some of these a bit off.
#[test]
fn a_metric_comes_back_in_all_its_bits() {
    let folder = tempfile::tempdir().unwrap();
    let mut store = Store::open(&folder, Retention::last(1)).unwrap();
    for step in 1..40 {
        let metric = Some((step as f64).sqrt().recip());
        let files = [("metric".into(), weights(0.0, &[]))].into();
        store.save(State { step, metric, files }).and_then(|()| store.wait()).unwrap();
        assert_eq!(newest_intact(&folder).unwrap().state.unwrap().1.metric, metric);
    }
}
