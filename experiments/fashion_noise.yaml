# Does AC-GAN beat projection when 40% of the labels are redrawn at random? The winners of fashion_noise_search, none at
# an edge, on six fresh seeds. Offline, add dataset.path=FOLDER. The second feature space needs timm.
dataset: {name: fashion_mnist, resolution: 16}
designs:
  - {name: acgan, class_weight: 0.801, train: {generator_lr: 0.00273, discriminator_lr: 0.0032}}
  - {name: projection, train: {generator_lr: 0.0043, discriminator_lr: 0.00141}}
baseline: projection
seeds: [10, 11, 12, 13, 14, 15]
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
  label_noise: 0.4
tuning:
  seeds: [100]
  settings: {acgan: 8, projection: 8}
  runs: {acgan: 8, projection: 8}
  steps: {acgan: 1500, projection: 1500}
eval:
  every: 1500
  samples: 5000
  real_samples: 10000
  features: judge
  also_features: [{name: "timm:resnet18.a1_in1k", size: 64}]
  judge: {width: 16, steps: 1500, flips: true}
  metrics: [fid, intra_fid, class_accuracy, recall, coverage]
threads: 1  # so that the results do not depend on the number of cores
