# Written by bench.run (5c38b498).
dataset: {name: cifar10, resolution: 16}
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
model: {z_dim: 64}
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
scenarios:
  cifar10-dcgan:
    model.backbone: dcgan
    model.generator_width: 16
    model.discriminator_parameters: 100000.0
    designs.hidden_concat.search.after_block: [1, 2, 3, 4]
    dataset.path: path-not-stored/1/cifar10
  cifar10-sngan: {model.backbone: sngan, model.generator_width: 32, model.discriminator_parameters: 50000.0, dataset.path: path-not-stored/1/cifar10}
  cifar100-dcgan:
    dataset.name: cifar100
    model.backbone: dcgan
    model.generator_width: 16
    model.discriminator_parameters: 190000.0
    designs.hidden_concat.search.after_block: [1, 2, 3, 4]
    dataset.path: path-not-stored/2/cifar100
  cifar100-sngan: {dataset.name: cifar100, model.backbone: sngan, model.generator_width: 32, model.discriminator_parameters: 52000.0, dataset.path: path-not-stored/2/cifar100}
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
