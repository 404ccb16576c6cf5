title: What PGD and smoothing add to the fairness loss
description: >-
  WFDS's terms, one at a time, with each state held out in turn. Each is tried at two weights
  of the fairness loss, so that a narrower gap can be told from a mere move along the same curve.
  Give it an ACSIncome file for each of three or more states.
label: PINCP
positive: "True"
sensitive: SEX
categorical: [COW, SCHL, MAR, OCCP, POBP, RELP, RAC1P]
method: wfds
gap_scope: site
criterion: dp
hold_out: each
pgd_steps: 0
smoothing: 0
seeds: 2
grid:
  added:
    nothing: {}
    PGD: {pgd_steps: 3}
    wide PGD: {pgd_steps: 3, pgd_radius: 0.1, pgd_step_size: 0.05}
    smoothing: {smoothing: 0.1}
    smoothing of logits: {smoothing: 0.3, smoothing_layer: logit}
  fairness_weight: [0.1, 0.5]
quick:
  seeds: 1
  rounds: 10
  grid: {fairness_weight: [0.5]}
tables:
  - title: In the held-out state
    rows: [fairness_weight, added]
    figures: [accuracy, auroc, cross_entropy, demographic_parity_gap]
curves:
  - {title: Accuracy against the gap, series: added, x: demographic_parity_gap, y: accuracy}
