# Written by bench.run (de831fa1).
dataset: {name: cifar10, resolution: 16, path: path-not-stored/1/cifar10}
designs:
- name: projection
  label: projection
  train: {generator_lr: 0.000528, discriminator_lr: 0.00102}
- name: tacgan
  label: tacgan
  train: {generator_lr: 0.000946, discriminator_lr: 0.00143}
  class_weight: 0.222
- name: mhgan
  label: mhgan
  train: {generator_lr: 0.000528, discriminator_lr: 0.00102}
  class_weight: 0.0298
- name: adcgan
  label: adcgan
  train: {generator_lr: 0.00066, discriminator_lr: 0.00452}
  class_weight: 1.94
- name: reacgan
  label: reacgan
  train: {generator_lr: 0.00066, discriminator_lr: 0.00452}
  class_weight: 1.94
  embedding_width: 64
- name: contragan
  label: contragan
  train: {generator_lr: 0.000757, discriminator_lr: 0.00783}
  class_weight: 0.283
  embedding_width: 64
baseline: projection
seeds: [0, 1, 2, 3, 4]
adaptive: {max_seeds: 5, margin: 0.25}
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
  every: 2500
  samples: 10000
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
  settings: {projection: 16, tacgan: 16, mhgan: 16, adcgan: 16, reacgan: 16, contragan: 16}
  runs: {projection: 16, tacgan: 16, mhgan: 16, adcgan: 16, reacgan: 16, contragan: 16}
  steps: {projection: 10000, tacgan: 10000, mhgan: 10000, adcgan: 10000, reacgan: 10000, contragan: 10000}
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
