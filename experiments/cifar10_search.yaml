# The same twelve trials for each of cifar10_all's designs, over the two learning rates. It needs a GPU.
# Runs are two fifths as long as cifar10_all's, on a seed that it does not use.
# Afterwards: python -m bench.best results/cifar10_search --out winners.yaml
#             python -m bench.run winners.yaml train.steps=50000 eval.samples=50000
dataset: {name: cifar10}
designs:
  - input_concat
  - hidden_concat
  - {name: acgan, search: {class_weight: {log: [0.03, 1]}}}
  - projection
baseline: projection
seeds: [100]
train: {steps: 20000}
search:
  trials: 12
  train.generator_lr: {log: [5e-5, 1e-3]}
  train.discriminator_lr: {log: [5e-5, 1e-3]}
eval:
  every: 20000
  samples: 25000
  features: inception
  judge: {width: 64, steps: 12000, flips: true}
slurm: {gpus: 1, timeout_min: 240}
