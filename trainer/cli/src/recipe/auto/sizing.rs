//! An input size, a batch size and a length of training that suit a data set and a model.

use railkit_vision::Size;
use serde_json::Value;

use super::detectors::{DETECTORS, Detector};
use super::statistics::DataStatistics;

/// Backbones halve the size five times.
const MULTIPLE: f64 = 32.0;
/// The area past which a step costs too much time and memory to choose it unasked.
const MAX_AREA: f64 = 1024.0 * 1024.0;
/// Enlarging an image adds no detail, but gives neighbouring objects their own cells.
const MAX_ENLARGEMENT: f64 = 2.0;
/// ImageNet backbones were trained at 224 pixels, and see too little below 64.
const CLASSIFIER_SIDES: [f64; 2] = [64.0, 224.0];

pub struct Sizing {
    data: DataStatistics,
    /// A classifier takes only the limits on a batch's area and on the length from it.
    detector: &'static Detector,
}

impl Sizing {
    pub fn new(data: DataStatistics, config: &Value) -> Self {
        Self { data, detector: Detector::of(config).unwrap_or(&DETECTORS[0]) }
    }

    /// The typical image's shape, at an area that keeps small objects visible and large ones in view.
    pub fn input_size(&self) -> Size {
        let Self { data, detector } = self;
        let native = (data.sides[0] * data.sides[1]).sqrt();
        let side = if data.classification {
            native.clamp(CLASSIFIER_SIDES[0], CLASSIFIER_SIDES[1])
        } else {
            let wanted = data.small_object.map_or(0.0, |share| detector.small_object / share);
            let fitting = data.usual_object.map_or(f64::MAX, |share| detector.large_object / share);
            wanted
                .max(fitting.min(detector.usual_area.sqrt()))
                .min(native * MAX_ENLARGEMENT)
                .min(MAX_AREA.sqrt())
        };
        self.scaled(side / native)
    }

    /// The typical image's shape with this longer side.
    pub fn input_size_within(&self, longer: u32) -> Size {
        self.scaled(f64::from(longer) / self.data.sides[0].max(self.data.sides[1]))
    }

    fn scaled(&self, factor: f64) -> Size {
        let [width, height] = self.data.sides.map(|side| round_side(side * factor));
        Size::new(width, height)
    }

    /// How many input pixels the small objects span, if that is too few to find them well.
    pub fn too_small_at(&self, input: Size) -> Option<f64> {
        let side = self.data.small_object? * (input.area() as f64).sqrt();
        (side < self.detector.small_object / 2.0).then_some(side)
    }

    /// The batch size over all ranks: smaller for large inputs, larger for many small images.
    pub fn batch_size(&self, input: Size, ranks: usize) -> usize {
        let Self { data, detector } = self;
        let by_memory = (detector.batch_area / input.area() as f64).max(2.0) as usize;
        let by_count = if data.classification {
            (data.images / 64).clamp(16, 128)
        } else {
            detector.batch_size
        };
        let size = by_memory.min(by_count).min(data.images).max(1);
        (1usize << size.ilog2()).next_multiple_of(ranks)
    }

    pub fn batches_per_epoch(&self, batch_size: usize) -> u64 {
        (self.data.images / batch_size.max(1)).max(1) as u64
    }

    pub fn epochs(&self, steps_per_epoch: u64) -> u64 {
        self.detector.min_steps.div_ceil(steps_per_epoch).max(self.detector.min_epochs)
    }
}

/// The nearest side that backbones can halve evenly.
pub fn round_side(side: f64) -> u32 {
    ((side / MULTIPLE).round().max(1.0) * MULTIPLE) as u32
}

#[cfg(test)]
mod tests {
    use railkit_vision::dataset::Shapes;

    use super::*;

    fn sizing(images: usize, [width, height]: [u32; 2], object_size: [f32; 2]) -> Sizing {
        let mut shapes = Shapes::default();
        (shapes.images, shapes.width, shapes.height) = (images, width, height);
        shapes.object_size = object_size;
        Sizing::new(
            DataStatistics::of(&shapes.open().unwrap()),
            &serde_json::json!({"model": "CenterNet"}),
        )
    }

    #[test]
    fn middling_objects_get_the_usual_area_in_the_images_shape() {
        assert_eq!(sizing(50, [640, 480], [0.2, 0.4]).input_size(), Size::new(320, 256));
        assert_eq!(sizing(50, [1600, 200], [0.5, 0.9]).input_size(), Size::new(800, 96));
        assert_eq!(sizing(50, [300, 900], [0.3, 0.6]).input_size(), Size::new(160, 480));
    }

    #[test]
    fn frame_filling_objects_get_a_smaller_input() {
        assert_eq!(sizing(50, [640, 640], [0.9, 1.0]).input_size(), Size::new(128, 128));
    }

    #[test]
    fn tiny_objects_get_more_pixels_up_to_the_limits() {
        let tiny = sizing(50, [640, 640], [0.025, 0.025]);
        assert!((672..=768).contains(&tiny.input_size().width), "{:?}", tiny.input_size());
        assert_eq!(tiny.too_small_at(tiny.input_size()), None);
        let hopeless = sizing(50, [4000, 4000], [0.002, 0.004]);
        assert_eq!(hopeless.input_size(), Size::new(1024, 1024));
        assert_eq!(hopeless.batch_size(hopeless.input_size(), 1), 2);
        assert!(hopeless.too_small_at(hopeless.input_size()).is_some());
        assert_eq!(sizing(50, [64, 64], [0.05, 0.1]).input_size(), Size::new(128, 128));
    }

    #[test]
    fn few_images_get_more_epochs_and_no_batch_beyond_them() {
        let [few, many] = [5, 4000].map(|images| sizing(images, [320, 256], [0.2, 0.4]));
        let input = few.input_size();
        assert_eq!((few.batch_size(input, 1), few.epochs(few.batches_per_epoch(4))), (4, 400));
        assert_eq!((many.batch_size(input, 1), many.epochs(many.batches_per_epoch(8))), (8, 12));
        assert_eq!(many.batch_size(input, 3), 9);
    }
}
