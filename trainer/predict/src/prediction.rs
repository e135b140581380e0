//! From a network's outputs to what is in each original image.

use railkit_models::VisionTask;
use railkit_vision::{Batch, Detection, Image, ImageInfo, Pipeline, Predictions, Sample, Target};
use rayon::prelude::*;

use crate::error::{Error, Result};

/// What is in an image.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Prediction {
    /// A detector's objects in the image's own pixels.
    Objects(Vec<Detection>),
    /// A classifier's probability for each class.
    Classes(Vec<f32>),
}

impl Prediction {
    /// A detector's objects. A classifier's answer is an error.
    pub fn into_objects(self) -> Result<Vec<Detection>> {
        match self {
            Self::Objects(found) => Ok(found),
            Self::Classes(_) => Err(Error::NotADetector),
        }
    }
}

/// Runs `task` on images that have been transformed and stacked, such as a loader's. Evaluation and
/// [`Predictor`](crate::Predictor) both come through here.
///
/// Boxes are taken back to the original images and cut to them. Those that lie outside, or are not
/// finite, are left out. The order and the class indices are the model's own.
pub fn predict_stacked(task: &mut VisionTask, batch: &Batch) -> Result<Vec<Prediction>> {
    match task.predict(batch)? {
        Predictions::Classes(scores) if scores.len() == batch.len() => {
            Ok(scores.into_iter().map(Prediction::Classes).collect())
        }
        Predictions::Detections(found) if found.len() == batch.len() => {
            let objects = |(found, image): (Vec<Detection>, &ImageInfo)| {
                Prediction::Objects(
                    found.iter().filter_map(|one| in_original(one, image)).collect(),
                )
            };
            Ok(found.into_iter().zip(&batch.images).map(objects).collect())
        }
        _ => Err(Error::UnknownOutput),
    }
}

/// Transforms `images`, and hands them to `run` in batches.
///
/// Each image is transformed alone, and only those that come out alike share a batch. So no result
/// depends on the padding that other images would bring.
pub fn predict_transformed<E: From<Error>>(
    pipeline: &Pipeline,
    images: &[Image],
    mut run: impl FnMut(&Batch) -> Result<Vec<Prediction>, E>,
) -> Result<Vec<Prediction>, E> {
    let transformed = |image: &Image| {
        let mut sample = Sample::new(image.clone(), 0, 0, Target::default());
        pipeline.transform(std::slice::from_mut(&mut sample), 0)?;
        Ok::<_, Error>(sample)
    };
    let samples = match images {
        [image] => vec![transformed(image)?],
        _ => images.par_iter().map(transformed).collect::<Result<_>>()?,
    };
    let stack_alike =
        |a: &Sample, b: &Sample| (a.size(), a.normalization) == (b.size(), b.normalization);
    let mut groups: Vec<(Vec<usize>, Vec<Sample>)> = Vec::new();
    for (index, sample) in samples.into_iter().enumerate() {
        match groups.iter_mut().find(|(_, group)| stack_alike(&group[0], &sample)) {
            Some((indices, group)) => {
                indices.push(index);
                group.push(sample);
            }
            None => groups.push((vec![index], vec![sample])),
        }
    }
    let mut predictions = Vec::with_capacity(images.len());
    for (indices, group) in groups {
        predictions.extend(indices.into_iter().zip(run(&Batch::stack(group))?));
    }
    predictions.sort_by_key(|&(index, _)| index);
    Ok(predictions.into_iter().map(|(_, prediction)| prediction).collect())
}

fn in_original(found: &Detection, image: &ImageInfo) -> Option<Detection> {
    let bbox = image.to_original(found.bbox);
    let is_real = bbox.area() > 0.0 && found.bbox.width().is_finite() && found.score.is_finite();
    is_real.then(|| Detection::new(bbox, found.class, found.score))
}

/// The class with the highest finite score, and that score. Of equal scores, the lower class wins.
pub fn most_likely(scores: &[f32]) -> Option<(usize, f32)> {
    scores
        .iter()
        .copied()
        .enumerate()
        .filter(|(_, score)| score.is_finite())
        .rev()
        .max_by(|a, b| a.1.total_cmp(&b.1))
}

#[cfg(test)]
mod tests {
    use railkit_vision::transform::Letterbox;
    use railkit_vision::{BBox, Size};

    use super::*;

    #[test]
    fn boxes_return_to_the_original_unless_they_are_not_in_it() {
        let mut letterbox = Letterbox::new(Size::new(100, 100));
        letterbox.center = true;
        let image = Image::filled(Size::new(400, 200), [0; 3]).unwrap();
        let info = Pipeline::default().then(letterbox).apply_to([image]).unwrap().images[0];
        let back = |bbox, score| in_original(&Detection::new(bbox, 1, score), &info);
        let partly_inside = BBox::new(25.0, 20.0, 37.5, 37.5);
        let expected = Detection::new(BBox::new(100.0, 0.0, 150.0, 50.0), 1, 0.5);
        assert_eq!(back(partly_inside, 0.5), Some(expected));
        assert_eq!(back(partly_inside, f32::NAN), None);
        assert_eq!(back(BBox::new(25.0, 0.0, 50.0, 20.0), 0.5), None, "wholly in the border");
        assert_eq!(back(BBox::new(25.0, 30.0, f32::INFINITY, 40.0), 0.5), None);
    }
}
