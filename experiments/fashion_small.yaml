# Fashion-MNIST at 16 px, sized for a laptop's CPU. Metrics use the evaluation classifier's features.
# The learning rates are those that bench.best picks from fashion_runoff, the second round of fashion_search.
# Offline, add dataset.path=FOLDER; Debian's dataset-fashion-mnist installs to /usr/share/datasets/fashion-mnist.
dataset: {name: fashion_mnist, resolution: 16}
designs:
  - {name: input_concat, train: {generator_lr: 0.000759, discriminator_lr: 0.00176}}
  - {name: hidden_concat, train: {generator_lr: 0.000695, discriminator_lr: 0.00364}}
  - {name: acgan, train: {generator_lr: 0.000568, discriminator_lr: 0.00138}}
  - {name: projection, train: {generator_lr: 0.000695, discriminator_lr: 0.00364}}
baseline: projection
seeds: [0, 1, 2, 3, 4]
model: {generator_width: 32, discriminator_width: 32, z_dim: 64}
train: {steps: 4000, d_steps: 1, batch_size: 32, generator_batch_size: 32, decay_start: 0.5, ema: 0.995}
tuning:
  seeds: [100]
  settings: {input_concat: 8, hidden_concat: 8, acgan: 8, projection: 8}
  runs: {input_concat: 8, hidden_concat: 8, acgan: 8, projection: 8}
  steps: {input_concat: 1200, hidden_concat: 1200, acgan: 1200, projection: 1200}
eval:
  every: 1000
  samples: 5000
  features: judge
  judge: {width: 16, steps: 1500, flips: true}
  metrics: [fid, intra_fid, class_accuracy, recall, coverage, confusion]
threads: 1  # so that the results do not depend on the number of cores
