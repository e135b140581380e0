//! Seeded property tests.

use std::fs;

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use railkit_checkpoint::{Checkpoint, DType, Tensor, Weights};

use crate::expected::files_in;
use crate::fixture;
use crate::formats::saved;
use crate::pickles::torch_file;

fn config(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(5),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

fn tensor() -> impl Strategy<Value = Tensor> {
    let dtypes = select(vec![
        DType::Bool,
        DType::I16,
        DType::F8E4M3,
        DType::BF16,
        DType::F32,
        DType::I64,
        DType::C64,
    ]);
    (dtypes, vec(0..4usize, 0..4)).prop_flat_map(|(dtype, shape)| {
        let bytes = vec(any::<u8>(), shape.iter().product::<usize>() * dtype.size());
        bytes.prop_map(move |bytes| Tensor::new(dtype, &shape, &bytes).unwrap())
    })
}

proptest! {
    #![proptest_config(config(48))]

    #[test]
    fn weights_come_back_as_saved(tensors in btree_map(".{0,8}", tensor(), 0..6), metadata in btree_map(".{0,8}", ".{0,8}", 0..4)) {
        let weights = Weights { tensors, metadata };
        let bytes = saved(&weights);
        prop_assert_eq!(Checkpoint::from_bytes("saved", bytes).unwrap().load().unwrap(), weights);
    }
}

proptest! {
    #![proptest_config(config(2000))]

    #[test]
    fn any_view_reads_as_its_strides_say(axes in vec((0..4usize, 0..13usize), 0..5), offset in 0..9usize) {
        let (shape, strides): (Vec<_>, Vec<_>) = axes.iter().copied().unzip();
        let mut expected = vec![offset as i64];
        for (length, stride) in axes {
            expected = expected.iter().flat_map(|start| (0..length).map(move |index| start + (index * stride) as i64)).collect();
        }
        let file = torch_file(&(0..160).collect::<Vec<_>>(), offset, &shape, &strides, b"N");
        prop_assert_eq!(Checkpoint::from_bytes("view", file).unwrap().read("w").unwrap().to_i64().unwrap(), expected);
    }

    #[test]
    fn a_mutated_file_is_refused_by_name_or_gives_whole_tensors(file: Index, changes in vec(any::<(Index, u8)>(), 1..4)) {
        let mut bytes = fs::read(file.get(&files_in(&fixture("")))).unwrap();
        for (position, byte) in changes {
            *position.get_mut(&mut bytes) = byte;
        }
        match Checkpoint::from_bytes("mutated", bytes).and_then(|checkpoint| checkpoint.load()) {
            Err(error) => prop_assert!(error.to_string().contains("mutated")),
            Ok(weights) => for tensor in weights.tensors.values() {
                prop_assert_eq!(&Tensor::new(tensor.dtype(), tensor.shape(), tensor.bytes()).unwrap(), tensor);
            },
        }
    }
}
