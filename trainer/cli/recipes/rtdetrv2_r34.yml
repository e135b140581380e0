# RT-DETRv2 on a ResNet-34, of 31 million parameters, fine-tuned from COCO.
__include__: [include/rtdetrv2.yml]

tuning: PekingU/rtdetr_v2_r34vd
PResNet: {depth: 34}
HybridEncoder: {expansion: 0.5}
RTDETRTransformerv2: {num_layers: 4}
