# fairshift settings, format 3
# digest of the rows: 48e470c3a3da3158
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
site: city
subject: null
weight: null
missing: []
reader_version: 3
schema: null
epsilon: null
delta: 1.0e-06
honest_sites: 1
data:
- applicants.csv
use_sensitive: false
drop:
- id
categorical: []
min_category_count: null
bins: 8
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
model: mlp
hidden:
- 4
- 3
encoder: null
threshold: 0.5
method: fed-fatdm
criterion: dp
min_group: 30
class_weight: none
batch_size: 16
learning_rate: 0.05
weight_decay: 0.0
rounds: 5
local_steps: 2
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
invariance_weight: 1.0
