# Our side of `cargo xtask bench distributed`: the model and step of bench_distributed.py.
__include__: [builtin:centernet_baseline.yml]

pretrained: false
sync_bn: false
epochs: 1
iters_per_inner_epoch: 12
print_freq: 1

train_dataloader:
  total_batch_size: ~
  batch_size: 8
  dataset: {type: Shapes, images: 192, width: 320, height: 256}
val_dataloader: ~
