title: Federated methods against a fairness budget
description: >-
  Each method gets three values of its main setting (reweighing has only two), and otherwise its
  defaults. The ACS runs need one file of ACSIncome rows with a `state` column.
use_sensitive: true
class_weight: none
gap_scope: site
seeds: 3
grid:
  task:
    COMPAS by sex:
      data: compas
      criterion: eo
      class_weight: balanced
      folds: 5
      grid:
        sites:
          Dirichlet 0.1: &very_skewed {clients: 5, partition: "dirichlet:0.1"}
          natural: {site: age_cat}
    Adult by sex:
      data: adult
      criterion: dp
      grid:
        sites:
          Dirichlet 0.1: *very_skewed
          natural: {site: "age:30,40,50"}
    ACS by sex:
      label: PINCP
      positive: "True"
      sensitive: SEX
      categorical: [COW, SCHL, MAR, OCCP, POBP, RELP, RAC1P]
      criterion: dp
      grid:
        sites:
          Dirichlet 0.1: {<<: *very_skewed, drop: state}
          natural: {site: state}
  method:
    fedavg: {method: fedavg}
    constrained: {method: constrained, grid: &budgets {budget: [0.02, 0.04, 0.08]}}
    rule: {method: rule, grid: *budgets}
    wfds: {method: wfds, grid: {fairness_weight: [0.1, 0.5, 1.5]}}
    reweighing: {method: reweighing, grid: {counts: [global, local]}}
    fairfed: {method: fairfed, grid: {beta: [0.1, 1, 5]}}
    fedfb: {method: fedfb, grid: {alpha: [0.003, 0.01, 0.05]}}
quick:
  seeds: 1
  grid:
    task: {Adult by sex: {data: adult, criterion: dp, grid: {sites: {Dirichlet 0.1: *very_skewed}}}}
tables:
  - per: [task, sites]
    where: {criterion: eo}
    rows: method
    choose_within: 0.06
    figures: [balanced_accuracy, gap, worst_site_gap]
  - per: [task, sites]
    where: {criterion: dp}
    rows: method
    choose_within: 0.03
    figures: [accuracy, gap, worst_site_gap]
curves:
  - {per: [task, sites], where: {criterion: eo}, series: method, y: balanced_accuracy}
  - {per: [task, sites], where: {criterion: dp}, series: method}
