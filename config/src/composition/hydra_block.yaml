# What `${hydra:...}` finds where the config says nothing. The two keys that call the resolver with
# their own name are computed by it.
hydra:
  run:
    dir: outputs/${now:%Y-%m-%d}/${now:%H-%M-%S}
  sweep:
    dir: multirun/${now:%Y-%m-%d}/${now:%H-%M-%S}
    subdir: ${hydra.job.num}
  output_subdir: .hydra
  verbose: false
  job:
    chdir: null
    id: null
    num: null
    env_set: {}
    env_copy: []
    override_dirname: ${hydra:job.override_dirname}
    config:
      override_dirname: {kv_sep: '=', item_sep: ',', exclude_keys: []}
  runtime:
    output_dir: ${hydra:runtime.output_dir}
    choices: {}
