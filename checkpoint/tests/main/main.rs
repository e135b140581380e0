//! The crate through its public interface.

mod crashes;
mod expected;
mod find;
mod formats;
mod pickles;
mod properties;
mod pth;
mod store;
mod transfer;

use std::fs;
use std::path::{Path, PathBuf};

use railkit_checkpoint::{Tensor, Weights};

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

/// Tensors of these shapes, each counting up from `start`.
fn weights(start: f32, shapes: &[(&str, &[usize])]) -> Weights {
    let tensor = |shape: &[usize]| {
        let values: Vec<_> =
            (0..shape.iter().product::<usize>()).map(|index| start + index as f32).collect();
        Tensor::from_f32(shape, &values).unwrap()
    };
    Weights {
        tensors: shapes.iter().map(|&(name, shape)| (name.into(), tensor(shape))).collect(),
        ..Weights::default()
    }
}

fn listing(folder: &Path) -> Vec<String> {
    let mut names: Vec<_> = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .collect();
    names.sort();
    names
}
