# dementia_dual_filter.yaml on the ADReSS corpus.
extends: dementia_dual_filter.yaml
data:
  kind: adress
  path: ../data/adress
