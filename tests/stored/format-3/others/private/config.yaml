# fairshift settings, format 3
encoding: utf-8
decimal: null
sheet: null
label: hired
positive:
- 'yes'
negative: []
favourable: null
sensitive:
- sex
site: null
subject: null
weight: null
missing: []
reader_version: 3
schema:
  numbers:
    skill:
    - -3.0
    - 3.0
    years:
    - 4.0
    - 20.0
  categories:
    degree:
    - none
    - college
    - master
    sex:
    - f
    - m
    hired:
    - 'no'
    - 'yes'
epsilon: 8.0
delta: 1.0e-06
honest_sites: 1
data:
- applicants.csv
use_sensitive: false
drop: []
categorical: []
min_category_count: null
bins: 16
image: null
image_size: 64
rotate: []
backbone: null
backbone_version: 2
clients: 2
partition: iid
hold_out: []
folds: null
split: null
seed: 0
set_aside: 0.0
model: logistic
hidden:
- 32
- 16
encoder: null
threshold: 0.5
method: constrained
criterion: dp
min_group: 30
class_weight: none
batch_size: 128
learning_rate: 0.5
weight_decay: 0.0
rounds: 3
local_steps: 10
batches: uniform
fraction: 1.0
server_optimizer: adam
server_learning_rate: null
selection: auto
secure: false
engine: stacked
device: auto
precision: float32
compile: auto
min_sites: null
round_timeout: 600.0
gap_scope: site
fairness_weight: 0.0
pgd_steps: 0
pgd_step_size: 0.005
pgd_radius: 0.01
perturb: numeric
smoothing: 0.0
reference: latent
smoothing_layer: representation
kernel_width: 1.0
budget: ratio=0.8
select: null
multiplier_step: 1.0
damping: 2.0
aim: 0.8
