title: Settings for WFDS on COMPAS, from validation figures
description: >-
  How the compas preset was chosen. The seeds are not those of compas-tables, and no table here
  shows a test figure.
data: compas
gap_scope: site
bins: 0
server_optimizer: average
folds: 5
seeds: [100, 101, 102]
grid:
  partition: [iid, "dirichlet:0.5"]
  fairness_weight: [0.1, 0.3]
  smoothed:
    nothing: {smoothing: 0}
    logit, latent: {smoothing_layer: logit, reference: latent}
    logit, input: {smoothing_layer: logit, reference: input}
    representation, latent: {smoothing_layer: representation, reference: latent}
    representation, input: {smoothing_layer: representation, reference: input}
quick:
  seeds: [100]
  grid: {partition: [iid], fairness_weight: [0.1]}
tables:
  - title: Validation figures
    per: partition
    figures:
      - validation_balanced_accuracy
      - validation_accuracy_gap
      - validation_demographic_parity_gap
      - validation_equalized_odds_gap
curves: []
