# Written by bench.run (bf9de03a).
dataset: {name: cifar100, resolution: 16, path: path-not-stored/1/cifar100}
designs:
- name: input_concat
  label: input_concat
  search:
    separate_norm: [false, true]
    label_scale:
      log: [0.5, 32]
- name: hidden_concat
  label: hidden_concat
  search:
    separate_norm: [false, true]
    label_scale:
      log: [0.5, 32]
    after_block: [1, 2]
- name: acgan
  label: acgan
  search:
    class_weight:
      log: [0.02, 3]
    classify_fakes: [false, true]
- {name: projection, label: projection}
baseline: projection
seeds: [100]
adaptive: null
model: {z_dim: 64, backbone: sngan, generator_width: 32, discriminator_parameters: 52000.0}
train:
  steps: 10000
  d_steps: 1
  batch_size: 32
  generator_batch_size: 32
  loss: hinge
  betas: [0, 0.9]
  decay_start: 0.5
  ema: 0.995
eval:
  every: 10000
  samples: 10000
  features: judge
  judge: {width: 16, steps: 3000, flips: true}
  metrics: [fid, intra_fid, class_accuracy]
primary_metric: intra_fid
sweep: {}
search:
  trials: 16
  prune: true
  train.generator_lr:
    log: [0.0002, 0.005]
  train.discriminator_lr:
    log: [0.0006, 0.015]
scenarios: {}
tuning:
  seeds: []
  settings: {}
  runs: {}
  steps: {}
  code: {}
stop_at: null
device: auto
gpus_per_run: 1
hang_seconds: 900.0
check: true
tensorboard: false
threads: 1
checkpoint_seconds: 120.0
keep_checkpoint: true
