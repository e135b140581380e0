//! A program with its own network and transform, and all of railkit's commands:
//!
//! ```sh
//! cargo run --release --example own_binary -- train -c trainer/cli/examples/own_binary.yml
//! ```

use railkit::models::{Backbone, Level};
use railkit::nn::{Conv, Tensor};
use railkit::vision::Sample;
use railkit::vision::transform::{BoxError, Context, Transform};
use schemars::JsonSchema;
use serde::Deserialize;

/// A plain stack of convolutions, each pair of which halves the resolution.
#[derive(Deserialize, JsonSchema)]
struct PlainNet {
    /// The channels of each pair.
    widths: Vec<usize>,
}

impl Backbone for PlainNet {
    fn levels(&self, images: &Tensor) -> Vec<Level> {
        let (mut x, mut levels) = (images.clone(), Vec::new());
        for (index, &width) in self.widths.iter().enumerate() {
            x = x.scope(format!("pair{index}"), |x| {
                let x = x.conv("down", Conv::new(width, 3).stride(2)).norm("down_norm").relu();
                x.conv("conv", Conv::new(width, 3)).norm("norm").relu()
            });
            levels.push(Level { stride: 2 << index, maps: x.clone() });
        }
        levels
    }
}

/// Inverts every value above a threshold.
#[derive(Deserialize, JsonSchema)]
struct Solarize {
    threshold: u8,
}

impl Transform for Solarize {
    fn apply(&self, sample: &mut Sample, _: &mut Context) -> Result<(), BoxError> {
        let bright = sample.image.pixels_mut().iter_mut().filter(|value| **value > self.threshold);
        bright.for_each(|value| *value = u8::MAX - *value);
        Ok(())
    }
}

fn main() -> std::process::ExitCode {
    railkit::main(|registry| {
        registry.add("PlainNet", |s: PlainNet, _| Ok(Box::new(s) as Box<dyn Backbone>))?;
        railkit::data::add_transform::<Solarize>(registry, "Solarize")?;
        Ok(())
    })
}
