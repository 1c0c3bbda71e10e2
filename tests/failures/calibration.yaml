# The runs on which the health warnings' limits were set. A label starts with the warning that its run must get.
# order, ema_correction, mirror and reweight are set as they were when the runs were labelled.
dataset: {name: digits, order: source}
designs:
  - {name: projection, label: sound (projection)}
  - {name: broken.py:Collapsing, label: mode collapse (two classes), classes: 2}
  - {name: broken.py:Collapsing, label: mode collapse (six classes), classes: 6}
  - {name: broken.py:Relabelling, label: classes permuted (two), labels: "6123450789"}  # digits that a short run learns
  - {name: broken.py:Merging, label: classes merged (six), classes: 6}
  - {name: broken.py:Merging, label: classes merged (two), classes: 2}
  - {name: projection, label: classes not learned (long tail), train: {imbalance: 100}}
  - {name: broken.py:Blurring, label: far from the data (blobs)}
  - {name: projection, label: far from the data (noise), train: {steps: 20}}
  - {name: projection, label: sound (WGAN-GP), train: {loss: wasserstein, gradient_penalty: 10, spectral_norm: false}}
  - {name: acgan, label: sound (acgan)}
  - {name: input_concat, label: sound (input_concat)}
  - {name: hidden_concat, label: sound (hidden_concat)}
  - {name: unconditional, label: sound (unconditional)}
  - {name: projection, label: classes merged (label noise), train: {label_noise: 0.3}}  # meant to be sound
  - {name: projection, label: sound (logistic), train: {loss: logistic, spectral_norm: false}}
  - {name: projection, label: sound (dcgan), model: {backbone: dcgan}}
  - {name: san, label: sound (san)}
  - {name: broken.py:Dead, label: dead discriminator (logit times 0), train: {steps: 200}}
  - {name: projection, label: dead discriminator (overrun), train: {generator_lr: 2e-2, discriminator_lr: 1e-5, steps: 200}}
  - {name: projection, label: overpowering discriminator, train: {generator_lr: 1e-5, spectral_norm: false, steps: 200}}
  - {name: projection, label: overfitting discriminator, train: {data_fraction: 0.05, spectral_norm: false}}
  - {name: projection, label: mode collapse (latent of 1), model: {z_dim: 1}, train: {steps: 200}}
  - {name: acgan, label: mode collapse (classifier), class_weight: 100}
  - {name: acgan, label: label ignored, class_weight: 0}
  - {name: broken.py:Relabelling, label: classes permuted (all)}
  - {name: broken.py:Relapsing, label: ended worse}
  - {name: projection, label: copies training images, train: {data_fraction: 0.015, steps: 1400}}
  - name: projection
    label: augmentation saturated
    model: {generator_width: 4, discriminator_width: 4}
    train: {ada: 0.05, loss: logistic, spectral_norm: false, generator_lr: 1e-5, steps: 140, d_steps: 10, batch_size: 512}
seeds: [1]
model: {generator_width: 16, discriminator_width: 16, z_dim: 64}
train: {steps: 500, d_steps: 1, batch_size: 32, generator_batch_size: 32, lr: 4e-3, decay_start: 0.5,
  ema_correction: false, mirror: true}
eval:
  reweight: false
  every: 125
  samples: 1000
  features: judge
  judge: {width: 8, steps: 500}
  metrics: [fid, intra_fid, class_accuracy, recall, memorisation]
threads: 1
