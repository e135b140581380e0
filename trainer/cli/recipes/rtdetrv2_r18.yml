# RT-DETRv2 on a ResNet-18, of 20 million parameters, fine-tuned from COCO.
__include__: [include/rtdetrv2.yml]

tuning: PekingU/rtdetr_v2_r18vd
PResNet: {depth: 18}
HybridEncoder: {expansion: 0.5}
RTDETRTransformerv2: {num_layers: 3}
