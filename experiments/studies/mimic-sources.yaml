title: MIMIC-CXR edema by the number of source rotations
description: >-
  Upright images are held out. The count of training rows is fixed, so only their variety grows.
  Give it the file that `fairshift data manifest mimic` writes.
image: path
subject: patient
sensitive: sex
label: edema
hold_out: 0
training_rows: 10000
profile: paper
seeds: 3
grid:
  sources:
    2 sources: {rotate: [0, 15, 30]}
    3 sources: {rotate: [0, 15, 30, 45]}
    4 sources: {rotate: [0, 15, 30, 45, 60]}
  method: [erm, fatdm]
  fairness_weight: [0, 0.0002, 0.002, 0.01, 0.05, 0.1, 0.2, 0.6, 1, 2, 4, 6, 8, 10]
quick:
  seeds: 1
  epochs: 2
  translator_steps: 50
  profile: small
  training_rows: 1000
  grid: {fairness_weight: [0, 10]}
tables:
  - rows: [fairness_weight, sources, method]
    figures: [auroc, cross_entropy, mean_distance, earth_movers_distance]
curves:
  - {title: AUROC against MD, series: [method, sources], x: mean_distance, y: auroc}
