# fairshift repair, format 3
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
data:
- applicants.csv
threshold: 12.0
budget: dp=0.02
min_group: 30
schema: null
epsilon: null
delta: 1.0e-06
honest_sites: 1
score: years
secure: false
round_timeout: 600.0
select: null
each_site: false
confidence: null
aim: 0.8
lottery: id
seed: 0
