//! Sizes, names and settings, from tracing alone.

use railkit_kernels::ops::Dims;
use railkit_models::{
    Architecture, Backbone, CenterNet, CenterNetSettings, Classifier, MobileNetV2, ResNet, TinyNet,
};
use railkit_nn::Graph;
use railkit_nn::graph::{Declaration, Role};

fn trace(model: &dyn Architecture, h: usize, w: usize) -> railkit_nn::Result<Graph> {
    Graph::trace(Dims::new(1, h, w, 3), |images| model.outputs(images))
}

fn classifier(backbone: Box<dyn Backbone>) -> Graph {
    trace(&Classifier::new(backbone, 1000).unwrap(), 224, 224).unwrap()
}

fn centernet(backbone: Box<dyn Backbone>, stride: usize) -> CenterNet {
    let mut settings = CenterNetSettings::new(3);
    settings.stride = stride;
    CenterNet::new(backbone, settings).unwrap()
}

fn trained(graph: &Graph) -> impl Iterator<Item = &Declaration> {
    graph.tensors().iter().filter(|tensor| tensor.role == Role::Trained)
}

#[test]
fn classifiers_have_torchvisions_numbers_of_parameters() {
    let count = |backbone: Box<dyn Backbone>| {
        trained(&classifier(backbone)).map(Declaration::elements).sum::<usize>()
    };
    let resnets = [18, 34, 50, 101].map(|depth| count(Box::new(ResNet::new(depth))));
    assert_eq!(resnets, [11_689_512, 21_797_672, 25_557_032, 44_549_160]);
    let mobilenets = [0.35, 1.0, 1.4].map(|width| {
        let mut backbone = MobileNetV2::default();
        backbone.width = width;
        count(Box::new(backbone))
    });
    assert_eq!(mobilenets, [1_677_128, 3_504_872, 6_108_776]);
}

#[test]
fn centernet_has_the_stride_asked_for_on_every_backbone() {
    let backbones: [fn() -> Box<dyn Backbone>; 3] = [
        || Box::new(ResNet::new(50)),
        || Box::new(MobileNetV2::default()),
        || Box::new(TinyNet::default()),
    ];
    for (backbone, stride) in
        backbones.into_iter().flat_map(|backbone| [2, 4, 16].map(|stride| (backbone, stride)))
    {
        let graph = trace(&centernet(backbone(), stride), 97, 250).unwrap();
        assert_eq!(
            graph.output_shapes(),
            [3, 4].map(|c| [1, 97_usize.div_ceil(stride), 250_usize.div_ceil(stride), c])
        );
    }
}

#[test]
fn a_stride_that_the_backbone_lacks_is_explained() {
    let error =
        trace(&centernet(Box::new(TinyNet::default()), 32), 64, 64).unwrap_err().to_string();
    assert!(
        error.contains("`stride` is 32, but the backbone has levels at [2, 4, 8, 16]"),
        "{error}"
    );
}

#[test]
fn settings_out_of_range_name_their_key() {
    let message = |depth, classes| {
        Classifier::new(Box::new(ResNet::new(depth)), classes).err().unwrap().to_string()
    };
    assert_eq!(message(19, 2), "`depth` must be one of [18, 34, 50, 101], but is 19");
    assert_eq!(message(18, 0), "`num_classes` must be between 1 and 1000000, but is 0");
}

#[test]
fn freezing_covers_early_stages_and_norms() {
    let mut backbone = ResNet::new(18);
    (backbone.freeze_at, backbone.freeze_norm) = (3, true);
    let graph = classifier(Box::new(backbone));
    let names: Vec<_> =
        trained(&graph).map(|tensor| tensor.name.trim_end_matches(".weight")).collect();
    let convolutions = ["0.conv1", "0.conv2", "0.downsample.0", "1.conv1", "1.conv2"];
    assert_eq!(names[..5], convolutions.map(|name| format!("layer4.{name}")));
    assert_eq!(names[5..], ["fc", "fc.bias"]);
}
