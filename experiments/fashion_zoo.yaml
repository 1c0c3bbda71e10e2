# Every design on Fashion-MNIST at 16 px, with its default options. Metrics use the evaluation classifier's features.
# The learning rates are those that bench.best picks from fashion_zoo_search.
# Offline, add dataset.path=FOLDER; Debian's dataset-fashion-mnist installs to /usr/share/datasets/fashion-mnist.
dataset: {name: fashion_mnist, resolution: 16}
designs:
  - {name: input_concat, train: {generator_lr: 0.000896, discriminator_lr: 0.0021}}
  - {name: hidden_concat, train: {generator_lr: 0.00148, discriminator_lr: 0.00404}}
  - {name: acgan, train: {generator_lr: 0.00148, discriminator_lr: 0.00404}}
  - {name: projection, train: {generator_lr: 0.00148, discriminator_lr: 0.00404}}
  - {name: unconditional, train: {generator_lr: 0.000627, discriminator_lr: 0.00141}}
  - {name: tacgan, train: {generator_lr: 0.00148, discriminator_lr: 0.00404}}
  - {name: adcgan, train: {generator_lr: 0.00148, discriminator_lr: 0.00404}}
  - {name: contragan, train: {generator_lr: 0.00148, discriminator_lr: 0.00404}}
  - {name: reacgan, train: {generator_lr: 0.00148, discriminator_lr: 0.00404}}
  - {name: mhgan, train: {generator_lr: 0.000896, discriminator_lr: 0.0021}}
  - {name: omnigan, train: {generator_lr: 0.000627, discriminator_lr: 0.00141}}
  - {name: p2gan, train: {generator_lr: 0.00148, discriminator_lr: 0.00404}}
  - {name: ecgan, train: {generator_lr: 0.00148, discriminator_lr: 0.00404}}
  - {name: multi_output, train: {generator_lr: 0.000896, discriminator_lr: 0.0021}}
  - {name: matching_aware, train: {generator_lr: 0.000896, discriminator_lr: 0.0021}}
  - {name: mapped_projection, train: {generator_lr: 0.00148, discriminator_lr: 0.00404}}
  - {name: san, train: {generator_lr: 0.000896, discriminator_lr: 0.0021}}
baseline: projection
seeds: [0, 1, 2]
model: {generator_width: 32, discriminator_width: 32, z_dim: 64}
train: {steps: 1200, d_steps: 1, batch_size: 32, generator_batch_size: 32, decay_start: 0.5, ema: 0.995}
tuning:
  seeds: [100]
  settings: {input_concat: 3, hidden_concat: 3, acgan: 3, projection: 3, unconditional: 3, tacgan: 3,
    adcgan: 3, contragan: 3, reacgan: 3, mhgan: 3, omnigan: 3, p2gan: 3,
    ecgan: 3, multi_output: 3, matching_aware: 3, mapped_projection: 3, san: 3}
  runs: {input_concat: 3, hidden_concat: 3, acgan: 3, projection: 3, unconditional: 3, tacgan: 3,
    adcgan: 3, contragan: 3, reacgan: 3, mhgan: 3, omnigan: 3, p2gan: 3,
    ecgan: 3, multi_output: 3, matching_aware: 3, mapped_projection: 3, san: 3}
  steps: {input_concat: 1200, hidden_concat: 1200, acgan: 1200, projection: 1200, unconditional: 1200,
    tacgan: 1200, adcgan: 1200, contragan: 1200, reacgan: 1200, mhgan: 1200, omnigan: 1200, p2gan: 1200,
    ecgan: 1200, multi_output: 1200, matching_aware: 1200, mapped_projection: 1200, san: 1200}
eval:
  every: 400
  samples: 5000
  features: judge
  judge: {width: 16, steps: 1500, flips: true}
  metrics: [fid, intra_fid, class_accuracy, discriminator_accuracy, recall, coverage, confusion]
threads: 1  # so that the results do not depend on the number of cores
