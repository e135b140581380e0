//! Each format with its feature on or off, as this build has it.

use std::path::Path;

use railkit_checkpoint::{Error, Fault, Weights};

#[test]
fn a_file_opens_or_names_the_feature_that_it_needs() {
    for (file, feature, is_on) in [
        ("safetensors/dtypes.safetensors", "", true),
        ("torch/dtypes.pth", "pytorch", cfg!(feature = "pytorch")),
        ("torch/dtypes_legacy.pth", "pytorch", cfg!(feature = "pytorch")),
        ("paddle/model.pdparams", "paddle", cfg!(feature = "paddle")),
        ("mindspore/crc.ckpt", "mindspore", cfg!(feature = "mindspore")),
    ] {
        match Weights::load(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(file))
        {
            Ok(weights) => assert!(is_on && !weights.tensors.is_empty(), "{file}"),
            Err(error) => {
                assert!(
                    !is_on && matches!(error, Error::Read { fault: Fault::FeatureOff { .. }, .. }),
                    "{error}"
                );
                let message = error.to_string();
                assert!(
                    message.contains(file) && message.contains(&format!("`{feature}`")),
                    "{message}"
                );
            }
        }
    }
}
