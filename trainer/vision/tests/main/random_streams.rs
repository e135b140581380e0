//! A transform's name keys its random stream. If one changed, a resumed run would get other
//! augmentations than it would have got unbroken.

use std::sync::{Arc, OnceLock};

use railkit_sampler::{BatchSize, Settings};
use railkit_vision::dataset::Shapes;
use railkit_vision::transform::*;
use railkit_vision::{Loading, Pipeline, Sample, Size};
use rand::RngExt;

/// Stands in for the transform of the same name, and notes the first number that it would draw.
struct Probe(String, Arc<OnceLock<u32>>);

impl Transform for Probe {
    fn apply(&self, _: &mut Sample, context: &mut Context) -> Result<(), BoxError> {
        self.1.get_or_init(|| context.rng().random());
        Ok(())
    }

    fn name(&self) -> &str {
        &self.0
    }
}

fn first_draw(transform: &dyn Transform) -> u32 {
    let (mut shapes, drawn) = (Shapes::default(), Arc::<OnceLock<_>>::default());
    shapes.images = 1;
    let pipeline = Pipeline::default().then(Probe(transform.name().into(), drawn.clone()));
    let settings = Settings::new(BatchSize::Total(1));
    let reader = pipeline.reader(shapes.open().unwrap(), Loading::default(), &settings).unwrap();
    reader.steps(0..1).next().unwrap().unwrap();
    *drawn.get().unwrap()
}

/// To rename one of these types, let its `name` method return the old name. Never change a number.
#[test]
fn each_random_transform_keeps_its_released_stream() {
    let pinned: [(&dyn Transform, u32); _] = [
        (&BatchImageCollateFunction::default(), 1288750829),
        (&ColorDistort::default(), 915365520),
        (&ColorJitter::default(), 4250330591),
        (&CutmixImage::default(), 2259139327),
        (&MixupImage::default(), 3235045508),
        (&Mosaic::default(), 1659073033),
        (&RandomCrop::default(), 2712442653),
        (&RandomExpand::default(), 1478872436),
        (&RandomFlipImage::default(), 997518447),
        (&RandomHorizontalFlip::default(), 1414791395),
        (&RandomIoUCrop::default(), 1272367289),
        (&RandomPhotometricDistort::default(), 683237841),
        (&RandomResizedCrop::new(Size::new(8, 8)), 215076965),
        (&RandomShape::new(vec![8]), 888991988),
        (&RandomVerticalFlip::default(), 2530948002),
        (&RandomZoom::default(), 3698482705),
        (&RandomZoomOut::default(), 1068849768),
        (&ResizeImage::new(OneOrMany::One(8)), 739589660),
    ];
    for (transform, draw) in pinned {
        assert_eq!(first_draw(transform), draw, "{}", transform.name());
    }
}

#[test]
fn a_types_module_is_no_part_of_its_name() {
    mod elsewhere {
        pub struct Mosaic;
    }
    impl Transform for elsewhere::Mosaic {
        fn apply(&self, _: &mut Sample, _: &mut Context) -> Result<(), BoxError> {
            Ok(())
        }
    }
    assert_eq!(first_draw(&elsewhere::Mosaic), first_draw(&Mosaic::default()));
}
