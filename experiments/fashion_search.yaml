# The same six trials for each of fashion_small's designs, over the two learning rates, in shorter runs on another seed.
# Each design's trial with the lowest intra-FID at the last step goes on to fashion_runoff.
dataset: {name: fashion_mnist, resolution: 16}
designs: [input_concat, hidden_concat, acgan, projection]
baseline: projection
seeds: [100]
model: {generator_width: 32, discriminator_width: 32, z_dim: 64}
train: {steps: 1200, d_steps: 1, batch_size: 32, generator_batch_size: 32, decay_start: 0.5, ema: 0.995}
search:
  trials: 6
  train.generator_lr: {log: [2e-4, 1.6e-3]}
  train.discriminator_lr: {log: [6e-4, 5e-3]}
eval:
  every: 1200
  samples: 5000
  features: judge
  judge: {width: 16, steps: 1500, flips: true}
  metrics: [fid, intra_fid, class_accuracy, recall, coverage, confusion]
threads: 1  # so that the results do not depend on the number of cores
