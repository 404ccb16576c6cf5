title: NIH cardiomegaly in an unseen age band
description: >-
  FATDM and seven baselines, fair by sex, with each age band held out in turn.
  Give it the file that `fairshift data manifest nih` writes.
image: path
subject: patient
sensitive: sex
label: cardiomegaly
site: age:40,60
hold_out: each
class_weight: balanced
image_size: 16
translator_steps: 600
seeds: 3
grid:
  method: [erm, g2dm, dann, cdann, coral, groupdro, irm, fatdm]
  fairness_weight: [0, 1, 5, 25]
quick:
  seeds: 1
  epochs: 2
  translator_steps: 50
  hold_out: under-40
  grid: {method: [erm, fatdm], fairness_weight: [0, 10]}
tables:
  - {title: Areas under the error–unfairness curves, kind: areas}
  - title: The points of the curves
    rows: [method, fairness_weight]
    figures: [auroc, cross_entropy, mean_distance, earth_movers_distance]
curves:
  - {title: AUROC against MD, series: method, x: mean_distance, y: auroc}
  - {title: Cross-entropy against EMD, series: method, x: earth_movers_distance, y: cross_entropy}
