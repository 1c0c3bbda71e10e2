# The projection paper's recipe on CIFAR-100 (Miyato and Koyama, ICLR 2018). It needs a GPU.
# The networks and the training settings are the defaults; --dry-run prints them.
dataset: {name: cifar100}
designs:
  - input_concat
  - hidden_concat
  # At the default weight of 1, AC-GAN's classifier overwhelms the adversarial loss: on CIFAR-100, TAC-GAN's
  # authors report an FID of about 82 at 1, and about 17 at 0.2. A poor weight should not decide the comparison.
  - {name: acgan, class_weight: 0.2}
  - projection
baseline: projection
seeds: [0, 1, 2, 3, 4]
eval:
  features: inception
  judge: {width: 64, steps: 12000, flips: true}
  metrics: [fid, intra_fid, class_accuracy, inception_score, recall, coverage, confusion]
slurm: {gpus: 1, timeout_min: 240}
