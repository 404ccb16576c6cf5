title: NIH effusion by the number of source rotations
description: >-
  Upright images are held out. The count of training rows is fixed, so only their variety grows.
  Give it the file that `fairshift data manifest nih` writes.
image: path
subject: patient
sensitive: sex
label: effusion
hold_out: 0
training_rows: 1200
class_weight: balanced
backbone: resnet18
translator_steps: 600
seeds: 5
grid:
  sources:
    2 sources: {rotate: [0, 15, 30]}
    3 sources: {rotate: [0, 15, 30, 45]}
    4 sources: {rotate: [0, 15, 30, 45, 60]}
  method: [erm, fatdm]
  fairness_weight: [0, 5, 25]
quick:
  seeds: 1
  epochs: 2
  translator_steps: 50
  grid: {fairness_weight: [0, 10]}
tables:
  - rows: [fairness_weight, sources, method]
    figures: [auroc, cross_entropy, mean_distance, earth_movers_distance]
curves:
  - {title: AUROC against MD, series: [method, sources], x: mean_distance, y: auroc}
