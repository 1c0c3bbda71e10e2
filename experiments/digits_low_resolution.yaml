# Super-resolution of the digits, from 4×4 to 8×8 pixels.
dataset: {name: digits, condition: low_resolution, factor: 2}
designs: [unconditional, input_concat, hidden_concat, projection]
baseline: projection
seeds: [0, 1, 2]
model: {generator_width: 8, discriminator_width: 16, z_dim: 8}
train: {steps: 700, d_steps: 1, batch_size: 32, generator_batch_size: 32, lr: 2e-3, decay_start: 0.5}
eval:
  every: 350
  samples: 2000
  features: judge
  judge: {width: 8, steps: 500}
threads: 1  # so that the results do not depend on the number of cores
