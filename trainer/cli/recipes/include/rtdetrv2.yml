# What all sizes of RT-DETRv2 share.
__include__: [rtdetr.yml]

model: RTDETR
criterion: RTDETRCriterionv2
postprocessor: RTDETRPostProcessor
RTDETR: {backbone: PResNet, encoder: HybridEncoder, decoder: RTDETRTransformerv2}
PResNet: {return_idx: [1, 2, 3], freeze_norm: false}
RTDETRCriterionv2:
  losses: [vfl, boxes]
  weight_dict: {loss_vfl: 1, loss_bbox: 5, loss_giou: 2}
  alpha: 0.75
  matcher: {type: HungarianMatcher}
