# Thirteen designs on the 8×8 digits. Those that condition through a classifier start slowly, so the
# networks are wider and the runs longer than in digits_all.
dataset: {name: digits}
designs: [input_concat, hidden_concat, acgan, projection, unconditional, tacgan, adcgan, contragan, reacgan,
          mhgan, omnigan, p2gan, ecgan]
baseline: projection
seeds: [0, 1, 2]
model: {generator_width: 32, discriminator_width: 32, z_dim: 64}
train: {steps: 1500, d_steps: 1, batch_size: 32, generator_batch_size: 32, lr: 2e-3, decay_start: 0.5}
eval:
  every: 500
  samples: 2000
  features: judge
  judge: {width: 8, steps: 500}
  metrics: [fid, intra_fid, class_accuracy, discriminator_accuracy, recall, coverage, confusion]
threads: 1  # so that the results do not depend on the number of cores
