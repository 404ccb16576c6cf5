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
- sites/oslo.csv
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
clients: null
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
method: rule
criterion: dp
min_group: 30
class_weight: none
batch_size: 128
learning_rate: 0.5
weight_decay: 0.0
rounds: 4
local_steps: 10
batches: uniform
fraction: 1.0
server_optimizer: adam
server_learning_rate: null
selection: auto
secure: false
engine: flower
device: auto
precision: float32
compile: auto
min_sites: null
round_timeout: 600.0
budget: dp=0.1
select: null
each_site: true
confidence: null
aim: 0.8
