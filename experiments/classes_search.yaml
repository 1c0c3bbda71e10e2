# Tunes the paper's four designs for `classes`, which holds the question and the rules for its answer.
# This plan was committed before any trial was run.
#
# Scenarios. Lossless CIFAR-10 and CIFAR-100 at 16 px, each on dcgan and sngan. Within a scenario the discriminators have
# equally many parameters, as nearly as whole widths allow. Both backbones train with the hinge loss and one recipe.
#
# The search. In each scenario every design gets the same 16 pairs of learning rates, at the study's full length, on a
# seed that the study does not use. The ratio of D's rate to G's runs from 0.34 to 52. A design's options are searched
# in those same trials, so a design with more options gets no more runs. Half of a concat design's trials have the
# paper's form and half the separate norm, and the winner decides which form it takes.
# Pruning keeps 8 trials after 2,500 steps and 4 after 5,000. The lowest intra-FID at the last step wins, even with a
# health warning. No range is widened afterwards; a winner at an edge is reported as such.
# Two biases are known: pruning favours settings that start quickly, and 16 trials cover projection's two keys more
# densely than hidden concat's five.
#
# Pilots, on seed 200, with G's rate at 7e-4 or 1e-3 and D's at 2e-3 or 3e-3. Their samples show their classes' colours
# and rough shapes, and D's hinge loss stayed between 1.5 and 1.96. Intra-FID is that of 10,000 samples.
#
#   Scenario         Design                         Steps   Intra-FID   Class accuracy
#   cifar10-dcgan    hidden concat, separate norm   3,000   3.77        32%
#   cifar10-sngan    input concat, separate norm    3,000   3.11        34%
#   CIFAR-10         held-out real images                   0.07        77%
#   cifar100-dcgan   projection                     6,000   21.5        12%
#   cifar100-sngan   projection                     6,000   21.8        18%
#   CIFAR-100        held-out real images                   5.3         47%
#
# All were still improving, so the runs are as long as the budget allows. Four other pilots of projection on CIFAR-100
# stopped at 1,500 steps, with 1% to 5% accuracy. Those with G's rate at 4e-4 or less ignored the label.
#
# Cost, on one core of a Zen 5. A step takes 20, 31, 29 and 34 ms in the four scenarios, as a mean over their trials.
# So a run of 10,000 steps takes 290 s, and 16 pruned trials take the steps of 8 runs.
#
#   The search        4 scenarios × 4 designs × 8 runs × 290 s                   10.3 h
#   Its scoring       16 × (16 + 8 + 4) evaluations × an estimated 6 s            0.7 h
#   `classes`         4 scenarios × 4 designs × 5 seeds × 290 s                   6.4 h
#   Its scoring       40 runs × 54 s on CIFAR-10, and 40 × 152 s on CIFAR-100     2.3 h
#   Preparation       two classifiers, and the real images' features              0.3 h
#   In all                                                                       20 core-hours
#
# The datasets are downloaded. Offline, give each scenario its folder:
#   python -m bench.run classes_search scenarios.cifar10-{dcgan,sngan}.dataset.path=CIFAR10 \
#       scenarios.cifar100-{dcgan,sngan}.dataset.path=CIFAR100
dataset: {name: cifar10, resolution: 16}
designs:
  - {name: input_concat, search: {separate_norm: [false, true], label_scale: {log: [0.5, 32]}}}
  - {name: hidden_concat, search: {separate_norm: [false, true], label_scale: {log: [0.5, 32]}, after_block: [1, 2]}}
  - {name: acgan, search: {class_weight: {log: [0.02, 3]}, classify_fakes: [false, true]}}
  - projection
baseline: projection
seeds: [100]
primary_metric: intra_fid
model: {z_dim: 64}
train:
  steps: 10000
  d_steps: 1
  batch_size: 32
  generator_batch_size: 32
  loss: hinge
  betas: [0, 0.9]
  decay_start: 0.5
  ema: 0.995
search:
  trials: 16
  prune: true
  train.generator_lr: {log: [2e-4, 5e-3]}
  train.discriminator_lr: {log: [6e-4, 1.5e-2]}
scenarios:
  cifar10-dcgan:
    model: {backbone: dcgan, generator_width: 16, discriminator_parameters: 1e5}
    designs.hidden_concat.search.after_block: [1, 2, 3, 4]
  cifar10-sngan:
    model: {backbone: sngan, generator_width: 32, discriminator_parameters: 5e4}
  cifar100-dcgan:
    dataset.name: cifar100
    model: {backbone: dcgan, generator_width: 16, discriminator_parameters: 1.9e5}
    designs.hidden_concat.search.after_block: [1, 2, 3, 4]
  cifar100-sngan:
    dataset.name: cifar100
    model: {backbone: sngan, generator_width: 32, discriminator_parameters: 5.2e4}
eval:
  every: 10000
  samples: 10000
  features: judge
  judge: {width: 16, steps: 3000, flips: true}
  metrics: [fid, intra_fid, class_accuracy]
threads: 1  # so that the results do not depend on the number of cores
