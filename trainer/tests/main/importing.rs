//! Going on from the `last.pth` of RT-DETR's family.

use std::fs;

use railkit_trainer::*;
use tempfile::{TempDir, tempdir};

use crate::toy::*;

/// In another order than the toy's own. PyTorch numbers the trained ones in this order.
const STATE_DICT: [(&str, &[usize]); 5] =
    [("rare", &[1]), ("bias", &[2]), ("weight", &[2, 3]), ("fixed", &[1]), ("running_mean", &[3])];

/// The pickle of a dict's key, and of a NumPy array that is full of `value`.
fn entry(name: &str, shape: &[usize], value: f32) -> Vec<u8> {
    let sizes: String = shape.iter().map(|size| format!("I{size}\n")).collect();
    let bytes = value.to_le_bytes().repeat(shape.iter().product());
    let start = format!(
        "V{name}\ncnumpy.core.multiarray\n_reconstruct\n)R(I1\n({sizes}t\
         cnumpy\ndtype\n(Vf4\ntR(I3\nV<\ntbI00\nC"
    );
    [start.as_bytes(), &[bytes.len() as u8], &bytes, b"tb"].concat()
}

/// Takes one step of SGD from a file whose model has its names behind `wrapper`. The momentum of
/// its parameter `n` is `100 * (n + 1)`, which dwarfs any gradient.
fn step_from_last_pth(wrapper: &str) -> TempDir {
    let mut file = b"\x80\x03}(Vlast_epoch\nI0\n".to_vec();
    for (name, shape) in STATE_DICT {
        file.extend(entry(&format!("model.{wrapper}{name}"), shape, 0.0));
    }
    for (number, (_, shape)) in STATE_DICT[..3].iter().enumerate() {
        let name = format!("optimizer.state.{number}.momentum_buffer");
        file.extend(entry(&name, shape, 100.0 * (number + 1) as f32));
    }
    file.extend(b"u.");
    let folder = tempdir().unwrap();
    let path = folder.path().join("last.pth");
    fs::write(&path, file).unwrap();

    let mut optimizer = OptimizerSettings::new(Algorithm::Sgd, 0.01);
    optimizer.momentum = 0.9;
    let run = RunFolder::open_alone(&folder, Start::ResumeFrom(path)).unwrap();
    let trainer = Trainer::new(Settings::iterations(8), run);
    trainer.fit(&mut Toy::new(), &mut Samples::new(8), &optimizer).unwrap();
    folder
}

fn momentum(run: &TempDir, name: &str) -> Vec<f32> {
    let file = run.path().join("checkpoints/step-00000008/optimizer.safetensors");
    tensor(file, &format!("momentum_buffer.{name}"))
}

#[test]
fn imported_sgd_momentum_is_not_replaced_by_the_first_gradient() {
    let run = step_from_last_pth("");
    for (name, kept) in [("rare", 90.0), ("bias", 180.0), ("weight", 270.0)] {
        let momentum = momentum(&run, name);
        assert!(momentum.iter().all(|value| (value - kept).abs() < 5.0), "{name}: {momentum:?}");
    }
}

#[test]
fn the_moments_of_a_compiled_model_go_to_their_own_parameters() {
    let expected = momentum(&step_from_last_pth(""), "weight");
    for wrapper in ["module.", "_orig_mod.", "_orig_mod.module."] {
        assert_eq!(momentum(&step_from_last_pth(wrapper), "weight"), expected, "{wrapper}");
    }
}
