# RT-DETRv2 on a ResNet-50, of 42 million parameters, fine-tuned from COCO.
__include__: [include/rtdetrv2.yml]

tuning: PekingU/rtdetr_v2_r50vd
PResNet: {depth: 50, freeze_at: 0, freeze_norm: true}
