use railkit_sampler::{Collate, Fields, Outline, Record, Value};

struct Photo(Vec<Outline>);

impl Record for Photo {
    fn field(&self, name: &str) -> Option<Value> {
        (name == "difficult").then(|| Value::I32(vec![1, 1], vec![1]))
    }

    fn size(&self) -> Option<[u32; 2]> {
        Some([480, 640])
    }

    fn outlines(&self) -> Option<Vec<Outline>> {
        Some(self.0.clone())
    }
}

#[test]
fn fields_come_in_the_chosen_order() {
    let fields = Fields::new(["im_size", "is_difficult", "im_shape"]);
    let rows = fields.collate(vec![Photo(vec![])]).unwrap();
    let expected = [
        Value::I32(vec![2], vec![480, 640]),
        Value::I32(vec![1, 1], vec![1]),
        Value::F32(vec![3], vec![480.0, 640.0, 1.0]),
    ];
    assert_eq!(rows, [expected]);
    assert_eq!(Collate::<Photo>::bytes(&fields, &rows), 24);
}

#[test]
fn an_empty_polygon_does_not_cost_the_later_objects_their_masks() {
    let outlines = vec![
        Outline::Polygons(vec![vec![]]),
        Outline::Crowd,
        Outline::Polygons(vec![vec![1.0, 2.0, 3.0, 4.0]]),
    ];
    let rows = Fields::new(["gt_mask"]).collate(vec![Photo(outlines)]).unwrap();
    let masks = vec![vec![], vec![vec![[0.0, 0.0]]], vec![vec![[1.0, 2.0], [3.0, 4.0]]]];
    assert_eq!(rows, [[Value::Polygons(masks)]]);
}

#[test]
fn a_missing_field_and_an_odd_polygon_are_errors() {
    let error = |name: &str| {
        let photo = Photo(vec![Outline::Polygons(vec![vec![1.0; 3]])]);
        Fields::new([name]).collate(vec![photo]).unwrap_err().to_string()
    };
    assert_eq!(error("gt_score"), "a sample has no field `gt_score`");
    assert_eq!(error("gt_mask"), "a polygon has 3 coordinates, which is odd");
}

#[test]
fn multi_scale_fields_have_paddles_names() {
    let names = |scales, flip| Fields::new(["image"]).multi_scale(scales, flip).names().join(" ");
    assert_eq!(names(0, false), "image");
    assert_eq!(names(2, false), "image image_scale_0 im_info_image_scale_0");
    assert_eq!(
        names(4, true),
        "image image_flip im_info_image_flip image_scale_0 im_info_image_scale_0 image_flip_scale_0 im_info_image_flip_scale_0"
    );
}
