//! An input size, a batch size and a length of training that suit a data set and a model.

use railkit_predict::Tiling;
use railkit_vision::Size;
use serde_json::Value;

use super::blocks::trains_with;
use super::detectors::{DETECTORS, Detector, ObjectSides};
use super::statistics::DataStatistics;
use crate::recipe::TRAIN_LOADER;

/// Backbones halve the size five times.
const MULTIPLE: f64 = 32.0;
/// The area past which a step costs too much time and memory to choose it unasked.
const MAX_AREA: f64 = 1024.0 * 1024.0;
/// Enlarging an image adds no detail, but gives neighbouring objects their own cells.
const MAX_ENLARGEMENT: f64 = 2.0;
/// ImageNet backbones were trained at 224 pixels, and see too little below 64.
const CLASSIFIER_SIDES: [f64; 2] = [64.0, 224.0];
/// A letterbox is at most this much wider or taller than the typical image, for the sake of others.
const MAX_ASPECT_SPREAD: f64 = 2.5;
/// The least and greatest side of a training window. A smaller one would be mostly padding to the
/// backbone's last stage.
const WINDOW_SIDES: [f64; 2] = [224.0, 640.0];
/// The least and greatest factor by which windows change the least number of steps.
const WINDOW_STEPS: [f64; 2] = [0.5, 2.0];
/// No model finds objects of fewer input pixels well.
const MIN_VISIBLE_OBJECT: f64 = 12.0;
/// The input's side for which tiles are cut, unless the model's usual one is larger.
const TILE_INPUT: f64 = 512.0;

pub struct Sizing {
    /// Those of a tile, if training cuts tiles.
    data: DataStatistics,
    /// A classifier takes only the limits on a batch's area and on the length from it.
    detector: &'static Detector,
    /// Whether images keep their shape within the input, rather than being stretched to it.
    is_letterboxed: bool,
    tile_size: Option<u32>,
}

impl Sizing {
    pub fn new(data: DataStatistics, config: &Value) -> Self {
        let tile_size =
            config[TRAIN_LOADER]["tile_size"].as_u64().and_then(|it| it.try_into().ok());
        Self {
            data: tile_size.map_or(data, |side: u32| data.in_tiles_of(side.max(1).into())),
            detector: Detector::of(config).unwrap_or(&DETECTORS[0]),
            is_letterboxed: trains_with(config, "Letterbox"),
            tile_size,
        }
    }

    pub(super) fn data(&self) -> &DataStatistics {
        &self.data
    }

    /// The side of a tile, in the images' own pixels, if the largest input would shrink the small
    /// objects to much less than the model needs.
    pub fn needed_tile_size(&self) -> Option<u32> {
        let Self { data, detector, .. } = self;
        let (share, largest_input) = (data.small_object?, MAX_AREA.sqrt());
        let input = TILE_INPUT.max(detector.usual_area.sqrt());
        let scale = (detector.small_object / (share * data.mean_side())).min(MAX_ENLARGEMENT);
        let is_needed = share * largest_input < MIN_VISIBLE_OBJECT.max(detector.small_object / 2.0)
            && data.mean_side() * scale.min(1.0) > largest_input;
        is_needed.then(|| round_side(input / scale).min(8192))
    }

    /// How a detector that was trained at this `input` finds objects in much larger images.
    pub fn tiling(&self, input: Option<Size>) -> Option<Tiling> {
        let data = &self.data;
        let object = data.large_object? * data.mean_side();
        // What a letterbox would leave empty may as well show more of the image.
        let tile = input.filter(|_| self.is_letterboxed).map_or(data.sides, |input| {
            [input.width, input.height].map(|side| f64::from(side) / self.scale_at(input))
        });
        // An image that is only somewhat larger than the known ones is better seen whole.
        let margin = if self.tile_size.is_some() { 1.25 } else { 2.0 };
        Some(Tiling {
            tile: tile.map(|side| side.round() as u32),
            overlap: (object * 1.1).max(tile[0].min(tile[1]) / 8.0) as u32,
            whole_up_to: (data.longest_side * margin) as u32,
            nested: self.tile_size.is_some(),
        })
    }

    /// The factor by which the typical image is resized to `input`.
    fn scale_at(&self, input: Size) -> f64 {
        let [across, down] = [(input.width, 0), (input.height, 1)]
            .map(|(side, axis)| f64::from(side) / self.data.sides[axis]);
        if self.is_letterboxed { across.min(down) } else { (across * down).sqrt() }
    }

    /// The input pixels of an object that spans this share of its image's mean side.
    fn object_side(&self, share: f64, input: Size) -> f64 {
        share * self.data.mean_side() * self.scale_at(input)
    }

    pub(super) fn object_sides(&self, input: Size) -> ObjectSides {
        let side = |share: Option<f64>| self.object_side(share.unwrap_or(0.1), input);
        ObjectSides { small: side(self.data.small_object), median: side(self.data.usual_object) }
    }

    /// A training window with room for the median object at any zoom, but no larger than `input`.
    pub fn window_size(&self, input: Size) -> Size {
        let object = self.object_sides(input).median;
        let side = round_side((1.8 * object).clamp(WINDOW_SIDES[0], WINDOW_SIDES[1]));
        Size::new(side.min(input.width), side.min(input.height))
    }

    /// The typical image's shape, at an area that keeps small objects visible and large ones in view.
    pub fn input_size(&self) -> Size {
        let Self { data, detector, .. } = self;
        let native = data.mean_side();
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
        let [width, height] = self.shape();
        self.scaled(f64::from(longer) / width.max(height))
    }

    /// The typical image's sides. A letterbox also has room for wider and taller ones of its area.
    fn shape(&self) -> [f64; 2] {
        let DataStatistics { sides, aspects: [tall, wide], .. } = self.data;
        let room = |ratio: f64| ratio.clamp(1.0, MAX_ASPECT_SPREAD).sqrt();
        let usual = sides[0] / sides[1];
        match self.is_letterboxed {
            true => [sides[0] * room(wide / usual), sides[1] * room(usual / tall)],
            false => sides,
        }
    }

    fn scaled(&self, factor: f64) -> Size {
        let [width, height] = self.shape().map(|side| round_side(side * factor));
        Size::new(width, height)
    }

    /// How many input pixels the small objects span, if that is too few to find them well.
    pub fn too_small_at(&self, input: Size) -> Option<f64> {
        let side = self.object_side(self.data.small_object?, input);
        (side < self.detector.small_object / 2.0).then_some(side)
    }

    /// The batch size over all ranks: smaller for large inputs, larger for many small images.
    pub fn batch_size(&self, input: Size, ranks: usize) -> usize {
        let Self { data, detector, .. } = self;
        let by_memory = (detector.batch_area / input.area() as f64).max(2.0) as usize;
        let by_count = if data.classification {
            (data.images / 64).clamp(16, 128)
        } else {
            detector.batch_size
        };
        // A batch may hold several tiles of one image.
        let samples = (data.images as f64 * data.tiles) as usize;
        let size = by_memory.min(by_count).min(samples).max(1);
        (1usize << size.ilog2()).next_multiple_of(ranks)
    }

    pub fn batches_per_epoch(&self, batch_size: usize) -> u64 {
        (self.data.images / batch_size.max(1)).max(1) as u64
    }

    /// An epoch shows each image once, but perhaps only a `window` of it, or of one of its tiles. The
    /// length grows with the windows that cover an image.
    pub fn epochs(&self, steps_per_epoch: u64, input: Size, window: Option<Size>) -> u64 {
        let picture = (self.data.mean_side() * self.scale_at(input)).powi(2);
        let windows = window.map_or(1.0, |window| picture / window.area().max(1) as f64);
        let steps =
            self.detector.min_steps as f64 * windows.clamp(WINDOW_STEPS[0], WINDOW_STEPS[1]);
        let passes = self.detector.min_epochs as f64 * windows.max(1.0) * self.data.tiles;
        (steps as u64).div_ceil(steps_per_epoch).max(passes.round() as u64)
    }
}

/// The nearest side that backbones can halve evenly.
pub fn round_side(side: f64) -> u32 {
    ((side / MULTIPLE).round().max(1.0) * MULTIPLE) as u32
}

#[cfg(test)]
mod tests;
