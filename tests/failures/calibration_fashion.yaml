# The health warnings on a second dataset, whose classes resemble each other. The recipe is fashion_zoo's.
# Only the first run was used to set limits.
# Offline, add dataset.path=FOLDER.
# order, ema_correction, mirror and reweight are set as they were when the runs were labelled.
dataset: {name: fashion_mnist, resolution: 16, order: source}
designs:
  - projection
  - {name: input_concat, train: {generator_lr: 0.000896, discriminator_lr: 0.0021}}
  - acgan
  - {name: broken.py:Merging, label: two labels merged, classes: 2}
seeds: [0]
model: {generator_width: 32, discriminator_width: 32, z_dim: 64}
train: {steps: 1200, d_steps: 1, batch_size: 32, generator_batch_size: 32, decay_start: 0.5, ema: 0.995,
  generator_lr: 0.00148, discriminator_lr: 0.00404,
  ema_correction: false, mirror: true}
eval:
  reweight: false
  every: 1200
  samples: 5000
  features: judge
  judge: {width: 16, steps: 1500, flips: true}
  metrics: [fid, intra_fid, class_accuracy]
threads: 1
