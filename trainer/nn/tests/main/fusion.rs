//! Random graphs give the same results fused as with every node written out.

use railkit_kernels::Device;
use railkit_nn::{Conv, Freeze, Mode, Precision, Tensor};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::probe::{self, DIMS, assert_close};

/// All nodes of a random graph, the last first. Some lead nowhere.
fn random_nodes(images: &Tensor, seed: u64) -> Vec<Tensor> {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let mut nodes = vec![images.clone()];
    for name in 0..14 {
        let (other, freeze) = (&nodes[rng.random_range(0..nodes.len())], rng.random_range(0..8));
        let x = if rng.random_bool(0.85) { &nodes[nodes.len() - 1] } else { other };
        let freeze = *[Freeze::Everything, Freeze::Norms].get(freeze).unwrap_or(&Freeze::Nothing);
        let new = x.freezing(freeze, |x| match rng.random_range(0..12) {
            0 => vec![x.conv(name, Conv::new(3, 3).bias())],
            1 => vec![x.conv(name, Conv::depthwise(3))],
            2..=4 => {
                let bare = x.conv(name, Conv::new(3, 1 + name % 2 * 2));
                vec![bare.clone(), bare.norm(format!("{name}.norm"))]
            }
            5 => vec![x.norm(name)],
            6 => vec![x.relu()],
            7 => vec![x.relu6()],
            8 => vec![x.add(other)],
            9 => vec![other.add(x)],
            _ => {
                let coarse = x.max_pool(3, 2, 1);
                vec![coarse.clone(), coarse.upsample_to(DIMS)]
            }
        });
        nodes.extend(new);
        if nodes.len() > 2 && nodes[nodes.len() - 2].dims() != DIMS {
            nodes.remove(nodes.len() - 2);
        }
    }
    nodes.into_iter().rev().collect()
}

#[test]
fn fusion_changes_no_result() {
    let device = Device::cpu(1).unwrap();
    for seed in 0..300 {
        let mut fused =
            probe::network(&device, move |images| random_nodes(images, seed)[..1].to_vec());
        let mut plain = probe::network(&device, move |images| random_nodes(images, seed));
        let [ours, expected] =
            [&mut fused, &mut plain].map(|network| probe::gradients(network, DIMS, false));
        assert_eq!(ours.len(), expected.len());
        for ((tensor, ours), (_, expected)) in ours.iter().zip(&expected) {
            assert_close(
                ours,
                expected,
                1e-3,
                &format!("graph {seed}, {}", fused.tensors()[*tensor].name),
            );
        }
        for mode in [Mode::Training, Mode::Evaluation] {
            let [ours, expected] =
                [&mut fused, &mut plain].map(|network| probe::output(network, DIMS, mode));
            assert_close(&ours, &expected, 1e-4, &format!("graph {seed}"));
        }
    }
}

fn residual_block(images: &Tensor) -> Vec<Tensor> {
    let x = images.conv("stem", Conv::new(8, 3)).norm("bn0").relu().max_pool(3, 2, 1);
    let y = x
        .conv("conv1", Conv::new(8, 3))
        .norm("bn1")
        .relu()
        .conv("conv2", Conv::new(8, 3))
        .norm("bn2");
    vec![y.add(&x).relu().average_pool()]
}

#[test]
fn a_residual_block_makes_no_needless_pass_over_memory() {
    let mut network = probe::network(&Device::reference(), residual_block);
    let mut calls = |training: bool| {
        network.start_profile();
        match training {
            true => drop(probe::gradients(&mut network, DIMS, false)),
            false => drop(probe::output(&mut network, DIMS, Mode::Evaluation)),
        }
        let timings = network.take_profile().timings;
        let count = |name| {
            timings.iter().filter(|(key, _)| key.0 == name).map(|(_, timing)| timing.calls).sum()
        };
        ["conv", "combine", "norm gradient sums", "norm sums", "add gradients", "norm statistics"]
            .map(count)
    };
    let [first, second, training]: [[usize; 6]; 3] = [false, false, true].map(&mut calls);
    assert_eq!((first, second), ([3, 0, 0, 0, 0, 3], [3, 0, 0, 0, 0, 0]));
    assert_eq!(training[..5], [3, 1, 0, 0, 0]);
}

#[test]
fn bf16_is_close_to_f32_but_not_equal() {
    let mut network = probe::network(&Device::cpu(1).unwrap(), residual_block);
    let [full, half] = [Precision::F32, Precision::Bf16].map(|precision| {
        network.set_precision(precision);
        probe::gradients(&mut network, DIMS, false)
    });
    assert_ne!(full, half);
    full.iter().zip(&half).for_each(|((_, full), (_, half))| assert_close(half, full, 0.1, "bf16"));
}

#[test]
fn a_chain_of_elementwise_operations_and_views_is_one_pass() {
    let chain =
        |x: &Tensor| vec![(x * x.softplus().tanh() + 1.0).transpose(1, 2).narrow(3, 1, 2).exp()];
    let mut network = probe::network(&Device::cpu(1).unwrap(), chain);
    network.start_profile();
    probe::output(&mut network, DIMS, Mode::Evaluation);
    let timings = network.take_profile().timings;
    let calls = Vec::from_iter(timings.iter().map(|(key, timing)| (key.0, timing.calls)));
    assert_eq!(calls, [("elementwise", 1), ("input", 1)]);
}

#[test]
fn parallel_convolutions_fold_into_one_with_the_same_result() {
    let device = Device::cpu(1).unwrap();
    let mut folded = probe::network(&device, |x| vec![x.parallel_convs(&[("a", 3), ("b", 1)], 5)]);
    let mut plain = probe::network(&device, |x| {
        let branch =
            |name, size| x.scope(name, |x| x.conv("conv", Conv::new(5, size)).norm("norm"));
        vec![branch("a", 3) + branch("b", 1)]
    });
    // Training comes first, and so gives evaluation statistics to fold.
    for mode in [Mode::Training, Mode::Evaluation] {
        let [ours, expected] = [&mut folded, &mut plain].map(|it| probe::output(it, DIMS, mode));
        assert_close(&ours, &expected, 1e-5, &format!("{mode:?}"));
    }
}
