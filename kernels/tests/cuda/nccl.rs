//! As far as one rank goes. The binary's tests start several where there are several GPUs.

use railkit_kernels::{Communicator, CommunicatorId, DType, Device};

use crate::{coarse, download, gpu};

fn alone(device: &Device) -> Communicator {
    Communicator::join(device, CommunicatorId::generate().unwrap(), 0, 1, || None).unwrap()
}

#[test]
#[ignore = "needs a GPU and NCCL"]
fn one_rank_keeps_its_values_through_every_collective() {
    let (device, values) = (gpu(), coarse(0, 30_001));
    let communicator = alone(&device);
    let mut buffer = device.upload(&values).unwrap();
    communicator.all_reduce(buffer.span_mut()).unwrap();
    communicator.broadcast(buffer.span_mut()).unwrap();
    let mut all = device.zeros(DType::F32, values.len()).unwrap();
    communicator.all_gather(buffer.span(), all.span_mut()).unwrap();
    communicator.start_all_reduce(all).unwrap();
    communicator.start_all_reduce(device.upload(&[3.0f32]).unwrap()).unwrap();
    communicator.all_reduce(buffer.span_mut()).unwrap();
    let buckets = communicator.finish_all_reduces().unwrap();
    assert!(download(&device, &buckets[0]) == values);
    assert_eq!(download(&device, &buckets[1]), [3.0]);
    assert!(communicator.failure().is_none());
}

#[test]
#[ignore = "needs a GPU and NCCL"]
fn nothing_can_be_read_after_an_abort() {
    let device = gpu();
    let (communicator, buffer) = (alone(&device), device.upload(&[1.0f32]).unwrap());
    communicator.abort("rank 1 is gone");
    assert_eq!(device.download::<f32>(&buffer).unwrap_err().to_string(), "CUDA: rank 1 is gone");
    assert!(communicator.failure().is_none());
}

#[test]
#[ignore = "needs a GPU and NCCL"]
fn an_abort_in_the_midst_of_another_threads_calls_fails_them() {
    let device = gpu();
    let (communicator, mut buffer) = (alone(&device), device.upload(&[1.0f32]).unwrap());
    let (began, has_begun) = std::sync::mpsc::channel();
    let error = std::thread::scope(|scope| {
        let calls = scope.spawn(|| {
            loop {
                let _ = began.send(());
                if let Err(error) = communicator.all_reduce(buffer.span_mut()) {
                    break error;
                }
            }
        });
        has_begun.iter().nth(3).unwrap();
        communicator.abort("rank 1 is gone");
        calls.join().unwrap()
    });
    assert_eq!(error.to_string(), "CUDA: rank 1 is gone");
}

#[test]
#[ignore = "needs a GPU and NCCL"]
fn joining_gives_up_on_a_rank_that_never_comes() {
    let (device, id) = (gpu(), CommunicatorId::generate().unwrap());
    let joined = Communicator::join(&device, id, 0, 2, || Some("rank 1 died".into()));
    assert_eq!(joined.err().unwrap().to_string(), "CUDA: rank 1 died");
}
