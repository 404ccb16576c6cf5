title: Budgets with default settings
description: Five Dirichlet 0.5 sites and five pooled folds. Nothing is tuned in this study.
clients: 5
partition: dirichlet:0.5
folds: 5
seeds: 5
class_weight: none
grid:
  task:
    Adult by sex, withheld, dp=0.01: {data: adult, budget: dp=0.01}
    Adult by three age bands, an input, dp=0.01:
      {data: adult, sensitive: "age:30,50", use_sensitive: true, budget: dp=0.01}
    Adult's 56-hour weeks by sex, withheld, eopp=0.05:
      {data: adult, label: "hours-per-week:56", threshold: 0.16, budget: eopp=0.05}
    COMPAS by race, an input, dp=0.02: {data: compas, sensitive: race, budget: dp=0.02}
    COMPAS by sex, an input, eo=0.04: {data: compas, budget: eo=0.04}
  method: [rule, constrained]
quick:
  seeds: 1
tables:
  - {rows: [task, method], figures: [accuracy, auroc, gap, worst_site_gap]}
curves: []
