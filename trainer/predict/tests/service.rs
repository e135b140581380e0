//! The crate as a service uses it: alone, on uploads, in batches and from several threads.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use railkit_predict::{Detection, Error, Image, Predictor, Size};
use railkit_vision::Interpolation;
use rayon::prelude::*;
use serde_json::Value;

/// A stored run, a picture, and what the run found in it when it was written.
fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../cli/tests/fixtures").join(name)
}

fn predictor() -> Predictor {
    Predictor::load(fixture("run-v1")).unwrap()
}

fn pictures_of_several_sizes() -> Vec<Image> {
    let image = Image::open(fixture("shapes.png")).unwrap();
    let resized = |step: u32| {
        image.resized(Size::new(40 + 9 * step, 90 - 7 * step), Interpolation::default())
    };
    (0..7).map(|step| resized(step).unwrap()).collect()
}

fn is_near(a: &Detection, b: &Detection) -> bool {
    let sides = a.bbox.to_xywh().into_iter().zip(b.bbox.to_xywh());
    a.class == b.class
        && (a.score - b.score).abs() < 1e-4
        && sides.into_iter().all(|(a, b)| (a - b).abs() < 1e-2)
}

#[test]
fn a_file_its_bytes_and_its_pixels_give_the_recorded_detections() {
    let (predictor, path) = (predictor(), fixture("shapes.png"));
    let opened = Image::open(&path).unwrap();
    let decoded = Image::decode(&std::fs::read(&path).unwrap()).unwrap();
    let copied = Image::from_rgb(opened.size(), opened.pixels().to_vec()).unwrap();
    let found = [opened, decoded, copied].map(|image| predictor.detect(&image, 0.0).unwrap());
    assert!(found[1] == found[0] && found[2] == found[0]);

    let recorded: Value =
        serde_json::from_slice(&std::fs::read(fixture("shapes.json")).unwrap()).unwrap();
    let best = &found[0][0];
    assert_eq!(predictor.categories()[best.class].name, recorded[0]["category_name"]);
    assert!((f64::from(best.score) - recorded[0]["score"].as_f64().unwrap()).abs() < 1e-3);
}

#[test]
fn a_batch_gives_each_image_what_it_gets_alone() {
    let predictor = predictor().with_batch_size(NonZeroUsize::new(3).unwrap());
    let images = pictures_of_several_sizes();
    let together = predictor.detect_batch(&images, 0.2).unwrap();
    assert_eq!(together.len(), images.len());
    for (image, together) in images.iter().zip(together) {
        let alone = predictor.detect(image, 0.2).unwrap();
        assert!(!alone.is_empty() && alone.len() == together.len());
        assert!(alone.iter().all(|one| together.iter().any(|other| is_near(one, other))));
    }
    assert!(predictor.detect_batch(&[], 0.2).unwrap().is_empty());
}

#[test]
fn threads_and_rayon_share_one_predictor() {
    let (predictor, images) = (predictor(), pictures_of_several_sizes());
    let detect = |image| predictor.detect(image, 0.0).unwrap();
    let in_turn: Vec<_> = images.iter().map(detect).collect();
    let on_threads: Vec<_> = std::thread::scope(|scope| {
        let threads = Vec::from_iter(images.iter().map(|image| scope.spawn(move || detect(image))));
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    assert_eq!(on_threads, in_turn);
    assert_eq!(images.par_iter().map(detect).collect::<Vec<_>>(), in_turn);
}

#[test]
fn each_mistake_has_its_own_error() {
    let image = Image::open(fixture("shapes.png")).unwrap();
    assert!(matches!(predictor().classify(&image), Err(Error::NotAClassifier)));
    assert!(matches!(Predictor::load(fixture("absent")), Err(Error::NotFound { .. })));
    assert!(matches!(Predictor::load(fixture("shapes.png")), Err(Error::Weights(_))));

    let folder = tempfile::tempdir().unwrap();
    let bare = folder.path().join("bare.safetensors");
    railkit_checkpoint::Weights::default().save(&bare).unwrap();
    assert!(matches!(Predictor::load(&bare), Err(Error::NoConfig { .. })));

    let bytes = std::fs::read(fixture("shapes.png")).unwrap();
    for (upload, cause) in [(&bytes[..200], "truncated"), (&[], "empty"), (b"<html>", "no JPEG")] {
        let error = Image::decode(upload).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}
