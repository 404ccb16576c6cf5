title: Settings for ERM on the pixels of NIH effusion, from validation figures
description: >-
  Patients are split at random, and no table here shows a test figure.
  Give it the file that `fairshift data manifest nih` writes.
image: path
subject: patient
sensitive: sex
label: effusion
method: erm
class_weight: balanced
fairness_weight: 0
seeds: [100, 101, 102, 103]
grid:
  image_size: [16, 32]
  batch_size: [32, 128]
  schedule:
    rate 0.003, 10 epochs: {learning_rate: 0.003, epochs: 10}
    rate 0.001, 20 epochs: {learning_rate: 0.001, epochs: 20}
    rate 0.0003, 30 epochs: {learning_rate: 0.0003, epochs: 30}
quick:
  seeds: [100]
  grid: {image_size: [16], batch_size: [128]}
tables:
  - {title: Validation figures, figures: [validation_auroc, validation_cross_entropy]}
curves: []
