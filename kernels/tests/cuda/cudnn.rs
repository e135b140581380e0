use std::path::Path;
use std::process::Command;
use std::{env, fs, thread};

use railkit_kernels::ops::{ConvShape, Dims};
use railkit_kernels::{Cudnn, DType, Device};

use crate::layouts::assert_like_reference;
use crate::{add, download, gpu};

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
fn a_graph_that_cannot_be_captured_does_not_fail_a_timed_convolution() {
    // The emulation takes the setting from the environment, which all tests of a process share.
    let test = "cudnn::either_engine_is_right_and_kept_choices_are_not_made_again";
    let mut alone = Command::new(env::current_exe().unwrap());
    alone.args(["--ignored", "--exact", test]).env("RAILKIT_EMULATION_NO_GRAPHS", "1");
    let said = String::from_utf8(alone.output().unwrap().stdout).unwrap();
    assert!(said.contains("ok. 1 passed"), "{said}");
}

#[test]
#[ignore = "needs a GPU and cuDNN"]
fn timing_a_convolution_does_not_repeat_another_threads_work() {
    let folder = tempfile::tempdir().unwrap();
    let device = with_cudnn(&folder.path().join("choices.txt")).unwrap();
    let [one, mut sum] = [1.0f32, 0.0].map(|value| device.upload(&[value]).unwrap());
    let mut additions = 0.0;
    thread::scope(|scope| {
        let timing = scope.spawn(|| {
            for width in 1..=64 {
                let shape = ConvShape::new(Dims::new(1, 2, width, 4), 4, 1);
                assert_like_reference(&device, shape, DType::F32, 0, 1e-5);
            }
        });
        while !timing.is_finished() {
            add(&device, &one, &mut sum);
            additions += 1.0;
            thread::yield_now();
        }
    });
    assert_eq!(download(&device, &sum), [additions]);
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
