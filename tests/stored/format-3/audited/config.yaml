# fairshift audit, format 3
encoding: utf-8
decimal: null
sheet: null
label: null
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
data:
- scored.csv
threshold: null
budget: null
min_group: 1
schema: null
epsilon: null
delta: 1.0e-06
honest_sites: 1
score: score
secure: false
round_timeout: 600.0
prediction: prediction
against: first
select: null
reference: null
