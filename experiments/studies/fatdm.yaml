title: Where FATDM helps at an unseen site, and where it does not
description: >-
  Nothing is tuned: every method has its default weights, unless its row says otherwise.
  The shortcut and the rotations are made up. The states and the age bands are real.
  Run it beside the shortcut.csv that experiments/shortcut.py writes, and give it the file that
  `fairshift data manifest nih` writes. Without that file, the X-rays are skipped.
criterion: eo
seeds: 5
grid:
  task:
    ACS states with a made-up shortcut:
      <<: &states
        data: shortcut.csv
        label: PINCP
        positive: "True"
        sensitive: SEX
        categorical: [COW, SCHL, MAR, OCCP, POBP, RELP, RAC1P]
        site: site
        hold_out: unseen
      grid:
        variant:
          <<: &on_tables
            erm: {method: erm}
            fatdm: {method: fatdm}
            fedavg: {method: fedavg}
            fed-fatdm: {method: fed-fatdm}
            fatdm, GAN: {method: fatdm, translator: gan}
            fatdm, GAN on z: {method: fatdm, translator: gan, invariance_layer: representation}
          g2dm: {method: g2dm}
          g2dm, weight × 10: {method: g2dm, adversary_weight: 1}
          dann: {method: dann}
          dann, weight × 10: {method: dann, adversary_weight: 1}
          cdann: {method: cdann}
          cdann, weight × 10: {method: cdann, adversary_weight: 1}
          coral: {method: coral}
          coral, weight × 10: {method: coral, alignment_weight: 10}
          groupdro: {method: groupdro}
          groupdro, step × 10: {method: groupdro, weight_step: 0.1}
          irm: {method: irm}
          irm, weight × 10: {method: irm, penalty_weight: 100}
    The same states without it:
      <<: *states
      drop: habit
      grid: {variant: *on_tables}
    Digits at a made-up rotation: &digits
      data: digits
      hold_out: 45
      grid:
        variant: &at_rotations
          <<: &on_images
            erm: {method: erm}
            g2dm: {method: g2dm}
            dann: {method: dann}
            cdann: {method: cdann}
            coral: {method: coral}
            groupdro: {method: groupdro}
            irm: {method: irm}
            fatdm: {method: fatdm}
          fatdm, told the rotation: {method: fatdm, translator: rotation}
    NIH cardiomegaly in an unseen age band:
      <<: &x_rays
        image: path
        subject: patient
        sensitive: sex
        hold_out: each
        class_weight: balanced
        backbone: resnet18
        translator_steps: 600
      label: cardiomegaly
      site: age:40,60
      grid:
        variant:
          <<: *on_images
          fatdm, on the logit: {method: fatdm, invariance_layer: logit, invariance_weight: 1}
    NIH effusion at a made-up rotation:
      <<: *x_rays
      label: effusion
      rotate: [0, 30, 60]
      grid: {variant: *at_rotations}
quick:
  seeds: 1
  epochs: 2
  translator_steps: 50
  grid:
    task: {Digits at a made-up rotation: *digits}
tables:
  - {per: task, rows: variant, figures: [accuracy, auroc, equalized_odds_gap, mean_distance]}
curves: []
