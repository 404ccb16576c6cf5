title: NIH cardiomegaly in an unseen age band
description: >-
  FATDM and seven baselines, fair by sex, with each age band held out in turn. Each method's own
  weight is the best of three by AUROC on the sources' validation rows.
  Give it the file that `fairshift data manifest nih` writes.
image: path
subject: patient
sensitive: sex
label: cardiomegaly
site: age:40,60
hold_out: each
class_weight: balanced
backbone: resnet18
translator_steps: 600
seeds: 5
grid:
  method:
    erm: {method: erm}
    g2dm: {method: g2dm, grid: &adversary {adversary_weight: [0.01, 0.1, 1]}}
    dann: {method: dann, grid: *adversary}
    cdann: {method: cdann, grid: *adversary}
    coral: {method: coral, grid: {alignment_weight: [0.1, 1, 10]}}
    groupdro: {method: groupdro, grid: {weight_step: [0.001, 0.01, 0.1]}}
    irm: {method: irm, grid: {penalty_weight: [1, 10, 100]}}
    fatdm: {method: fatdm, grid: {invariance_weight: [0.1, 1, 10]}}
  fairness_weight: [0, 10]
quick:
  seeds: 1
  epochs: 2
  translator_steps: 50
  hold_out: under-40
  grid: {method: [erm, fatdm], fairness_weight: [0, 10]}
  tables: [{figures: [auroc, mean_distance]}]
  curves: []
tables:
  - title: At the held-out site
    rows: [fairness_weight, method]
    tune: &own [adversary_weight, alignment_weight, weight_step, penalty_weight, invariance_weight]
    figures: [auroc, cross_entropy, mean_distance, earth_movers_distance]
curves:
  - {title: AUROC against MD, series: method, tune: *own, x: mean_distance, y: auroc}
