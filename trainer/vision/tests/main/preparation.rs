//! What a pipeline says that it does to a picture.

use railkit_vision::transform::{
    CenterCrop, ConvertPILImage, Extent, Gt2YoloTarget, Normalize, PadBatch, Permute,
    RandomHorizontalFlip, Resize,
};
use railkit_vision::{Interpolation, Pipeline, Preparation, Size};
use serde_json::json;

use crate::transforms::from;

#[test]
fn another_input_size_keeps_the_share_of_a_crop() {
    let pipeline = (Pipeline::default().then(Resize::new(Extent::Side(256))))
        .then(CenterCrop::new(Extent::Side(224)))
        .then(ConvertPILImage::default())
        .then(Normalize::default())
        .then(Permute::default());
    let (size, interpolation) = (Size::new(112, 112), Interpolation::Bilinear);
    let resize = Preparation::ShorterSide { length: 128, max_length: None, interpolation };
    assert_eq!(
        pipeline.preparation(size, true).unwrap(),
        [resize, Preparation::CenterCrop { size }]
    );
}

#[test]
fn undescribed_geometry_is_named_and_the_rest_is_padded() {
    let mut flip = RandomHorizontalFlip::default();
    flip.p = 1.0;
    let (pipeline, size) =
        (Pipeline::default().then(flip).then_batch(PadBatch::default()), Size::new(64, 32));
    let flip = Preparation::Other { name: "RandomHorizontalFlip".into() };
    assert_eq!(pipeline.preparation(size, false).unwrap(), [flip, Preparation::Pad { size }]);
}

#[test]
fn an_impossible_setting_is_refused_before_its_transform_is_tried() {
    let settings = json!({"anchors": [[4, 4]], "anchor_masks": [[0]], "downsample_ratios": [0]});
    let pipeline = Pipeline::default().then(from::<Gt2YoloTarget>(settings));
    let message = pipeline.preparation(Size::new(8, 8), false).unwrap_err().to_string();
    assert!(message.contains("`downsample_ratios`"), "{message}");
}
