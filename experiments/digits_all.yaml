# The quick start: four designs and a control without labels, on 8×8 digits. Minutes on a laptop, with no download.
dataset: {name: digits}
designs: [input_concat, hidden_concat, acgan, projection, unconditional]
baseline: projection
seeds: [0, 1, 2]
model: {generator_width: 16, discriminator_width: 16, z_dim: 64}
train: {steps: 700, d_steps: 1, batch_size: 32, generator_batch_size: 32, lr: 4e-3, decay_start: 0.5}
eval:
  every: 175
  samples: 2000
  features: judge
  judge: {width: 8, steps: 500}
  metrics: [fid, intra_fid, class_accuracy, recall, coverage, confusion]
threads: 1  # so that the results do not depend on the number of cores
