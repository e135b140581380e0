//! An input size, a batch size and a length of training that suit a data set.

use railkit_vision::{Size, dataset::Dataset};

/// Backbones halve the size five times.
const MULTIPLE: f64 = 32.0;
/// A detector's input area unless its objects need more.
const USUAL_AREA: f64 = 320.0 * 256.0;
/// The area past which a step costs too much time and memory to choose it unasked.
const MAX_AREA: f64 = 1024.0 * 1024.0;
/// Small objects should span this many input pixels: four cells of a stride-4 head.
const SMALL_OBJECT: f64 = 16.0;
/// A cell tells an object's class and edges well only if it sees all of it, so the median object
/// should span no more than this.
const LARGE_OBJECT: f64 = 112.0;
/// Enlarging an image adds no detail, but gives neighbouring objects their own cells.
const MAX_ENLARGEMENT: f64 = 2.0;
/// The share of a class's objects that count as its small ones.
const SMALL_SHARE: f64 = 0.25;
/// ImageNet backbones were trained at 224 pixels, and see too little below 64.
const CLASSIFIER_SIDES: [f64; 2] = [64.0, 224.0];
/// Fine-tuning wants this many steps however few the images.
const MIN_STEPS: u64 = 400;
const MIN_EPOCHS: u64 = 12;

/// What the choices depend on.
#[derive(Debug, Clone, Copy)]
pub struct Profile {
    images: usize,
    /// The width and height of the typical image.
    sides: [f64; 2],
    /// For detection, the side of a small object as a share of its image's mean side.
    small_object: Option<f64>,
    /// The same for the median object.
    usual_object: Option<f64>,
    classification: bool,
}

impl Profile {
    /// Stands in for the data while a config is only checked or shown.
    pub const NOMINAL: Self = Self {
        images: 1000,
        sides: [640.0, 480.0],
        small_object: None,
        usual_object: None,
        classification: false,
    };

    pub fn of(dataset: &Dataset) -> Self {
        let (mut areas, mut aspects) = (Vec::new(), Vec::new());
        let mut objects = vec![Vec::new(); dataset.categories().len()];
        for record in dataset.records() {
            let Some(size) = record.image_size().filter(|size| size.area() > 0) else { continue };
            areas.push(size.area() as f64);
            aspects.push(f64::from(size.width) / f64::from(size.height));
            for object in record.target(size).objects.iter().filter(|object| !object.crowd) {
                objects[object.class]
                    .push((f64::from(object.bbox.area()) / size.area() as f64).sqrt());
            }
        }
        let area = quantile(&mut areas, 0.5).unwrap_or(USUAL_AREA);
        let aspect = quantile(&mut aspects, 0.5).unwrap_or(1.0);
        // By class, because AP weighs a rare class of small objects like any other.
        let small = objects.iter_mut().filter_map(|sides| quantile(sides, SMALL_SHARE));
        let mut small: Vec<_> = small.collect();
        Self {
            images: dataset.len(),
            sides: [(area * aspect).sqrt(), (area / aspect).sqrt()],
            small_object: quantile(&mut small, SMALL_SHARE),
            usual_object: quantile(&mut objects.concat(), 0.5),
            classification: dataset.is_classification(),
        }
    }

    /// The typical image's shape, at an area that keeps small objects visible and large ones in view.
    pub fn input_size(&self) -> Size {
        let native = (self.sides[0] * self.sides[1]).sqrt();
        let side = if self.classification {
            native.clamp(CLASSIFIER_SIDES[0], CLASSIFIER_SIDES[1])
        } else {
            let wanted = self.small_object.map_or(0.0, |share| SMALL_OBJECT / share);
            let fitting = self.usual_object.map_or(f64::MAX, |share| LARGE_OBJECT / share);
            wanted
                .max(fitting.min(USUAL_AREA.sqrt()))
                .min(native * MAX_ENLARGEMENT)
                .min(MAX_AREA.sqrt())
        };
        self.scaled(side / native)
    }

    /// The typical image's shape with this longer side.
    pub fn input_size_within(&self, longer: u32) -> Size {
        self.scaled(f64::from(longer) / self.sides[0].max(self.sides[1]))
    }

    fn scaled(&self, factor: f64) -> Size {
        let [width, height] = self.sides.map(|side| round_side(side * factor));
        Size::new(width, height)
    }

    /// How many input pixels the small objects span, if that is too few to find them well.
    pub fn too_small_at(&self, input: Size) -> Option<f64> {
        let side = self.small_object? * (input.area() as f64).sqrt();
        (side < SMALL_OBJECT / 2.0).then_some(side)
    }

    /// The side of the median object in input pixels, with which predicted boxes start.
    pub fn box_size(&self, input: Size) -> u64 {
        let side = self.usual_object.unwrap_or(0.1) * (input.area() as f64).sqrt();
        (side.round() as u64).max(1)
    }

    /// The batch size over all ranks: smaller for large inputs, larger for many small images.
    pub fn batch_size(&self, input: Size, ranks: usize) -> usize {
        let by_memory = (8.0 * 512.0 * 512.0 / input.area() as f64).max(2.0) as usize;
        let by_count = if self.classification { (self.images / 64).clamp(16, 128) } else { 8 };
        let size = by_memory.min(by_count).min(self.images).max(1);
        (1usize << size.ilog2()).next_multiple_of(ranks)
    }

    pub fn batches_per_epoch(&self, batch_size: usize) -> u64 {
        (self.images / batch_size.max(1)).max(1) as u64
    }

    pub fn epochs(steps_per_epoch: u64) -> u64 {
        MIN_STEPS.div_ceil(steps_per_epoch).max(MIN_EPOCHS)
    }
}

/// The nearest side that backbones can halve evenly.
pub fn round_side(side: f64) -> u32 {
    ((side / MULTIPLE).round().max(1.0) * MULTIPLE) as u32
}

fn quantile(values: &mut [f64], share: f64) -> Option<f64> {
    let index = (values.len().checked_sub(1)? as f64 * share) as usize;
    Some(*values.select_nth_unstable_by(index, f64::total_cmp).1)
}

#[cfg(test)]
mod tests {
    use railkit_vision::dataset::Shapes;

    use super::*;

    fn profile(images: usize, [width, height]: [u32; 2], object_size: [f32; 2]) -> Profile {
        let mut shapes = Shapes::default();
        (shapes.images, shapes.width, shapes.height) = (images, width, height);
        shapes.object_size = object_size;
        Profile::of(&shapes.open().unwrap())
    }

    #[test]
    fn middling_objects_get_the_usual_area_in_the_images_shape() {
        assert_eq!(profile(50, [640, 480], [0.2, 0.4]).input_size(), Size::new(320, 256));
        assert_eq!(profile(50, [1600, 200], [0.5, 0.9]).input_size(), Size::new(800, 96));
        assert_eq!(profile(50, [300, 900], [0.3, 0.6]).input_size(), Size::new(160, 480));
    }

    #[test]
    fn frame_filling_objects_get_a_smaller_input() {
        assert_eq!(profile(50, [640, 640], [0.9, 1.0]).input_size(), Size::new(128, 128));
    }

    #[test]
    fn tiny_objects_get_more_pixels_up_to_the_limits() {
        let tiny = profile(50, [640, 640], [0.025, 0.025]);
        assert!((672..=768).contains(&tiny.input_size().width), "{:?}", tiny.input_size());
        assert_eq!(tiny.too_small_at(tiny.input_size()), None);
        let hopeless = profile(50, [4000, 4000], [0.002, 0.004]);
        assert_eq!(hopeless.input_size(), Size::new(1024, 1024));
        assert_eq!(hopeless.batch_size(hopeless.input_size(), 1), 2);
        assert!(hopeless.too_small_at(hopeless.input_size()).is_some());
        assert_eq!(profile(50, [64, 64], [0.05, 0.1]).input_size(), Size::new(128, 128));
    }

    #[test]
    fn few_images_get_more_epochs_and_no_batch_beyond_them() {
        let [few, many] = [5, 4000].map(|images| profile(images, [320, 256], [0.2, 0.4]));
        let input = few.input_size();
        assert_eq!((few.batch_size(input, 1), Profile::epochs(few.batches_per_epoch(4))), (4, 400));
        assert_eq!(
            (many.batch_size(input, 1), Profile::epochs(many.batches_per_epoch(8))),
            (8, 12)
        );
        assert_eq!(many.batch_size(input, 3), 9);
    }
}
