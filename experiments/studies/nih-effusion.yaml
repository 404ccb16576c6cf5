title: ERM on NIH effusion, with patients split at random
description: >-
  The tuned settings have the best validation AUROC in nih-tuning.
  Give it the file that `fairshift data manifest nih` writes.
image: path
subject: patient
sensitive: sex
label: effusion
method: erm
class_weight: balanced
seeds: 5
grid:
  split: {one test part: {}, five pooled folds: {folds: 5}}
  settings:
    defaults: {}
    tuned: {fairness_weight: 0, image_size: 16, batch_size: 32}
quick:
  seeds: 1
  grid: {split: {one test part: {}}}
tables:
  - {figures: [auroc, balanced_accuracy]}
curves: []
