//! Runs and ensembles.

use std::fs;
use std::path::Path;

use railkit_checkpoint::{Error, Goal, Mode, Retention, find_models, latest_run, load_models};

use crate::store::{save_all, state};

fn found(run: &Path, mode: Mode, limit: Option<usize>) -> Vec<String> {
    let relative =
        |path: &Path| path.strip_prefix(run).unwrap().to_str().unwrap().replace('\\', "/");
    find_models(run, mode, limit).unwrap().iter().map(|found| relative(&found.path)).collect()
}

#[test]
fn runs_and_folds_compare_as_numbers() {
    let root = tempfile::tempdir().unwrap();
    for name in ["fold0", "fold0__2", "fold0__10", "fold0__old", "fold1", "fold10", "consolidated"]
    {
        fs::create_dir(root.path().join(name)).unwrap();
    }
    assert!(latest_run(root.path(), 0).unwrap().ends_with("fold0__10"));
    assert!(latest_run(root.path(), 1).unwrap().ends_with("fold1"));
    assert!(
        matches!(latest_run(root.path(), 3), Err(Error::NoFold { present, .. }) if present == [0, 1, 10])
    );
}

#[test]
fn ranks_and_versions_compare_as_numbers() {
    let run = tempfile::tempdir().unwrap();
    assert!(matches!(find_models(run.path(), Mode::Best, None), Err(Error::NoModel { .. })));
    for name in [
        "model_best10",
        "model_best2",
        "model_best",
        "model_best0",
        "model_last",
        "model_last-v2",
        "model_last-v10",
    ] {
        fs::write(run.path().join(format!("{name}.ckpt")), "").unwrap();
    }
    assert_eq!(
        found(run.path(), Mode::Best, Some(3)),
        ["model_best.ckpt", "model_best0.ckpt", "model_best2.ckpt"]
    );
    assert_eq!(found(run.path(), Mode::Final, None), ["model_last-v10.ckpt"]);
    assert_eq!(found(run.path(), Mode::All, None).len(), 7);
}

#[test]
fn our_runs_offer_their_states_too_but_no_model_twice() {
    let run = tempfile::tempdir().unwrap();
    let run = run.path();
    let retention = Retention::last(2).best(2, Goal::Max);
    save_all(
        &run.join("checkpoints"),
        retention,
        &[(1, Some(0.5)), (2, Some(0.7)), (3, None), (4, None)],
    );
    state(2, None).files["model"].save(run.join("model_best.safetensors")).unwrap();
    state(3, None).files["model"].save(run.join("model_last.safetensors")).unwrap();

    assert_eq!(
        found(run, Mode::Best, None),
        ["model_best.safetensors", "checkpoints/step-00000001/model.safetensors"]
    );
    assert_eq!(found(run, Mode::Final, None), ["model_last.safetensors"]);
    assert_eq!(found(run, Mode::Latest, None), ["checkpoints/step-00000004/model.safetensors"]);
    let models =
        load_models(run, Mode::All, None, |checkpoint| checkpoint.read("w")?.to_f32()).unwrap();
    let steps: Vec<_> = models.iter().map(|found| (found.rank, found.model[0])).collect();
    assert_eq!(steps, [(0, 2.0), (1, 3.0), (2, 4.0), (3, 1.0)]);

    fs::write(run.join("checkpoints/step-00000004/model.safetensors"), "").unwrap();
    assert_eq!(found(run, Mode::Latest, None), ["checkpoints/step-00000003/model.safetensors"]);
}
