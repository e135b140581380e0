//! Small models learn, and parts that do not belong together say so.

use railkit_kernels::Device;
use railkit_models::{
    Architecture, CenterNet, CenterNetCriterion, CenterNetPostprocessor, CenterNetSettings,
    Classifier, CrossEntropyCriterion, Precision, Predictions, Runtime, SoftmaxPostprocessor,
    TinyNet, VisionTask,
};
use railkit_vision::{BBox, Batch, Normalization, Object, Pixels, Size, Target};

/// No multiple of any stride.
const SIZE: Size = Size { width: 45, height: 38 };
const BOXES: [BBox; 2] = [BBox::new(4.0, 6.0, 24.0, 20.0), BBox::new(26.0, 14.0, 40.0, 36.0)];

fn backbone() -> Box<TinyNet> {
    let mut backbone = TinyNet::default();
    (backbone.width, backbone.stages) = (8, 2);
    Box::new(backbone)
}

fn centernet() -> Box<dyn Architecture> {
    let mut settings = CenterNetSettings::new(2);
    settings.neck = 16;
    Box::new(CenterNet::new(backbone(), settings).unwrap())
}

fn detector(model: Box<dyn Architecture>, precision: Precision, threads: usize) -> VisionTask {
    let runtime = Runtime::new(Device::cpu(threads).unwrap()).with_precision(precision);
    let (criterion, postprocessor) =
        (CenterNetCriterion::default(), CenterNetPostprocessor::default());
    VisionTask::new(model, Box::new(criterion), Box::new(postprocessor), &runtime).unwrap()
}

fn classifier(model: Box<dyn Architecture>) -> VisionTask {
    let runtime = Runtime::new(Device::cpu(1).unwrap());
    let (criterion, postprocessor) =
        (CrossEntropyCriterion::default(), SoftmaxPostprocessor::default());
    VisionTask::new(model, Box::new(criterion), Box::new(postprocessor), &runtime).unwrap()
}

/// Two images, each with the box of its index in the colour of its index.
fn batch(target: impl Fn(usize) -> Target) -> Batch {
    let mut bytes = Vec::new();
    for (class, bbox) in BOXES.into_iter().enumerate() {
        for (y, x) in
            (0..SIZE.height).flat_map(|y| (0..SIZE.width).map(move |x| (y as f32, x as f32)))
        {
            let inside = (bbox.x0..bbox.x1).contains(&x) && (bbox.y0..bbox.y1).contains(&y);
            bytes.extend([0, 1, 2].map(|colour| if inside && colour == class { 255 } else { 30 }));
        }
    }
    let normalization = Normalization::IDENTITY.standardized([64.0; 3], [64.0; 3]);
    Batch::new(SIZE, Pixels::U8(bytes, normalization), (0..2).map(target).collect())
}

fn with_boxes() -> Batch {
    batch(|class| Target::new(vec![Object::new(BOXES[class], class)], Vec::new()))
}

fn with_classes() -> Batch {
    batch(|class| Target::new(Vec::new(), vec![(class, 1.0)]))
}

/// Gradient descent with a falling rate. Returns the last loss and its terms.
fn descend(task: &mut VisionTask, batch: &Batch, steps: usize) -> Vec<f32> {
    let mut terms = Vec::new();
    for step in 0..steps {
        terms = task.gradients(batch).unwrap().host::<f32>().unwrap().to_vec();
        let rate = 0.03 * (1.0 - step as f32 / steps as f32);
        for parameter in task.network_mut().lend().unwrap() {
            let Some(gradient) = parameter.gradient else { continue };
            let pairs = parameter
                .values
                .host::<f32>()
                .unwrap()
                .iter_mut()
                .zip(gradient.host::<f32>().unwrap());
            pairs.for_each(|(value, slope)| *value -= rate * slope);
        }
    }
    terms
}

#[test]
fn a_detector_learns_its_boxes_in_both_precisions() {
    for precision in [Precision::F32, Precision::Bf16] {
        let mut task = detector(centernet(), precision, 1);
        descend(&mut task, &with_boxes(), 150);
        let Predictions::Detections(images) = task.predict(&with_boxes()).unwrap() else {
            panic!()
        };
        for (class, found) in images.iter().enumerate() {
            let right = found[0].class == class && found[0].bbox.iou(BOXES[class]) > 0.8;
            assert!(right && found[0].score > 0.5 && found[1].score < 0.3, "{:?}", &found[..2]);
        }
    }
}

#[test]
fn a_classifier_learns_its_classes() {
    let mut task = classifier(Box::new(Classifier::new(backbone(), 3).unwrap()));
    descend(&mut task, &with_classes(), 150);
    let Predictions::Classes(scores) = task.predict(&with_classes()).unwrap() else { panic!() };
    assert!(scores[0][0] > 0.8 && scores[1][1] > 0.8, "{scores:?}");
    assert!((scores[0].iter().sum::<f32>() - 1.0).abs() < 1e-6);
}

#[test]
fn threads_change_no_bit() {
    let [one, three] = [1, 3].map(|threads| {
        descend(&mut detector(centernet(), Precision::F32, threads), &with_boxes(), 5)
    });
    assert_eq!(one, three);
}

#[test]
fn images_without_boxes_train_only_the_heat_map() {
    let terms =
        descend(&mut detector(centernet(), Precision::F32, 1), &batch(|_| Target::default()), 3);
    assert!(terms[0] > 0.0 && terms[0].is_finite() && terms[1..] == [terms[0], 0.0], "{terms:?}");
}

#[test]
fn mismatched_parts_and_labels_are_explained() {
    let refuses = |mut task: VisionTask, batch: Batch, words: &str| {
        let error = task.gradients(&batch).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    };
    let classes = |count| Box::new(Classifier::new(backbone(), count).unwrap());
    refuses(detector(classes(2), Precision::F32, 1), with_boxes(), "CenterNet's two outputs");
    refuses(detector(centernet(), Precision::F32, 1), with_classes(), "needs boxes");
    refuses(classifier(centernet()), with_classes(), "one row of logits");
    refuses(classifier(classes(2)), with_boxes(), "needs classes");
    refuses(classifier(classes(1)), with_classes(), "class 1, but `num_classes` is 1");
}

#[test]
fn a_class_with_a_negative_offset_is_raised_by_training() {
    let share_of_first = |logit_offsets: Vec<f32>| {
        let mut criterion = CrossEntropyCriterion::default();
        criterion.logit_offsets = logit_offsets;
        let model = Box::new(Classifier::new(backbone(), 2).unwrap());
        let (softmax, runtime) =
            (SoftmaxPostprocessor::default(), Runtime::new(Device::cpu(1).unwrap()));
        let mut task =
            VisionTask::new(model, Box::new(criterion), Box::new(softmax), &runtime).unwrap();
        // Each image is half of either class, so only the offsets tell them apart.
        let batch = batch(|_| Target::new(Vec::new(), vec![(0, 0.5), (1, 0.5)]));
        descend(&mut task, &batch, 100);
        let Predictions::Classes(scores) = task.predict(&batch).unwrap() else { panic!("boxes") };
        scores[0][0]
    };
    assert!((share_of_first(Vec::new()) - 0.5).abs() < 0.05);
    assert!((share_of_first(vec![-3f32.ln(), 0.0]) - 0.75).abs() < 0.05);
}

#[cfg(feature = "onnx")]
fn exported(
    task: &VisionTask,
    change: impl Fn(&mut railkit_models::Export),
) -> railkit_models::Result<Vec<u8>> {
    let mut export = railkit_models::Export::new(SIZE);
    export.decode = true;
    change(&mut export);
    task.to_onnx(export)
}

#[test]
#[cfg(feature = "onnx")]
fn exported_candidates_do_not_ignore_the_number_of_real_classes() {
    let task = detector(centernet(), Precision::F32, 1);
    let [unset, all, fewer] = [None, Some(2), Some(1)].map(|classes| {
        exported(&task, |export| (export.candidates, export.classes) = (true, classes)).unwrap()
    });
    assert!(unset == all && all != fewer);
}

#[test]
#[cfg(feature = "onnx")]
fn an_export_without_detections_does_not_ignore_their_options() {
    let detector = detector(centernet(), Precision::F32, 1);
    let classifier = classifier(Box::new(Classifier::new(backbone(), 2).unwrap()));
    for result in [
        exported(&classifier, |it| it.takes_original_sizes = true),
        exported(&detector, |it| (it.decode, it.takes_original_sizes) = (false, true)),
        exported(&detector, |it| (it.candidates, it.nms_iou) = (true, Some(0.5))),
    ] {
        let error = result.map(drop).unwrap_err().to_string();
        assert!(error.contains("only for a detector's final boxes"), "{error}");
    }
}
