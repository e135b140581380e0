//! What hooks and logs are told.

use std::io::{Read, Seek};
use std::sync::{Arc, Once};

use railkit_trainer::*;
use tempfile::tempdir;

use crate::resuming::fit;
use crate::toy::*;

/// All that `work` logs on this thread.
pub fn logged(work: impl FnOnce()) -> String {
    // Without a global subscriber, another thread can turn a call site off for this one too.
    static GLOBAL: Once = Once::new();
    GLOBAL.call_once(|| tracing_subscriber::fmt().with_writer(std::io::sink).init());
    let mut file = Arc::new(tempfile::tempfile().unwrap());
    let subscriber = tracing_subscriber::fmt().with_writer(file.clone()).finish();
    tracing::subscriber::with_default(subscriber, work);
    let mut text = String::new();
    file.rewind().unwrap();
    file.read_to_string(&mut text).unwrap();
    text
}

#[test]
fn a_row_averages_the_steps_since_the_previous_one_by_their_samples() {
    let folder = tempdir().unwrap();
    let (mut losses, mut epoch_average) = (Vec::new(), 0.0);
    let watch = |event: &Event| {
        if let Event::Stepped(progress @ Progress { epoch: 0, .. }) = event {
            losses.push(progress.meters["loss"].value());
            epoch_average = progress.meters["loss"].average();
        }
        Ok(Flow::Continue)
    };
    fit(trainer(&every_feature().0, folder.path()).hook(watch), Samples::new(8)).unwrap();
    let rows = rows(folder.path(), "train");
    let first_three: f64 = losses[..3].iter().sum();
    assert!((rows[0].values["loss"] - first_three / 3.0).abs() < 1e-9);
    assert_eq!(rows[1].values["loss"], losses[3]);
    assert!((epoch_average - (2.0 * first_three + losses[3]) / 7.0).abs() < 1e-9);
    assert_eq!(Vec::from_iter(rows[0].values.keys()), ["loss", "lr", "grad_norm", "loss_scale"]);
    assert_close(&[rows[0].values["lr"] as f32], &[0.05]);
}

#[test]
fn the_log_has_the_arguments_the_rows_the_skipped_step_and_the_way_to_wandb() {
    let (folder, mut settings) = (tempdir().unwrap(), every_feature().0);
    settings.use_wandb = true;
    let log = logged(|| drop(fit(trainer(&settings, folder.path()), Samples::new(8))));
    for line in [
        "railkit::details: settings.ema.decay = 0.9",
        "railkit::details: val epoch 0 step 4  loss",
        "step 5 overflowed and was skipped",
        "railkit::important: use_wandb",
    ] {
        assert!(log.contains(line), "no `{line}` in {log}");
    }
    assert!(folder.path().join("wandb_upload.py").exists());
}
