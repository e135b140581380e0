use std::fs;
use std::path::Path;

use railkit_kernels::ops::{ConvShape, Dims};
use railkit_kernels::{Cudnn, DType, Device};

use crate::gpu;
use crate::layouts::assert_like_reference;

fn convolve_with(choices: &Path) {
    let device = with_cudnn(choices).unwrap();
    let shapes = [
        ConvShape::new(Dims::new(2, 9, 7, 3), 10, 3).stride(2).padding(1),
        ConvShape::new(Dims::new(1, 5, 6, 16), 8, 1),
        ConvShape::new(Dims::new(1, 6, 5, 8), 8, 5).padding(2),
    ];
    for shape in shapes {
        for tf32 in [true, false] {
            device.allow_tf32(tf32);
            assert_like_reference(&device, shape, DType::F32, 0, 1e-5);
        }
        assert_like_reference(&device, shape, DType::Bf16, 0, 1e-2);
    }
}

fn with_cudnn(choices: &Path) -> railkit_kernels::Result<Device> {
    let device = gpu();
    let found = device.use_cudnn(choices)?;
    assert!(matches!(&found, Cudnn::Version(version) if version.starts_with("9.")), "{found:?}");
    Ok(device)
}

#[test]
#[ignore = "needs a GPU and cuDNN"]
fn either_engine_is_right_and_kept_choices_are_not_made_again() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("choices.txt");
    convolve_with(&path);
    let chosen = fs::read_to_string(&path).unwrap();
    assert!(chosen.contains(": WeightGradient bf16 2x9x7x8 -> 16, 3x3/2, padding 1\n"), "{chosen}");
    for (from, to) in [("own: ", "cudnn: "), ("cudnn: ", "own: ")] {
        let forced = chosen.replace(from, to);
        fs::write(&path, &forced).unwrap();
        convolve_with(&path);
        assert_eq!(fs::read_to_string(&path).unwrap(), forced);
    }
}

#[test]
#[ignore = "needs a GPU and cuDNN"]
fn a_damaged_file_of_choices_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("choices.txt");
    fs::write(&path, "own: Forward f32 1x1x1x4 -> 4, 1x1/1, padding 0\r\n\r\nfast\r\n").unwrap();
    let error = with_cudnn(&path).unwrap_err().to_string();
    assert!(error.contains("choices.txt:3: expected"), "{error}");
}
