title: NIH effusion, in five folds by patient
description: >-
  Default settings on a pretrained backbone's features, pooled and over five Dirichlet 0.5 sites.
  Give it the file that `fairshift data manifest nih` writes.
image: path
backbone: resnet18
subject: patient
sensitive: sex
label: effusion
clients: 5
partition: dirichlet:0.5
folds: 5
seeds: 3
grid:
  method: [erm, fedavg]
quick:
  seeds: 1
tables:
  - {figures: [auroc, cross_entropy, mean_distance]}
curves: []
