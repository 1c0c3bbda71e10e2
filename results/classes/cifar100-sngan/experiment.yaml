# Written by bench.run (96770501).
dataset: {name: cifar100, resolution: 16, path: path-not-stored/1/cifar100}
designs:
- name: input_concat
  label: input_concat
  train: {generator_lr: 0.000375, discriminator_lr: 0.000869}
  separate_norm: true
  label_scale: 5.24
- name: hidden_concat
  label: hidden_concat
  train: {generator_lr: 0.000313, discriminator_lr: 0.00387}
  separate_norm: true
  label_scale: 7.82
  after_block: 1
- name: acgan
  label: acgan
  train: {generator_lr: 0.000757, discriminator_lr: 0.00783}
  class_weight: 0.283
  classify_fakes: false
- name: projection
  label: projection
  train: {generator_lr: 0.00066, discriminator_lr: 0.00452}
baseline: projection
seeds: [0, 1, 2, 3, 4]
adaptive: {max_seeds: 5, margin: 0.25}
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
  every: 2500
  samples: 25000
  features: judge
  also_features:
  - {name: timm:resnet18.a1_in1k, size: 64}
  judge: {width: 16, steps: 3000, flips: true}
  metrics: [fid, intra_fid, class_accuracy, recall]
primary_metric: intra_fid
sweep: {}
search: {}
scenarios: {}
tuning:
  seeds: [100]
  settings: {input_concat: 16, hidden_concat: 16, acgan: 16, projection: 16}
  runs: {input_concat: 16, hidden_concat: 16, acgan: 16, projection: 16}
  steps: {input_concat: 10000, hidden_concat: 10000, acgan: 10000, projection: 10000}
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
