# Does each backbone, newer design, loss and regulariser learn? One short run of each on the 8×8 digits.
# The rows have recipes of their own, so this ranks nothing.
dataset: {name: digits}
designs:
  - {name: projection, label: sngan}
  - {name: projection, label: biggan, model: {backbone: biggan}, train: {generator_lr: 1e-3, discriminator_lr: 4e-3, betas: [0, 0.9]}}
  - {name: projection, label: dcgan, model: {backbone: dcgan}}
  - {name: projection, label: r3gan, model: {backbone: r3gan}, train: {steps: 1050, generator_lr: 1e-3, r1: 1, r2: 1}}
  - {name: multi_output, train: {generator_lr: 2e-3}}
  - {name: matching_aware, train: {generator_lr: 2e-3}}
  - mapped_projection
  - san
  - {name: projection, label: least_squares, train: {loss: least_squares}}
  - {name: projection, label: relativistic, train: {loss: relativistic}}
  - {name: projection, label: r1, train: {loss: logistic, spectral_norm: false, r1: 0.3}}
  - {name: projection, label: lazy_r1, train: {loss: logistic, spectral_norm: false, r1: 0.3, penalty_every: 16}}
  - {name: projection, label: r2, train: {loss: logistic, spectral_norm: false, r2: 0.3}}
  - {name: projection, label: wasserstein_gp, train: {loss: wasserstein, gradient_penalty: 10, spectral_norm: false}}
  - {name: projection, label: lecam, train: {lecam: 0.3}}
  - {name: projection, label: consistency, train: {consistency: 0.1}}
  - {name: projection, label: ada, train: {loss: logistic, spectral_norm: false, ada: 0.1}}
baseline: sngan
seeds: [0]
model: {generator_width: 16, discriminator_width: 16, z_dim: 64}
train: {steps: 700, d_steps: 1, batch_size: 32, generator_batch_size: 32, lr: 4e-3, decay_start: 0.5}
eval:
  every: 175
  samples: 2000
  features: judge
  judge: {width: 8, steps: 500}
  metrics: [fid, intra_fid, class_accuracy, recall, confusion]
threads: 1  # the same numbers on any number of cores
