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

fn on_windows(data: DataStatistics, tile_size: Option<u32>) -> Sizing {
    let ops = serde_json::json!([{"type": "Letterbox"}, {"type": "RandomWindow"}]);
    let loader = serde_json::json!({"dataset": {"transforms": ops}, "tile_size": tile_size});
    Sizing::new(data, &serde_json::json!({"model": "CenterNet", TRAIN_LOADER: loader}))
}

#[test]
fn a_letterbox_has_room_for_both_shapes_and_a_window_for_the_objects() {
    let upright = sizing(50, [600, 800], [0.2, 0.3]).data;
    assert_eq!(on_windows(upright, None).input_size(), Size::new(320, 416));
    let mixed = on_windows(DataStatistics { aspects: [0.75, 4.0 / 3.0], ..upright }, None);
    let (input, window) = (Size::new(416, 416), Size::new(224, 224));
    assert_eq!((mixed.input_size(), mixed.window_size(input)), (input, window));
    assert_eq!(mixed.window_size(Size::new(128, 96)), Size::new(128, 96));
    assert_eq!(mixed.tiling(Some(input)).unwrap().tile, [800, 800]);
    // An image has the area of 2.6 windows.
    assert_eq!(mixed.epochs(500, input, Some(window)), 31);
    assert_eq!(mixed.epochs(10, input, Some(window)), 160);
}

#[test]
fn only_objects_that_would_shrink_from_sight_are_tiled() {
    let tile =
        |sides, objects| on_windows(sizing(20, sides, objects).data, None).needed_tile_size();
    assert_eq!(tile([4000, 3000], [0.05, 0.1]), None);
    assert_eq!(tile([640, 640], [0.005, 0.01]), None, "these are not shrunk");
    let aerial = sizing(20, [4000, 4000], [0.006, 0.006]).data;
    let side = on_windows(aerial, None).needed_tile_size().unwrap();
    let tiled = on_windows(aerial, Some(side));
    assert!((448..=576).contains(&side), "{side}");
    assert_eq!(tiled.too_small_at(tiled.input_size()), None);
    assert!(tiled.tiling(None).unwrap().applies_to(Size::new(4000, 4000)));
}

#[test]
fn few_images_get_more_epochs_and_no_batch_beyond_them() {
    let [few, many] = [5, 4000].map(|images| sizing(images, [320, 256], [0.2, 0.4]));
    let input = few.input_size();
    assert_eq!(
        (few.batch_size(input, 1), few.epochs(few.batches_per_epoch(4), input, None)),
        (4, 400)
    );
    assert_eq!(
        (many.batch_size(input, 1), many.epochs(many.batches_per_epoch(8), input, None)),
        (8, 12)
    );
    assert_eq!(many.batch_size(input, 3), 9);
}
