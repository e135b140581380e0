//! Accumulation, freezing, running statistics and several ranks.

use std::sync::mpsc;

use railkit_kernels::ops::Dims;
use railkit_kernels::{Device, SpanMut};
use railkit_nn::{Conv, Error, Freeze, Init, Input, Mode, Network, Tensor};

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
            let images = half(100, dims.elements(), rank);
            let feed =
                probe::feed(dims, &images).with_ranks(2, &reduce).with_synchronised_norms(true);
            let mut gradients =
                probe::backward(&mut network, feed, false, |len| half(101, len, rank));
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
    for mode in [Mode::Evaluation, Mode::Training] {
        let without_loss = network.forward(DIMS, input, mode).unwrap();
        assert!(matches!(without_loss.backward(false, &mut |_, _| Ok(())), Err(Error::NoLoss)));
    }
    assert!(matches!(
        network.forward(Dims { n: 3, ..DIMS }, input, Mode::Training),
        Err(Error::Kernel(_))
    ));
    let broken =
        probe::feed(DIMS, &images).with_ranks(2, &|_| Err("the other rank has gone".into()));
    let trace = network.trace(broken.with_synchronised_norms(true), Mode::Training).unwrap();
    let outputs = trace.outputs().to_vec();
    assert!(matches!(network.run(trace, &outputs), Err(Error::Callback(_))));
    assert_eq!(probe::gradients(&mut network, DIMS, false).len(), 6);
}

#[test]
fn a_parameter_that_the_loss_does_not_use_has_no_gradient() {
    let mut network = probe::network(&Device::cpu(1).unwrap(), |x| {
        let [used, other] =
            ["used", "other"].map(|name| x.parameter(name, &[3], Init::Constant(1.0)));
        vec![x * if x.size(1) == DIMS.h { other } else { used }]
    });
    let indices = [DIMS, Dims { h: 2, ..DIMS }].map(|dims| {
        Vec::from_iter(probe::gradients(&mut network, dims, false).into_iter().map(|it| it.0))
    });
    assert_eq!(indices, [[1], [0]]);
}

fn transformer(images: &Tensor) -> Vec<Tensor> {
    let x = images.flatten(1, 2).linear("embed", 24);
    let attended = x.attention([&x.linear("key", 24), &x], 3, None, 0.0).dropout(0.2);
    vec![(x + attended).layer_norm("norm").linear("out", 40).gelu().dropout(0.2).log_softmax(-1)]
}

#[test]
fn threads_change_no_bit_of_a_transformer_with_dropout() {
    let [one, several] = [1, 5].map(|threads| {
        let mut network = probe::network(&Device::cpu(threads).unwrap(), transformer);
        probe::gradients(&mut network, Dims::new(3, 20, 21, 3), false)
    });
    assert_eq!(one, several);
}

#[test]
fn an_images_dropout_follows_its_key_and_not_its_place() {
    let mut network = probe::network(&Device::cpu(1).unwrap(), |x| vec![x.dropout(0.25)]);
    let mut kept = |keys: &[u64]| {
        let dims = Dims::new(keys.len(), 40, 40, 3);
        let ones = vec![0.75; dims.elements()];
        let feed = probe::feed(dims, &ones).with_random_keys(keys.iter().copied());
        let trace = network.trace(feed, Mode::Training).unwrap();
        let outputs = trace.outputs().to_vec();
        network.run(trace, &outputs).unwrap().read().unwrap().remove(0)
    };
    let (alone, both) = (kept(&[7]), kept(&[8, 7]));
    assert!(both.ends_with(&alone) && !both.starts_with(&alone));
    assert!(alone.iter().all(|&value| value == 0.0 || value == 1.0));
    assert!((alone.iter().sum::<f32>() / 4800.0 - 0.75).abs() < 0.02);
}
