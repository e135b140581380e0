//! Any bytes as a checkpoint. The first bytes choose the parser, so the seeds decide which one a run works on.

#![no_main]

use railkit_checkpoint::Checkpoint;

/// A broadcast may legally stand for a gigabyte, which would only slow the search.
const LARGEST_READ: usize = 1 << 20;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(checkpoint) = Checkpoint::from_bytes("input", bytes.to_vec()) else { return };
    let _ = checkpoint.verify_whole_file();
    let _ = railkit_checkpoint::best_subtrees(&checkpoint, &[], [("weight", [2, 3])]);
    for (name, info) in
        checkpoint.tensors().filter(|(_, info)| info.bytes() <= LARGEST_READ).take(64)
    {
        if let Ok(tensor) = checkpoint.read(name) {
            assert_eq!((tensor.shape(), tensor.bytes().len()), (&info.shape[..], info.bytes()));
        }
    }
});
