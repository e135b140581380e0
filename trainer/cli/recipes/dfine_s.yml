# D-FINE-S, of 10 million parameters, fine-tuned from COCO.
__include__: [include/dfine.yml]

tuning: ustc-community/dfine-small-coco
HGNetv2: {name: B0}
HybridEncoder: {expansion: 0.5, depth_mult: 0.34}
DFINETransformer: {num_layers: 3}
