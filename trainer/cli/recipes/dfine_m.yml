# D-FINE-M, of 19 million parameters, fine-tuned from COCO.
__include__: [include/dfine.yml]

tuning: ustc-community/dfine-medium-coco
HGNetv2: {name: B2}
HybridEncoder: {depth_mult: 0.67}
DFINETransformer: {num_layers: 4}
