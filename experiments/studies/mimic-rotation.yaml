title: MIMIC-CXR edema at an unseen rotation
description: >-
  FATDM and seven baselines, fair by sex, with each rotation held out in turn.
  Give it the file that `fairshift data manifest mimic` writes.
image: path
subject: patient
sensitive: sex
label: edema
rotate: [0, 15, 30, 45, 60]
hold_out: each
profile: paper
seeds: 3
grid:
  criterion: [eo, eopp]
  method: [erm, g2dm, dann, cdann, coral, groupdro, irm, fatdm]
  fairness_weight: [0, 0.0002, 0.002, 0.01, 0.05, 0.1, 0.2, 0.6, 1, 2, 4, 6, 8, 10]
quick:
  seeds: 1
  epochs: 2
  translator_steps: 50
  hold_out: 30
  profile: small
  training_rows: 1000
  grid: {method: [erm, fatdm], fairness_weight: [0, 10]}
tables:
  - {title: Areas under the error–unfairness curves, kind: areas}
curves:
  - {where: {criterion: eo}, series: method, x: mean_distance, y: auroc}
  - {where: {criterion: eo}, series: method, x: earth_movers_distance, y: cross_entropy}
  - {where: {criterion: eopp}, series: method, x: mean_distance_opportunity, y: auroc}
