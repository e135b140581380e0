# A config in LAVIS's shape: two generated data sets, mixed by ratio and trained by iteration.
model:
  arch: CenterNet
  model_type: tiny
  neck: 32

datasets:
  small_shapes:
    build_info:
      train: {type: Shapes, images: 512, seed: 0, object_size: [0.15, 0.3]}
      val: {type: Shapes, images: 64, seed: 1}
    vis_processor:
      train: {image_size: 128}
      eval: {image_size: 128}
  large_shapes:
    build_info:
      train: {type: Shapes, images: 256, seed: 2, object_size: [0.3, 0.5]}

run:
  task: detection
  runner: runner_iter
  max_iters: 300
  iters_per_inner_epoch: 100
  train_dataset_ratios: {small_shapes: 2, large_shapes: 1}

  lr_sched: linear_warmup_cosine_lr
  init_lr: 5e-3
  min_lr: 1e-4
  warmup_lr: 1e-5
  warmup_steps: 20
  weight_decay: 0.05

  batch_size_train: 16
  batch_size_eval: 16
  num_workers: 2
  seed: 42
  amp: false
  evaluate: false
  resume_ckpt_path: null
  output_dir: runs/lavis
  train_splits: [train]
  valid_splits: [val]
