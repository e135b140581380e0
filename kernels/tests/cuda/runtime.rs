//! Ordering, replay and memory.

use railkit_kernels::ops::Convert;
use railkit_kernels::{DType, Error};

use crate::{add, coarse, download, gpu};

#[test]
#[ignore = "needs a GPU"]
fn uploads_far_ahead_of_the_gpu_arrive_in_order() {
    // More than there are pinned slots, on the main stream and on the second.
    for (len, rounds) in [(100, 150), (20_000, 20)] {
        let device = gpu();
        let [mut input, mut sum] = [len; 2].map(|len| device.zeros(DType::F32, len).unwrap());
        let mut values = vec![0.0f32; len];
        for round in 1..=rounds {
            values.fill(round as f32);
            device.copy(&values[..], &mut input).unwrap();
            add(&device, &input, &mut sum);
        }
        assert!(download(&device, &sum) == vec![(rounds * (rounds + 1) / 2) as f32; len]);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn a_copy_in_several_pieces_and_an_empty_one_come_back_whole() {
    let device = gpu();
    for len in [0, (8 << 20) + 5] {
        let values: Vec<u32> = (0..len).collect();
        assert!(device.download::<u32>(&device.upload(&values).unwrap()).unwrap() == values);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn a_replayed_step_sees_new_data_and_a_changed_step_is_not_replayed() {
    let device = gpu();
    let [mut input, mut usual, mut other] =
        [9; 3].map(|len| device.zeros(DType::F32, len).unwrap());
    for step in 0..8 {
        device.copy(&[step as f32; 9][..], &mut input).unwrap();
        for launch in 0..10 {
            add(&device, &input, if (step, launch) == (5, 3) { &mut other } else { &mut usual });
        }
    }
    assert_eq!(download(&device, &usual), [10.0 * 28.0 - 5.0; 9]);
    assert_eq!(download(&device, &other), [5.0; 9]);
    // All but the first step and the changed one.
    let replays = device.replays().unwrap();
    assert_eq!((replays.replayed, replays.first_failure), (6 * 10, None));
}

#[test]
#[ignore = "needs a GPU"]
fn reused_memory_is_zeroed_only_after_its_last_reader() {
    let (device, values) = (gpu(), coarse(0, 77));
    let mut sum = device.zeros(DType::F32, 77).unwrap();
    add(&device, &device.upload(&values).unwrap(), &mut sum);
    assert_eq!(download(&device, &device.zeros(DType::F32, 77).unwrap()), [0.0; 77]);
    assert_eq!(download(&device, &sum), values);
}

#[test]
#[ignore = "needs a GPU"]
fn running_out_of_memory_says_what_to_lower_and_spoils_nothing() {
    let (device, values) = (gpu(), coarse(0, 77));
    let mut sum = device.zeros(DType::F32, 77).unwrap();
    // This leaves an idle block with work still queued on it, which the failure then frees.
    add(&device, &device.upload(&values).unwrap(), &mut sum);
    let error = device.zeros(DType::F32, 1 << 42).unwrap_err();
    assert!(matches!(error, Error::OutOfMemory { .. }), "{error}");
    assert!(error.to_string().contains("lower the batch size"));
    assert_eq!(download(&device, &sum), values);
}

#[test]
#[ignore = "needs a GPU"]
fn threads_share_a_device_and_buffers_outlive_it() {
    let device = gpu();
    let work = |thread: usize| {
        let mut sum = device.zeros(DType::F32, 50).unwrap();
        (0..40).for_each(|_| add(&device, &device.upload(&[thread as f32; 50]).unwrap(), &mut sum));
        assert_eq!(download(&device, &sum), [40.0 * thread as f32; 50]);
        sum
    };
    let sums = std::thread::scope(|scope| {
        [1, 2, 3].map(|thread| scope.spawn(move || work(thread))).map(|done| done.join().unwrap())
    });
    drop(device);
    std::thread::spawn(move || drop(sums)).join().unwrap();
}

#[test]
#[ignore = "needs a GPU"]
fn host_memory_is_refused() {
    let (input, mut output) = ([0.0f32], [0.0f32]);
    let (input, output) = (input[..].into(), (&mut output[..]).into());
    let error = gpu().run(Convert { input, output, accumulate: false }).unwrap_err();
    assert_eq!(error.to_string(), "convert: `input` is on cpu, but is needed on cuda:0");
}

#[test]
#[ignore = "needs a GPU"]
fn the_buffers_of_another_queue_on_the_same_gpu_are_refused() {
    let (first, second) = (gpu(), gpu());
    let (input, mut output) = (first.upload(&[1.0f32]).unwrap(), second.upload(&[0.0f32]).unwrap());
    let convert = Convert { input: input.span(), output: output.span_mut(), accumulate: false };
    for error in [second.run(convert).unwrap_err(), second.download::<f32>(&input).unwrap_err()] {
        assert!(error.to_string().contains("belongs to another `Device` on cuda:0"), "{error}");
    }
    assert_eq!(download(&first.clone(), &input), [1.0]);
}
