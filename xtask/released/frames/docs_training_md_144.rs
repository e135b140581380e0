use railkit::models::{Backbone, Level};
use railkit::nn::{Conv, Tensor};
use railkit::vision::Sample;
use railkit::vision::transform::{BoxError, Context, Transform};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct PlainNet {}

impl Backbone for PlainNet {
    fn levels(&self, images: &Tensor) -> Vec<Level> {
        vec![Level { stride: 4, maps: images.conv("stem", Conv::new(8, 5).stride(4)) }]
    }
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Solarize {}

impl Transform for Solarize {
    fn apply(&self, _: &mut Sample, _: &mut Context) -> Result<(), BoxError> {
        Ok(())
    }
}

example!();
