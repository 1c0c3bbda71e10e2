# Which designs are robust to less data, long-tailed classes and label noise? Fashion-MNIST at 16 px, as in fashion_zoo.
# In every scenario, a design uses the learning rates of its best fashion_zoo_search trial without a health warning.
# That search used clean data.
# The designs are compared on intra-FID at the last step.
# All scenarios share the evaluation classifier and the reference images.
# Offline, add dataset.path=FOLDER; Debian's dataset-fashion-mnist installs to /usr/share/datasets/fashion-mnist.
dataset: {name: fashion_mnist, resolution: 16}
designs:
  - {name: input_concat, train: {generator_lr: 0.000896, discriminator_lr: 0.0021}}
  - {name: hidden_concat, train: {generator_lr: 0.00148, discriminator_lr: 0.00404}}
  - {name: acgan, train: {generator_lr: 0.000896, discriminator_lr: 0.0021}}
  - {name: projection, train: {generator_lr: 0.00148, discriminator_lr: 0.00404}}
  - {name: adcgan, train: {generator_lr: 0.00148, discriminator_lr: 0.00404}}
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
  loss: hinge  # this and the betas would otherwise change with the backbone
  betas: [0, 0.9]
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
eval:
  every: 400
  samples: 5000
  features: judge
  judge: {width: 16, steps: 1500, flips: true}
  metrics: [fid, intra_fid, class_accuracy, recall, coverage, confusion]
threads: 1  # so that the results do not depend on the number of cores
