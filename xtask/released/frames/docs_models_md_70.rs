use railkit_kernels::{Device, ops::Dims};
use railkit_nn::{Conv, Network, Tensor};

example!();

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let define = |x: &Tensor| vec![block(x)];
    let mut network = Network::new(&Device::cpu(1)?, Dims::new(2, 8, 8, 8), 0, define)?;
    assert_eq!(network.lend()?[0].declaration.name, "conv1.weight");
    Ok(())
}
