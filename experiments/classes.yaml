# Does projection beat the paper's other three designs in their strongest forms, with 10 classes and with 100?
# This plan was committed before the search was run. classes_search has the scenarios, the pilots and the cost.
#
# Each scenario's tuned values are those of
#   python -m bench.best results/classes_search/SCENARIO --out winners.yaml
# The CIFAR-100 scenarios also set eval.samples to 25,000, for the reason below.
# Offline, give the datasets' folders as for the search. The second feature space needs timm.
#
# The test. Five fresh seeds, all run, with one look at the last step. The primary metric is intra-FID in the evaluation
# classifier's features. In each scenario every design is tested against projection, with the moderated t-test and Holm's
# correction. It is better, worse, equivalent within a margin of 25%, or undecided. No seed is added or dropped: a run
# with a health warning counts, and one that diverges is reported.
#
# The claims. A claim about a dataset must hold on both backbones, in both feature spaces, and at the last two of the four
# evaluations; ResNet-18 scores only the last. Otherwise we say what it depends on. FID, class accuracy and recall are
# reported beside intra-FID, and decide nothing. Whatever comes out is published.
#
# Are there enough images for 100 classes? The reference is all 500 training images of a class. These are intra-FIDs:
#
#                                       Classifier, 128 features     ResNet-18, 512 features
#   Images of a class                   100        250               100        250
#   Held-out real images                5.3                          62
#   The sngan pilot of 6,000 steps      21.8       19.5              120        102
#   Real images of random classes       33.3       29.3              140        112
#
# In the classifier's features, real images score a quarter of the pilot. Few samples raise every design's score and pull
# ratios towards 1, so the study takes 250 a class; the Real data row has only the 100 that are held out.
# In ResNet-18's features, even ignoring the label is within the margin of the pilot. So with 100 classes, that space can
# confirm the direction of a difference, but "equivalent" there is no evidence, and we will not claim it.
#
# A check that was NOT part of the plan. In cifar100-dcgan, AC-GAN's best trial nearly ignored the label. So we tried two
# more settings on the tuning seed, without classify_fakes. Neither lowered the intra-FID, so the tuned values stand.
# Those two runs are not in the repository.
#
#                      class_weight   generator_lr   discriminator_lr   Intra-FID   Class accuracy
#   The best trial     0.339          0.000375       0.000869           25.6        7%
#   A new setting      1              0.000375       0.000869           26.0        32%
#   A pruned trial     2.89           0.000219       0.0025             39.1        39%
dataset: {name: cifar10, resolution: 16}
designs: [input_concat, hidden_concat, acgan, projection]
baseline: projection
seeds: [0, 1, 2, 3, 4]
adaptive: {max_seeds: 5, margin: 0.25}  # it adds no seeds, and only sets the margin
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
scenarios:
  cifar10-dcgan:
    model: {backbone: dcgan, generator_width: 16, discriminator_parameters: 1e5}
    designs.input_concat: {separate_norm: true, label_scale: 2.95}
    designs.input_concat.train: {generator_lr: 0.000313, discriminator_lr: 0.00387}
    designs.hidden_concat: {separate_norm: true, label_scale: 6.52, after_block: 3}
    designs.hidden_concat.train: {generator_lr: 0.000375, discriminator_lr: 0.000869}
    designs.acgan: {class_weight: 2.89, classify_fakes: false}
    designs.acgan.train: {generator_lr: 0.000219, discriminator_lr: 0.0025}
    designs.projection.train: {generator_lr: 0.000528, discriminator_lr: 0.00102}
  cifar10-sngan:
    model: {backbone: sngan, generator_width: 32, discriminator_parameters: 5e4}
    designs.input_concat: {separate_norm: true, label_scale: 0.696}
    designs.input_concat.train: {generator_lr: 0.000528, discriminator_lr: 0.00102}
    designs.hidden_concat: {separate_norm: true, label_scale: 7.82, after_block: 1}
    designs.hidden_concat.train: {generator_lr: 0.000313, discriminator_lr: 0.00387}
    designs.acgan: {class_weight: 0.222, classify_fakes: false}
    designs.acgan.train: {generator_lr: 0.000946, discriminator_lr: 0.00143}
    designs.projection.train: {generator_lr: 0.000528, discriminator_lr: 0.00102}
  cifar100-dcgan:
    dataset.name: cifar100
    eval.samples: 25000
    model: {backbone: dcgan, generator_width: 16, discriminator_parameters: 1.9e5}
    designs.input_concat: {separate_norm: true, label_scale: 2.95}
    designs.input_concat.train: {generator_lr: 0.000313, discriminator_lr: 0.00387}
    designs.hidden_concat: {separate_norm: true, label_scale: 7.82, after_block: 2}
    designs.hidden_concat.train: {generator_lr: 0.000313, discriminator_lr: 0.00387}
    designs.acgan: {class_weight: 0.339, classify_fakes: true}
    designs.acgan.train: {generator_lr: 0.000375, discriminator_lr: 0.000869}
    designs.projection.train: {generator_lr: 0.000528, discriminator_lr: 0.00102}
  cifar100-sngan:
    dataset.name: cifar100
    eval.samples: 25000
    model: {backbone: sngan, generator_width: 32, discriminator_parameters: 5.2e4}
    designs.input_concat: {separate_norm: true, label_scale: 5.24}
    designs.input_concat.train: {generator_lr: 0.000375, discriminator_lr: 0.000869}
    designs.hidden_concat: {separate_norm: true, label_scale: 7.82, after_block: 1}
    designs.hidden_concat.train: {generator_lr: 0.000313, discriminator_lr: 0.00387}
    designs.acgan: {class_weight: 0.283, classify_fakes: false}
    designs.acgan.train: {generator_lr: 0.000757, discriminator_lr: 0.00783}
    designs.projection.train: {generator_lr: 0.00066, discriminator_lr: 0.00452}
tuning:
  seeds: [100]
  settings: {input_concat: 16, hidden_concat: 16, acgan: 16, projection: 16}
  runs: {input_concat: 16, hidden_concat: 16, acgan: 16, projection: 16}
  steps: {input_concat: 10000, hidden_concat: 10000, acgan: 10000, projection: 10000}
eval:
  every: 2500
  samples: 10000
  features: judge
  also_features: [{name: "timm:resnet18.a1_in1k", size: 64}]
  judge: {width: 16, steps: 3000, flips: true}
  metrics: [fid, intra_fid, class_accuracy, recall]
threads: 1  # so that the results do not depend on the number of cores
