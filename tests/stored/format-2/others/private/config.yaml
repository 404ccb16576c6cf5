# fairshift settings, format 2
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
reader_version: 2
schema:
  numbers:
    skill:
    - -3.0
    - 3.0
    years:
    - 5.0
    - 19.0
  categories:
    sex:
    - f
    - m
    hired:
    - 'no'
    - 'yes'
epsilon: 50.0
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
clients: 1
partition: iid
hold_out: []
folds: null
seed: 0
set_aside: 0.0
model: logistic
hidden:
- 32
- 16
encoder: null
threshold: 0.5
method: fedavg
criterion: dp
min_group: 30
class_weight: none
batch_size: 128
learning_rate: 0.5
weight_decay: 0.0
rounds: 5
local_steps: 10
batches: uniform
fraction: 1.0
server_optimizer: adam
server_learning_rate: null
selection: auto
secure: false
engine: stacked
device: auto
precision: float64
compile: auto
min_sites: null
round_timeout: 600.0
