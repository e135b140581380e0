//! Every operation's gradient against finite differences, alone and in each fusion.

use railkit_kernels::Device;
use railkit_nn::{Conv, Freeze, Network, Tensor};

use crate::probe::{self, DIMS};

/// A convolution comes first, so that `layers` must also get their input's gradient right.
fn check(layers: fn(&Tensor) -> Tensor) {
    for device in [Device::reference(), Device::cpu(1).unwrap()] {
        let first = Conv::new(5, 1).bias();
        let mut network =
            probe::network(&device, move |images| vec![layers(&images.conv("first", first))]);
        let gradients = probe::gradients(&mut network, DIMS, false);
        assert!(gradients[0].1.iter().any(|slope| slope.abs() > 0.01));
        for (tensor, gradient) in gradients {
            let largest = gradient.iter().fold(1.0_f32, |most, slope| most.max(slope.abs()));
            for at in (0..gradient.len()).step_by(gradient.len().div_ceil(7)) {
                // A long step may cross an activation's kink, and a short one drowns in rounding.
                let estimates = [4e-3, 5e-4].map(|step| slopes(&mut network, tensor, at, step));
                let close = |estimate: &f32| (estimate - gradient[at]).abs() < 2e-3 * largest;
                let name = &network.tensors()[tensor].name;
                assert!(
                    estimates.as_flattened().iter().any(close),
                    "{name}[{at}] on {device}: {}, not {estimates:?}",
                    gradient[at]
                );
            }
        }
    }
}

/// The central difference, and one from each side, of which one is right next to a kink.
fn slopes(network: &mut Network, tensor: usize, at: usize, step: f32) -> [f32; 3] {
    let [above, below, here] = [step, -2.0 * step, step].map(|change| {
        network.lend().unwrap().remove(tensor).values.host::<f32>().unwrap()[at] += change;
        probe::loss(network)
    });
    [(above - below) / 2.0, above - here, here - below].map(|rise| rise as f32 / step)
}

fn unit(x: &Tensor, name: &str, conv: Conv) -> Tensor {
    x.scope(name, |x| x.conv("conv", conv).norm("norm"))
}

#[test]
fn convolutions() {
    check(|x| x.conv("dense", Conv::new(4, 3).stride(2).bias()));
    check(|x| {
        x.conv("depthwise", Conv::depthwise(3).bias()).conv("wide", Conv::new(3, 5).padding(1))
    });
    check(|x| x.average_pool().linear("linear", 4));
}

#[test]
fn activations() {
    check(Tensor::relu);
    check(|x| x.add(x).add(&x.add(x)).add(&x.add(x).add(x)).relu6());
    check(|x| x.max_pool(2, 2, 0).relu());
}

#[test]
fn norms() {
    check(|x| x.norm("alone").relu());
    check(|x| unit(x, "a", Conv::new(4, 3)));
    check(|x| {
        unit(&unit(x, "a", Conv::new(4, 3)).relu6(), "b", Conv::depthwise(3).stride(2)).relu()
    });
}

#[test]
fn frozen_layers_pass_gradients_on() {
    check(|x| x.freezing(Freeze::Norms, |x| unit(x, "a", Conv::new(4, 3)).relu()));
    check(|x| x.freezing(Freeze::Everything, |x| unit(x, "a", Conv::new(5, 3)).add(x).relu()));
}

#[test]
fn residuals() {
    check(|x| x.conv("plain", Conv::new(5, 3).bias()).add(x).relu());
    check(|x| {
        let x = unit(x, "a", Conv::new(4, 1)).relu();
        let x = unit(&unit(&x, "b", Conv::new(4, 3)).relu(), "c", Conv::new(4, 3)).add(&x).relu();
        unit(&x, "d", Conv::new(6, 3).stride(2))
            .add(&unit(&x, "e", Conv::new(6, 1).stride(2)))
            .relu()
    });
}

#[test]
fn pooling() {
    check(|x| unit(x, "a", Conv::new(4, 3)).relu().max_pool(3, 2, 1));
    check(|x| unit(x, "a", Conv::new(4, 3)).relu().average_pool());
}

#[test]
fn upsampling() {
    check(|x| x.max_pool(3, 2, 1).upsample_to(x.dims()));
    check(|x| {
        let coarse = unit(x, "coarse", Conv::new(4, 3).stride(2)).relu();
        unit(x, "lateral", Conv::new(4, 1)).relu().add(&coarse.upsample_to(x.dims()))
    });
}

#[test]
fn shared_layers() {
    check(|x| unit(&unit(x, "twice", Conv::new(5, 3)).relu(), "twice", Conv::new(5, 3)));
}
