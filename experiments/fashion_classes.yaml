# Which design is best for classes? The winners of fashion_classes_search, none at an edge, on fresh seeds in rounds.
# Offline, add dataset.path=FOLDER. The second feature space needs timm.
dataset: {name: fashion_mnist, resolution: 16}
designs:
  - {name: input_concat, train: {generator_lr: 0.0017, discriminator_lr: 0.00157}}
  - {name: hidden_concat, train: {generator_lr: 0.0017, discriminator_lr: 0.00157}}
  - {name: acgan, class_weight: 0.801, train: {generator_lr: 0.00273, discriminator_lr: 0.0032}}
  - {name: projection, train: {generator_lr: 0.0043, discriminator_lr: 0.00141}}
  - {name: p2gan, train: {generator_lr: 0.00273, discriminator_lr: 0.0032}}
  - {name: adcgan, train: {generator_lr: 0.0043, discriminator_lr: 0.00141}}
baseline: projection
seeds: [0, 1, 2]
adaptive: {max_seeds: 12, margin: 0.25}
primary_metric: intra_fid
model: {backbone: dcgan, generator_width: 16, discriminator_parameters: 1e5, z_dim: 64}
train:
  steps: 1500
  d_steps: 1
  batch_size: 32
  generator_batch_size: 32
  loss: hinge
  betas: [0, 0.9]
  decay_start: 0.5
  ema: 0.99
tuning:
  seeds: [100]
  settings: {input_concat: 8, hidden_concat: 8, acgan: 8, projection: 8, p2gan: 8, adcgan: 8}
  runs: {input_concat: 8, hidden_concat: 8, acgan: 8, projection: 8, p2gan: 8, adcgan: 8}
  steps: {input_concat: 1500, hidden_concat: 1500, acgan: 1500, projection: 1500, p2gan: 1500, adcgan: 1500}
eval:
  every: 1500
  samples: 5000
  real_samples: 10000
  features: judge
  also_features: [{name: "timm:resnet18.a1_in1k", size: 64}]
  judge: {width: 16, steps: 1500, flips: true}
  metrics: [fid, intra_fid, class_accuracy, recall, coverage]
threads: 1  # so that the results do not depend on the number of cores
