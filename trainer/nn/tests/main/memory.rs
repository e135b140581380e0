//! Working memory is reused, and stays bounded.

use railkit_kernels::Device;
use railkit_kernels::ops::Dims;
use railkit_nn::{Conv, Mode, Network, Tensor};

use crate::probe;

fn pyramid(images: &Tensor) -> Vec<Tensor> {
    let unit = |x: &Tensor, name: String, conv| x.scope(name, |x| x.conv(0, conv).norm(1));
    let fine = unit(images, "stem".into(), Conv::new(8, 3)).relu();
    let mut x = fine.max_pool(3, 2, 1);
    for block in 0..8 {
        x = unit(&x, format!("block{block}"), Conv::new(8, 3)).add(&x).relu();
    }
    vec![fine.add(x.upsample_to(fine.dims())).conv("head", Conv::new(2, 1))]
}

fn network() -> Network {
    probe::network(&Device::cpu(1).unwrap(), pyramid)
}

fn train(network: &mut Network, h: usize, w: usize) {
    probe::gradients(network, Dims::new(2, h, w, 3), false);
}

#[test]
fn steps_of_sizes_seen_before_allocate_nothing() {
    let mut network = network();
    let round = |network: &mut Network| {
        [(32, 32), (17, 40), (24, 24), (36, 30)]
            .into_iter()
            .for_each(|(h, w)| train(network, h, w));
        probe::output(network, Dims::new(1, 32, 32, 3), Mode::Evaluation);
        network.allocations()
    };
    let [_, second, third, fourth] = [(); 4].map(|()| round(&mut network));
    assert_eq!([second; 2], [third, fourth]);
}

#[test]
fn growing_inputs_leave_no_pile_of_old_buffers() {
    let [mut grown, mut direct] = [network(), network()];
    (8..=40).for_each(|side| train(&mut grown, side, side));
    train(&mut direct, 40, 40);
    assert!(grown.working_memory() < direct.working_memory() * 3 / 2);
}

#[test]
fn evaluation_keeps_only_what_is_still_to_be_read() {
    let mut network = network();
    probe::output(&mut network, Dims::new(2, 32, 32, 3), Mode::Evaluation);
    assert!(network.working_memory() < 3 * (2 * 32 * 32 * 8 * 4));
}

#[test]
fn stale_memory_changes_no_result() {
    let [mut used, mut fresh] = [network(), network()];
    train(&mut used, 20, 20);
    let dims = Dims::new(2, 13, 9, 3);
    assert_eq!(probe::gradients(&mut used, dims, false), probe::gradients(&mut fresh, dims, false));
}

#[test]
fn the_planned_memory_is_what_a_first_pass_takes() {
    fn branching(images: &Tensor) -> Vec<Tensor> {
        let x = images.conv("stem", Conv::new(8, 3).stride(2));
        let y = x.norm("before").relu().conv("inner", Conv::new(8, 1)).add(&x);
        vec![y.relu().average_pool().linear("fc", 2), y.conv("side", Conv::new(3, 1))]
    }
    let (device, dims) = (Device::cpu(1).unwrap(), Dims::new(2, 48, 40, 3));
    for definition in [pyramid, branching] {
        for (training, frozen) in [(false, 0), (true, 0), (true, 6), (true, 30)] {
            let (mut network, frozen) =
                (probe::network(&device, definition), Vec::from_iter(0..frozen));
            let planned = network.planned_memory(dims, training, &frozen).unwrap();
            assert_eq!(network.working_memory(), 0);
            network.freeze(&frozen);
            let images = probe::noise(0, dims.elements());
            let mode = if training { Mode::Training } else { Mode::Evaluation };
            let trace = network.trace(probe::feed(dims, &images), mode).unwrap();
            let mut results = trace.outputs().to_vec();
            if training {
                results = vec![
                    Tensor::stack(&Vec::from_iter(results.iter().map(Tensor::sum_all)), 0)
                        .sum_all(),
                ];
            }
            network.run(trace, &results).unwrap();
            // A loss decides when the outputs' gradients come to be.
            let (taken, slack) = (network.working_memory(), if training { planned / 8 } else { 0 });
            assert!(planned.abs_diff(taken) <= slack, "{planned} planned, {taken} taken");
        }
    }
}
