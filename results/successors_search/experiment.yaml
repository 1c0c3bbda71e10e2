# Written by bench.run (8d3f306e).
dataset: {name: cifar10, resolution: 16, path: path-not-stored/1/cifar10}
designs:
- {name: projection, label: projection}
- name: tacgan
  label: tacgan
  search:
    class_weight:
      log: [0.02, 3]
- name: mhgan
  label: mhgan
  search:
    class_weight:
      log: [0.02, 3]
- name: adcgan
  label: adcgan
  search:
    class_weight:
      log: [0.02, 3]
- name: reacgan
  label: reacgan
  search:
    class_weight:
      log: [0.02, 3]
  embedding_width: 64
- name: contragan
  label: contragan
  search:
    class_weight:
      log: [0.02, 3]
  embedding_width: 64
baseline: projection
seeds: [100]
adaptive: null
model: {backbone: sngan, generator_width: 32, discriminator_parameters: 50000.0, z_dim: 64}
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
