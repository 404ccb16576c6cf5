# fairshift repair, format 2
encoding: utf-8
decimal: null
sheet: null
label: null
positive: []
negative: []
favourable: null
sensitive:
- sex
site: null
subject: null
weight: null
missing: []
reader_version: 2
data:
- applicants.csv
threshold: 0.0
budget: dp=0.05
min_group: 30
select: null
confidence: null
aim: 0.8
each_site: false
score: skill
