title: ACS income in an unseen state
description: >-
  FATDM and seven baselines, fair by sex, with each state held out in turn.
  Give it an ACSIncome file for each of three or more states.
label: PINCP
sensitive: SEX
categorical: [COW, SCHL, MAR, OCCP, POBP, RELP, RAC1P]
hold_out: each
batch_size: 256
epochs: 6
translator_steps: 600
seeds: 2
grid:
  method: [erm, g2dm, dann, cdann, coral, groupdro, irm, fatdm]
  fairness_weight: [0, 25]
quick:
  seeds: 1
  epochs: 2
  translator_steps: 50
  grid: {method: [erm, fatdm], fairness_weight: [0, 10]}
tables:
  - {title: Areas under the error–unfairness curves, kind: areas}
  - title: The points of the curves
    rows: [method, fairness_weight]
    figures: [auroc, cross_entropy, mean_distance, earth_movers_distance]
curves:
  - {title: AUROC against MD, series: method, x: mean_distance, y: auroc}
  - {title: Cross-entropy against EMD, series: method, x: earth_movers_distance, y: cross_entropy}
