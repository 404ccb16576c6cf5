# fairshift adapt, format 2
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
reader_version: 2
data:
- applicants.csv
threshold: 0.5
budget: dp=0.05
min_group: 10
select: null
confidence: null
aim: 0.8
each_site: false
run: finished
