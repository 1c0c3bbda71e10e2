# The same small sweep for each of the projection paper's designs, over one learning rate for both networks.
# fashion_search tunes the two learning rates separately.
# Afterwards: python -m bench.best results/fashion_tuning --out winners.yaml
dataset: {name: fashion_mnist, resolution: 16}
designs: [input_concat, hidden_concat, acgan, projection]
baseline: projection
seeds: [100]
model: {generator_width: 32, discriminator_width: 32, z_dim: 64}
train: {steps: 1200, d_steps: 1, batch_size: 32, generator_batch_size: 32, decay_start: 0.5}
sweep: {train.lr: [5e-4, 1e-3, 2e-3, 4e-3]}
eval:
  every: 1200
  samples: 5000
  features: judge
  judge: {width: 16, steps: 1500, flips: true}
threads: 1  # so that the results do not depend on the number of cores
