# fairshift adapt, format 3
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
data:
- applicants.csv
threshold: 0.4823911184973609
budget: dp=0.05
min_group: 30
select: null
each_site: true
confidence: null
aim: 0.8
lottery: null
seed: 0
run: finished
