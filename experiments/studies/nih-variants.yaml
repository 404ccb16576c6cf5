title: NIH cardiomegaly with sequential training, and with CycleGAN
description: >-
  Each age band is held out in turn.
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
  variant:
    g2dm: {method: g2dm}
    g2dm sequential: {method: g2dm, sequential: true}
    dann: {method: dann}
    dann sequential: {method: dann, sequential: true}
    cdann: {method: cdann}
    cdann sequential: {method: cdann, sequential: true}
    fatdm: {method: fatdm}
    fatdm sequential: {method: fatdm, sequential: true}
    fatdm-cyclegan: {method: fatdm-cyclegan}
  fairness_weight: [0, 5, 25]
quick:
  seeds: 1
  epochs: 2
  translator_steps: 50
  hold_out: under-40
  grid: {fairness_weight: [0, 10]}
tables:
  - {title: Areas under the error–unfairness curves, kind: areas, rows: variant}
  - title: The points of the curves
    rows: [variant, fairness_weight]
    figures: [auroc, cross_entropy, mean_distance, earth_movers_distance]
curves:
  - title: Simultaneous against sequential
    where: {variant: [dann, dann sequential, fatdm, fatdm sequential]}
    series: variant
    x: mean_distance
    y: auroc
  - title: StarGAN against CycleGAN
    where: {variant: [fatdm, fatdm-cyclegan]}
    series: variant
    x: mean_distance
    y: auroc
