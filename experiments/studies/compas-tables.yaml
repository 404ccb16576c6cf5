title: WFDS on COMPAS
description: >-
  Tables 4 and 5 of the WFDS submission (OpenReview uUU05MP7Pv7), on five pooled folds, beside the
  published figures. The paper's split and sensitive attribute are unknown, and pooling shrinks
  measured gaps, so the comparison is not like for like.
data: compas
gap_scope: site
bins: 0
server_optimizer: average
folds: 5
seeds: 5
grid:
  sensitive: [sex, race]
  partition: [iid, "dirichlet:0.5"]
  variant:
    FedAvg: {method: fedavg}
    λ = 0.1: {smoothing: 0.1}
    λ = 0.3: {smoothing: 0.3}
    λ = 0.5: {smoothing: 0.5}
    λ = 0.7: {smoothing: 0.7}
    λ = 0.9: {smoothing: 0.9}
    Without worst-fair training: {smoothing: 0.7, pgd_steps: 0}
    Without smoothing: {smoothing: 0}
quick:
  seeds: 2
  grid: {sensitive: [sex], partition: [iid]}
tables:
  - title: Table 4
    per: [sensitive, partition]
    where: {variant: [FedAvg, λ = 0.1, λ = 0.3, λ = 0.5, λ = 0.7, λ = 0.9]}
    figures: &figures [balanced_accuracy, accuracy_gap, demographic_parity_gap, equalized_odds_gap]
    published: &published
      λ = 0.1: [0.668 ± 0.004, 0.262 ± 0.114, 0.106 ± 0.027, 0.129 ± 0.056]
      λ = 0.3: [0.668 ± 0.006, 0.243 ± 0.117, 0.098 ± 0.029, 0.111 ± 0.061]
      λ = 0.5: [0.667 ± 0.005, 0.248 ± 0.110, 0.096 ± 0.025, 0.106 ± 0.051]
      λ = 0.7: [0.668 ± 0.004, 0.192 ± 0.058, 0.082 ± 0.009, 0.077 ± 0.019]
      λ = 0.9: [0.601 ± 0.078, 0.892 ± 0.905, 0.052 ± 0.036, 0.052 ± 0.049]
      Without worst-fair training: [0.667 ± 0.003, 0.164 ± 0.101, 0.072 ± 0.021, 0.063 ± 0.037]
      # The paper prints this row's first spread as "00.04".
      Without smoothing: [0.665 ± 0.004, 0.323 ± 0.064, 0.121 ± 0.015, 0.161 ± 0.032]
  - title: Table 5
    per: [sensitive, partition]
    where: {variant: [FedAvg, λ = 0.7, Without worst-fair training, Without smoothing]}
    figures: *figures
    published: *published
curves:
  - {per: [sensitive, partition], series: variant, x: gap, y: balanced_accuracy}
