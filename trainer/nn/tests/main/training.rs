//! Accumulation, freezing, running statistics and several ranks.

use std::sync::mpsc;

use railkit_kernels::ops::Dims;
use railkit_kernels::{Device, SpanMut};
use railkit_nn::{Conv, Error, Freeze, Input, Mode, Network, Tensor};

use crate::probe::{self, DIMS, assert_close, noise};

fn two_units(freeze: Freeze) -> Network {
    probe::network(&Device::cpu(1).unwrap(), move |images: &Tensor| {
        let x = images.freezing(freeze, |x| x.conv("conv1", Conv::new(4, 3)).norm("bn1").relu());
        vec![x.conv("conv2", Conv::new(4, 3)).norm("bn2").add(&x).relu()]
    })
}

fn values(network: &Network, name: &str) -> Vec<f32> {
    network.read().map(Result::unwrap).find(|(tensor, _)| tensor.name == name).unwrap().1
}

#[test]
fn gradients_accumulate_only_when_asked() {
    let mut network = two_units(Freeze::Nothing);
    let [once, twice, again] =
        [false, true, false].map(|add| probe::gradients(&mut network, DIMS, add));
    assert_eq!(once, again);
    for ((_, once), (_, twice)) in once.iter().zip(&twice) {
        assert_close(twice, &once.iter().map(|slope| 2.0 * slope).collect::<Vec<_>>(), 1e-5, "sum");
    }
}

#[test]
fn frozen_norms_keep_their_statistics() {
    let mut network = two_units(Freeze::Everything);
    let before = ["bn1", "bn2"].map(|norm| values(&network, &format!("{norm}.running_var")));
    let [_, gradients] = [(); 2].map(|()| probe::gradients(&mut network, DIMS, false));
    let names: Vec<_> =
        gradients.iter().map(|(index, _)| &network.tensors()[*index].name).collect();
    assert_eq!(names, ["conv2.weight", "bn2.weight", "bn2.bias"]);
    assert_eq!(values(&network, "bn1.running_var"), before[0]);
    assert_ne!(values(&network, "bn2.running_var"), before[1]);
    assert_eq!(
        ["bn1", "bn2"].map(|norm| values(&network, &format!("{norm}.num_batches_tracked"))),
        [[0.0], [2.0]]
    );
}

#[test]
fn freezing_later_spares_the_work_and_changes_no_other_gradient() {
    let mut network = two_units(Freeze::Nothing);
    let all = probe::gradients(&mut network, DIMS, false);
    network.freeze(&[0, 1, 2, 7]);
    network.start_profile();
    assert_eq!(probe::gradients(&mut network, DIMS, false), [all[3].clone(), all[5].clone()]);
    assert_eq!(
        network.take_profile().timings.keys().filter(|key| key.0 == "conv backward").count(),
        1
    );
}

#[test]
fn evaluation_follows_every_change_of_the_tensors() {
    let mut network = two_units(Freeze::Nothing);
    let first = probe::output(&mut network, DIMS, Mode::Evaluation);
    assert_eq!(probe::output(&mut network, DIMS, Mode::Evaluation), first);
    probe::output(&mut network, DIMS, Mode::Training);
    let second = probe::output(&mut network, DIMS, Mode::Evaluation);
    network.lend().unwrap().remove(2).values.host::<f32>().unwrap().fill(1.0);
    assert!(first != second && second != probe::output(&mut network, DIMS, Mode::Evaluation));
}

#[test]
fn synchronised_ranks_add_up_to_the_whole_batch() {
    let mut whole = two_units(Freeze::Nothing);
    let expected = probe::gradients(&mut whole, DIMS, false);
    let half = |seed, len: usize, rank: usize| noise(seed, 2 * len)[rank * len..][..len].to_vec();
    let [(to_0, at_0), (to_1, at_1)] = [(); 2].map(|()| mpsc::channel::<Vec<f32>>());
    let ranks = [(0, to_1, at_0), (1, to_0, at_1)].map(|(rank, send, receive)| {
        std::thread::spawn(move || {
            let reduce = |sums: SpanMut| {
                let sums = sums.host::<f32>()?;
                send.send(sums.to_vec())?;
                sums.iter_mut().zip(receive.recv()?).for_each(|(sum, other)| *sum += other);
                Ok(())
            };
            let (mut network, dims) = (two_units(Freeze::Nothing), Dims { n: 1, ..DIMS });
            let (images, mode) = (half(100, dims.elements(), rank), Mode::Synchronised(&reduce));
            let mut gradients =
                probe::backward(&mut network, (dims, &images), (mode, false), |len| {
                    half(101, len, rank)
                });
            gradients.sort_by_key(|(index, _)| *index);
            (gradients, values(&network, "bn2.running_var"))
        })
    });
    let [first, second] = ranks.map(|rank| rank.join().unwrap());
    assert_close(&first.1, &values(&whole, "bn2.running_var"), 1e-5, "variance");
    for (((_, a), (_, b)), (_, expected)) in first.0.iter().zip(&second.0).zip(&expected) {
        assert_close(
            &a.iter().zip(b).map(|(a, b)| a + b).collect::<Vec<_>>(),
            expected,
            1e-4,
            "gradient",
        );
    }
}

#[test]
fn misuse_is_an_error_and_leaves_the_network_usable() {
    let (mut network, images) = (two_units(Freeze::Nothing), noise(0, DIMS.elements()));
    let input = Input::Values(images[..].into());
    assert!(matches!(
        network.forward(DIMS, input, Mode::Evaluation).unwrap().seed(),
        Err(Error::Order)
    ));
    let unseeded = network.forward(DIMS, input, Mode::Training).unwrap();
    assert!(matches!(unseeded.backward(false, &mut |_, _| Ok(())), Err(Error::Order)));
    assert!(matches!(
        network.forward(Dims { n: 3, ..DIMS }, input, Mode::Training),
        Err(Error::Kernel(_))
    ));
    let broken = Mode::Synchronised(&|_| Err("the other rank has gone".into()));
    assert!(matches!(network.forward(DIMS, input, broken), Err(Error::Callback(_))));
    assert_eq!(probe::gradients(&mut network, DIMS, false).len(), 6);
}
