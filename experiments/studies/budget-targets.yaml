title: Budgets with default settings
description: Five Dirichlet 0.5 clients and five pooled folds. Nothing is tuned in this study.
clients: 5
partition: dirichlet:0.5
folds: 5
seeds: 5
use_sensitive: true
class_weight: none
grid:
  task:
    COMPAS by sex, eo=0.04: {data: compas, budget: eo=0.04, class_weight: balanced}
    COMPAS by race, dp=0.02: {data: compas, sensitive: race, budget: dp=0.02}
    Adult by sex, dp=0.02: {data: adult, budget: dp=0.02}
    Adult by sex, withheld, dp=0.02: {data: adult, budget: dp=0.02, use_sensitive: false}
  method: [constrained]
tables:
  - {rows: task, figures: [accuracy, balanced_accuracy, gap, worst_site_gap]}
curves: []
