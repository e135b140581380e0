use std::collections::BTreeMap;
use std::sync::LazyLock;

use railkit_checkpoint::{Checkpoint, Weights, convert};
use railkit_models::{Backbone, MobileNetV2, ResNet, VisionTask};
use railkit_nn::Mode;
use railkit_nn::graph::Role;
use railkit_trainer::export_weights;
use railkit_vision::{BBox, Batch, Object, Pixels, Size, Target};

use crate::exchange::{
    classifier, detector, distance, floats, load_backbone, outputs, peer, required,
};

/// PyTorch's results, after it has loaded each of our new models with `strict=True`.
static PEER: LazyLock<Weights> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap();
    let save = |name: &str, mut task: VisionTask| {
        export_weights(&mut task)
            .unwrap()
            .save(folder.path().join(format!("{name}.safetensors")))
            .unwrap();
    };
    save("centernet", detector(ResNet::new(18)));
    save("mobilenet_v2", classifier(MobileNetV2::default()));
    [18, 34, 50]
        .into_iter()
        .for_each(|depth| save(&format!("resnet{depth}"), classifier(ResNet::new(depth))));
    peer("pytorch", folder.path())
});

/// The peer's blood smears, with their boxes and with soft labels.
fn batch() -> Batch {
    let target = |image: usize| {
        let boxes = floats(&PEER, &format!("boxes.{image}"));
        let object = |&[x0, y0, x1, y1, class]: &[f32; 5]| {
            Object::new(BBox::new(x0, y0, x1, y1), class as usize)
        };
        Target::new(
            boxes.as_chunks().0.iter().map(object).collect(),
            vec![(image, 0.7), (999, 0.3)],
        )
    };
    Batch::new(
        Size { width: 320, height: 256 },
        Pixels::F32(floats(&PEER, "images")),
        (0..2).map(target).collect(),
    )
}

/// Compares the loss, every gradient and every running statistic with those of PyTorch in `f64`.
///
/// Rounding puts a few activations on the other side of a ReLU, so no `f32` program matches the
/// gradients closely. Each of ours may be three times as far off as PyTorch's own in `f32`, or as
/// PyTorch's median one if that is further.
fn compare_step(name: &str, task: &mut VisionTask) {
    let expected = |tensor: &str| floats(&PEER, &format!("{name}/{tensor}"));
    let loss = task.gradients(&batch()).unwrap().host::<f32>().unwrap()[0];
    assert!(distance(&[loss], &expected("loss")) < 1e-5, "{loss}, not {:?}", expected("loss"));

    let parameters = task.network_mut().lend().unwrap();
    let theirs = PEER.tensors.keys().filter(|key| key.starts_with(&format!("{name}/")));
    assert_eq!(parameters.len() + 1, theirs.count());
    for parameter in parameters {
        let (tensor, values) =
            (parameter.declaration, parameter.gradient.unwrap_or(parameter.values.as_span()));
        let (actual, expected) = (values.host::<f32>().unwrap(), expected(&tensor.name));
        let limit = if tensor.role == Role::Trained {
            let in_f32 = floats(&PEER, &format!("f32 {name}/{}", tensor.name));
            3.0 * f64::from(in_f32[0].max(in_f32[1]))
        } else {
            1e-4
        };
        // A shift or a mean that the next norm removes is zero but for rounding.
        if actual.iter().chain(&expected).any(|value| value.abs() > 1e-5) {
            let distance = distance(actual, &expected);
            assert!(distance < limit, "{}: {distance} is not below {limit}", tensor.name);
        }
    }
}

#[test]
#[ignore = "needs PyTorch"]
fn resnets_give_timms_logits() {
    for depth in [18, 50] {
        let (mut task, name) = (classifier(ResNet::new(depth)), format!("resnet{depth}"));
        let report = load_backbone(&mut task, &PEER.metadata[&name]);
        assert!(report.is_complete(), "{report}");
        let distance =
            distance(&outputs(&mut task, &batch(), Mode::Evaluation)[0], &floats(&PEER, &name));
        assert!(distance < 1e-5, "{name}: {distance}");
    }
}

#[test]
#[ignore = "needs PyTorch"]
fn centernet_has_pytorchs_loss_and_gradients() {
    let mut task = detector(ResNet::new(18));
    let report = load_backbone(&mut task, &PEER.metadata["resnet18"]);
    assert!(
        report.unexpected.is_empty()
            && report.missing.iter().all(|name| !name.starts_with("backbone."))
    );
    compare_step("centernet", &mut task);
}

#[test]
#[ignore = "needs PyTorch"]
fn mobilenet_has_torchvisions_loss_and_gradients() {
    compare_step("mobilenet_v2", &mut classifier(MobileNetV2::default()));
}

#[test]
#[ignore = "needs PyTorch"]
fn mobilenet_gives_timms_logits_through_its_rules() {
    let folder = tempfile::tempdir().unwrap();
    let timm = PEER
        .tensors
        .iter()
        .filter_map(|(key, tensor)| Some((key.strip_prefix("timm/")?.into(), tensor.clone())));
    let path = folder.path().join("timm.safetensors");
    Weights { tensors: timm.collect(), ..Weights::default() }.save(&path).unwrap();
    let mut task = classifier(MobileNetV2::default());
    let report = load_backbone(&mut task, path);
    assert!(report.is_complete(), "{report}");
    let distance = distance(
        &outputs(&mut task, &batch(), Mode::Evaluation)[0],
        &floats(&PEER, "mobilenetv2_100"),
    );
    assert!(distance < 1e-4, "{distance}");
}

#[test]
#[ignore = "needs the shared folder"]
fn centerfaces_backbone_gets_torchvisions_names() {
    let folder = required("RAILKIT_SHARED").join("corpus/checkpoints/centerface");
    let mut mapping: serde_json::Value =
        serde_json::from_slice(&std::fs::read(folder.join("mapping.json")).unwrap()).unwrap();
    let names: BTreeMap<String, String> =
        serde_json::from_value(mapping["torchvision_names"].take()).unwrap();
    let checkpoint = Checkpoint::open(folder.join("mobilenet_v2_narrow.ckpt")).unwrap();
    let renamed =
        convert(&checkpoint, &MobileNetV2::default().pretrained().unwrap().rules).unwrap();
    assert_eq!((names.len(), renamed.tensors.len()), (262, 262));
    let task = classifier(MobileNetV2::default());
    for (theirs, ours) in &names {
        assert_eq!(
            renamed.tensors[ours].bytes(),
            checkpoint.read(theirs).unwrap().bytes(),
            "{theirs}"
        );
        let tensor = task.network().tensors().iter().find(|tensor| tensor.name == *ours).unwrap();
        assert_eq!(serde_json::json!(tensor.shape), mapping["checkpoint"][theirs], "{theirs}");
    }
}
