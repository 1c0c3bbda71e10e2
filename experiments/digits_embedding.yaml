# A derived condition, an embedding: 16 random sums of each digit's pixels.
dataset: {name: digits, condition: embedding, derive: random_features}
designs: [unconditional, input_concat, hidden_concat, acgan, projection]
baseline: projection
seeds: [0, 1, 2]
model: {generator_width: 16, discriminator_width: 16, z_dim: 64}
train: {steps: 1500, d_steps: 1, batch_size: 32, generator_batch_size: 32, lr: 4e-3, decay_start: 0.5}
eval:
  every: 750
  samples: 2000
  features: judge
  judge: {width: 8, steps: 500}
threads: 1  # so that the results do not depend on the number of cores
