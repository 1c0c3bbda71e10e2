dataset: {name: fashion_mnist, path: null, resolution: 16, channels: null,
  condition: attributes, derive: edits, factor: null, classes: null, train: null, test: null, labels: null,
  file_column: null, label_column: null, value_range: null, extra_band: null, title: null}
designs:
- {name: unconditional, label: unconditional}
- {name: input_concat, label: input_concat}
- {name: hidden_concat, label: hidden_concat}
- name: acgan
  label: acgan
  search:
    class_weight:
      log: [0.03, 3]
- {name: projection, label: projection}
baseline: projection
seeds: [100]
adaptive: null
model: {backbone: dcgan, generator_width: 16, discriminator_width: null, discriminator_parameters: 100000,
  z_dim: 64}
train:
  steps: 1500
  init: null
  d_steps: 1
  batch_size: 32
  generator_batch_size: 32
  microbatch: null
  lr: 0.0002
  betas: [0.0, 0.9]
  decay_start: 0.5
  weight_decay: 0.0
  generator_weight_decay: null
  discriminator_weight_decay: null
  loss: hinge
  ema: 0.99
  flips: false
  mirror: true
  diffaugment: []
  ada: 0.0
  r1: 0.0
  r2: 0.0
  gradient_penalty: 0.0
  lecam: 0.0
  consistency: 0.0
  pixel_loss: 0.0
  penalty_every: 1
  data_fraction: 1.0
  imbalance: 1.0
  label_noise: 0.0
  spectral_norm: true
  precision: float32
  compile: auto
eval:
  every: 1500
  samples: 5000
  features: judge
  weights: null
  size: null
  also_features: []
  reference: train
  real_samples: 10000
  metrics: [fid, cfid, condition_error]
  judge: {width: 16, steps: 1500, flips: true, seed: 0}
  batch_size: 100
primary_metric: null
test: moderated
sweep: {}
search:
  trials: 8
  prune: true
  train.generator_lr:
    log: [0.0004, 0.008]
  train.discriminator_lr:
    log: [0.0007, 0.014]
scenarios: {}
tuning:
  seeds: []
  settings: {}
  runs: {}
  code: {}
stop_at: null
slurm: {}
device: auto
gpus_per_run: 1
hang_seconds: 900.0
check: true
tensorboard: false
threads: 1
checkpoint_seconds: 120.0
keep_checkpoint: true
