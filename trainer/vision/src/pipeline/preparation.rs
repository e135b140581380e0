//! What a pipeline does to a picture, for a program that must do the same without railkit.

use std::collections::HashSet;

use railkit_sampler::Key;

use crate::transform::Context;
use crate::{Image, Pipeline, Preparation, Result, Sample, Size, Target, Transform};

impl Pipeline {
    /// The steps that bring a picture to an input of `size`. What is done to each pixel's colour
    /// alone is not among them. With `resized`, the pipeline's own sizes are scaled to end in `size`.
    pub fn preparation(&self, size: Size, resized: bool) -> Result<Vec<Preparation>> {
        self.check()?;
        let mut steps = Vec::new();
        for transform in self.transforms.iter().chain(&self.batch_transforms) {
            match transform.preparation() {
                Some(step) => steps.push(step),
                None if does_more_than_recolour(&**transform)? => {
                    steps.push(Preparation::Other { name: transform.name().to_owned() });
                }
                None => {}
            }
        }
        let end = |steps: &mut [Preparation]| steps.last_mut()?.size_mut().copied();
        if let Some(own) = end(&mut steps).filter(|_| resized) {
            let factors = [(size.width, own.width), (size.height, own.height)]
                .map(|(wanted, own)| f64::from(wanted) / f64::from(own));
            steps.iter_mut().for_each(|step| step.enlarge(factors));
        }
        // Pictures of their own shapes may be larger than any one size, so padding would not do.
        if let Some(last) = steps.last_mut()
            && let Preparation::ShorterSide { interpolation, .. } = *last
        {
            *last = Preparation::Stretch { size, interpolation };
        }
        if end(&mut steps) != Some(size) {
            steps.push(Preparation::Pad { size });
        }
        Ok(steps)
    }
}

/// Tried on a picture of two colours, each of which must stay in its place and stay one colour.
fn does_more_than_recolour(transform: &dyn Transform) -> Result<bool> {
    let mut image = Image::filled(Size::new(97, 61), [40, 90, 140])?;
    image.paste(&Image::filled(Size::new(31, 17), [220, 170, 120])?, [5, 7]);
    let mut sample = Sample::new(image.clone(), 0, 0, Target::default());
    let before = sample.info;
    // A transform that needs another one before it, as `Normalize` does, fails and changes nothing.
    let _ = transform.apply(&mut sample, &mut Context::detached(Key::new(0)));
    let pairs = image.pixels().chunks(3).zip(sample.image.pixels().chunks(3));
    let colours = pairs.collect::<HashSet<_>>().len();
    Ok(sample.info != before || sample.size() != image.size() || colours > 2)
}
