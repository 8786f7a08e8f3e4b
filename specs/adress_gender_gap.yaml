# dementia_gender_gap.yaml on the ADReSS corpus.
extends: dementia_gender_gap.yaml
data:
  kind: adress
  path: ../data/adress
