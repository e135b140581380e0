# What all sizes of D-FINE share.
__include__: [rtdetr.yml]

model: DFINE
criterion: DFINECriterion
postprocessor: DFINEPostProcessor
DFINE: {backbone: HGNetv2, encoder: HybridEncoder, decoder: DFINETransformer}
HGNetv2: {use_lab: true, freeze_at: -1, freeze_norm: false, pretrained: false}
DFINETransformer: {num_points: [3, 6, 3]}
DFINECriterion:
  losses: [vfl, boxes, local]
  weight_dict: {loss_vfl: 1, loss_bbox: 5, loss_giou: 2, loss_fgl: 0.15, loss_ddf: 1.5}
  alpha: 0.75
  matcher: {type: HungarianMatcher}
