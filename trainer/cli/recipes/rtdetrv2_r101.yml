# RT-DETRv2 on a ResNet-101, of 76 million parameters, fine-tuned from COCO.
__include__: [include/rtdetrv2.yml]

tuning: PekingU/rtdetr_v2_r101vd
PResNet: {depth: 101, freeze_at: 0, freeze_norm: true}
HybridEncoder: {hidden_dim: 384, dim_feedforward: 2048}
