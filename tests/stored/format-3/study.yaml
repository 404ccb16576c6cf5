format: 3
data: applicants.csv
label: hired
positive: "yes"
sensitive: sex
site: city
drop: id
rounds: 2
seeds: [0]
grid:
  variant:
    FedAvg: {method: fedavg}
    WFDS: {method: wfds, grid: {smoothing: [0.5]}}
tables:
  - {rows: variant, figures: [accuracy, gap]}
curves:
  - {series: variant}
