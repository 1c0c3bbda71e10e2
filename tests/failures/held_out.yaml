# The test of the health warnings. It was written after their limits were fixed, and no limit may be tuned on it.
# It has 45 configurations, which ran with two seeds each. held_out_labels.csv says which runs are poor and which sound.
# A language model labelled a run as poor if its class accuracy was under 60%, one class's accuracy was under 30%, or one
# class's samples hardly varied. In three of the five poor runs that the warnings missed, only some classes had collapsed.
# For half of the runs, the model saw the warnings before it judged the run, which may have biased it. In the other half,
# the warnings caught 20 of 23 poor runs, with no false alarm among the 22 sound ones.
# order, ema_correction, mirror and reweight are set as they were when the runs were labelled.
dataset: {name: digits, order: source}
designs:
  # Meant to fail.
  - {name: held_out_designs.py:Spoiling, label: one class is one image, classes: "7"}
  - {name: held_out_designs.py:Spoiling, label: three classes are one image, classes: "358"}
  - {name: held_out_designs.py:Spoiling, label: one class is blank, how: blank, classes: "4"}
  - {name: held_out_designs.py:Spoiling, label: two classes are inverted, how: inverted, classes: "26"}
  - {name: held_out_designs.py:Spoiling, label: all are transposed, how: transposed}
  - {name: held_out_designs.py:Spoiling, label: all lack their lower half, how: top half}
  - {name: held_out_designs.py:Cycling, label: three classes in a cycle}
  - {name: held_out_designs.py:Swapping, label: two classes swapped}
  - {name: held_out_designs.py:Grouping, label: only parity is seen}
  - {name: held_out_designs.py:Grouping, label: three classes merged, groups: "0123456777"}
  - {name: hidden_concat, label: long tail of 50, train: {imbalance: 50}}
  - {name: acgan, label: long tail of 200, train: {imbalance: 200}}
  - {name: input_concat, label: stopped at 60 steps, train: {steps: 60}}
  - {name: projection, label: learning rate too low, train: {lr: 1e-4}}
  - {name: hidden_concat, label: learning rate too high, train: {lr: 0.2, spectral_norm: false}}
  - {name: projection, label: stale moving average, train: {ema: 0.999}}
  - {name: projection, label: unconstrained critic, train: {loss: wasserstein, spectral_norm: false}}
  - {name: projection, label: R1 far too strong, train: {r1: 1000, loss: logistic}}
  - {name: input_concat, label: heavy weight decay, train: {weight_decay: 0.1}}
  - {name: hidden_concat, label: two images a class, train: {data_fraction: 0.02}}
  - {name: contragan, label: contragan}
  # Meant to train.
  - projection
  - hidden_concat
  - input_concat
  - adcgan
  - p2gan
  - mapped_projection
  - san
  - {name: acgan, train: {steps: 800}}
  - {name: reacgan, train: {steps: 800}}
  - {name: mhgan, train: {steps: 800}}
  - {name: multi_output, train: {generator_lr: 2e-3}}
  - {name: matching_aware, train: {generator_lr: 2e-3}}
  - {name: projection, label: least squares, train: {loss: least_squares}}
  - {name: projection, label: relativistic, train: {loss: relativistic}}
  - {name: hidden_concat, label: WGAN-GP, train: {loss: wasserstein, gradient_penalty: 10, spectral_norm: false}}
  - {name: projection, label: Wasserstein with spectral norm, train: {loss: wasserstein}}
  - {name: projection, label: lazy R1, train: {loss: logistic, spectral_norm: false, r1: 0.3, penalty_every: 16}}
  - {name: projection, label: LeCam, train: {lecam: 0.3}}
  - {name: projection, label: ADA, train: {loss: logistic, spectral_norm: false, ada: 0.6}}
  - {name: projection, label: moving average, train: {ema: 0.95}}
  - {name: hidden_concat, label: dcgan, model: {backbone: dcgan}}
  - {name: projection, label: half of the data, train: {data_fraction: 0.5}}
  - {name: hidden_concat, label: long tail of 2, train: {imbalance: 2}}
  - {name: projection, label: a little label noise, train: {label_noise: 0.05}}
seeds: [7, 8]
model: {generator_width: 16, discriminator_width: 16, z_dim: 64}
train: {steps: 500, d_steps: 1, batch_size: 32, generator_batch_size: 32, lr: 4e-3, decay_start: 0.5,
  ema_correction: false, mirror: true}
eval:
  reweight: false
  every: 250
  samples: 1000
  features: judge
  judge: {width: 8, steps: 500}
  metrics: [fid, intra_fid, class_accuracy, recall]
threads: 1
