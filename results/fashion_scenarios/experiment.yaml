dataset: {name: fashion_mnist, resolution: 16, path: null}
designs:
- name: input_concat
  label: input_concat
  train: {generator_lr: 0.000896, discriminator_lr: 0.0021}
- name: hidden_concat
  label: hidden_concat
  train: {generator_lr: 0.00148, discriminator_lr: 0.00404}
- name: acgan
  label: acgan
  train: {generator_lr: 0.000896, discriminator_lr: 0.0021}
- name: projection
  label: projection
  train: {generator_lr: 0.00148, discriminator_lr: 0.00404}
- name: adcgan
  label: adcgan
  train: {generator_lr: 0.00148, discriminator_lr: 0.00404}
baseline: projection
seeds: [0, 1, 2]
model: {generator_width: 32, discriminator_width: 32, z_dim: 64}
train:
  steps: 1200
  d_steps: 1
  batch_size: 32
  generator_batch_size: 32
  decay_start: 0.5
  ema: 0.995
  loss: hinge
  betas: [0, 0.9]
eval:
  every: 400
  samples: 5000
  features: judge
  judge: {width: 16, steps: 1500, flips: true}
  metrics: [fid, intra_fid, class_accuracy, recall, coverage, confusion]
sweep: {}
search: {}
scenarios:
  clean: {}
  tenth: {train.data_fraction: 0.1}
  long-tail: {train.imbalance: 100}
  noisy: {train.label_noise: 0.4}
  dcgan: {model.backbone: dcgan}
tuning:
  seeds: [100]
  settings: {input_concat: 3, hidden_concat: 3, acgan: 3, projection: 3, adcgan: 3}
  runs: {input_concat: 3, hidden_concat: 3, acgan: 3, projection: 3, adcgan: 3}
  steps: {input_concat: 1200, hidden_concat: 1200, acgan: 1200, projection: 1200, adcgan: 1200}
slurm: {}
device: auto
check: true
tensorboard: false
threads: 1
checkpoint_seconds: 120.0
