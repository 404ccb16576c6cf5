title: Where WFDS helps, and where it does not
description: >-
  Nothing is tuned: every method has its defaults, unless its row says otherwise. "site" is the
  published round, and "federation" is our extension of it. The Dirichlet sites and the measurement
  shift are made up, and the wide radius of PGD is matched to that shift. Closing one gap can widen
  another, so the tables show both. Run it beside the files that experiments/wfds_tasks.py writes.
seeds: 5
grid:
  task:
    Adult, Dirichlet 0.5: &adult
      data: adult
      grid:
        variant: &scopes
          fedavg: {method: fedavg}
          site: {gap_scope: site}
          federation: {}
    Adult, Dirichlet 0.1: {<<: *adult, partition: "dirichlet:0.1"}
    Adult, by marital status:
      data: adult
      site: marital-status
      grid:
        variant:
          <<: *scopes
          federation, no PGD: {pgd_steps: 0}
          federation, no smoothing: {smoothing: 0}
    COMPAS, closing equalized odds: {data: compas, folds: 5, grid: {variant: *scopes}}
    ACS, four races:
      <<: &acs {label: PINCP, positive: "True", site: site}
      data: races.csv
      sensitive: RAC1P
      categorical: [COW, SCHL, MAR, OCCP, POBP, RELP]
      grid: {variant: *scopes}
    ACS, unseen states: &unseen
      <<: *acs
      data: states.csv
      sensitive: SEX
      categorical: [COW, MAR, OCCP, POBP, RELP, RAC1P]
      hold_out: unseen
      grid:
        variant:
          <<: *scopes
          site, wide PGD: {gap_scope: site, pgd_steps: 2, pgd_radius: 0.3, pgd_step_size: 0.15}
          federation, no PGD: {pgd_steps: 0}
          federation, no PGD, weight 3: {pgd_steps: 0, fairness_weight: 3}
          federation, wide PGD: {pgd_steps: 2, pgd_radius: 0.3}
    ACS, unseen states with a made-up measurement shift:
      <<: *unseen
      data: measurement.csv
      hold_out: [women lower, women higher, men lower, men higher]
quick:
  seeds: 1
  rounds: 15
  grid:
    task: {"Adult, Dirichlet 0.5": *adult}
tables:
  - per: task
    rows: variant
    figures: [accuracy, auroc, demographic_parity_gap, equalized_odds_gap, worst_site_gap]
curves: []
